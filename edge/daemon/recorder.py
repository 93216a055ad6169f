"""The recorder: what the engine is given and what it publishes, as `<folder>/<operator>/<UTC time>/recording.xdf`."""

from __future__ import annotations

import contextlib
import logging
import math
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from edge.daemon.store import RecordingFolders, RecordingMark, Store, make_private_folder
from edge.messages import Estimate
from edge.recordings import CarriedBaseline, RecordingContext
from edge.settings import RecordingSettings
from firmware_bridge.chunks import Item
from firmware_bridge.events import Marker, named_in
from firmware_bridge.journal.format import Opening, RestSpan
from firmware_bridge.journal.reader import Journal, strike_events
from firmware_bridge.journal.writer import XdfWriter

log = logging.getLogger(__name__)

RESERVE_BYTES = 100_000_000  # left free for the operators' state and the system
CHECK_S = 5.0
RETRY_S = 3.0


class Recorder:
    """When the budget or the disk is used up it stops, and deletes nothing. It starts again once there is room."""

    def __init__(self, settings: RecordingSettings, folder: Path, store: Store) -> None:
        self._settings, self._folder, self._store = settings, folder, store
        self._writer: XdfWriter | None = None
        self._operator: str | None = None
        self._last: Path | None = None  # this sign-in's latest file
        self._unbroken = False  # whether the next file would carry on from it
        self._used_bytes: int | None = None  # by the files that are closed
        self._rotate_at = self._check_at = self._retry_at = 0.0
        self.problem: str | None = None
        if settings.enabled:
            log.info("raw signals are recorded to %s while an operator is signed in", folder)

    @property
    def state(self) -> Literal["off", "waiting", "on", "stopped"]:
        if not self._settings.enabled:
            return "off"
        return "on" if self._writer else "stopped" if self.problem else "waiting"

    def resume(self, mark: RecordingMark, *, same_sitting: bool) -> None:
        """Take over from the file that an earlier run was writing."""
        with contextlib.suppress(OSError):  # it has been moved off the station
            strike_events(Path(mark.path), mark.size)
            self._last, self._unbroken = Path(mark.path) if same_sitting else None, same_sitting

    def write(self, item: Item | Marker) -> None:
        """A marker that names someone else, such as the next sign-in, is left out: `forget` could not reach it."""
        if self._writer and not (isinstance(item, Marker) and named_in(item) not in (None, self._operator)):
            with self._or_stop():
                self._writer.write(item)

    def write_published(self, sent: Iterable[tuple[Estimate, bytes]]) -> None:
        """Those of these messages that are about the person in the file."""
        if self._writer:
            with self._or_stop():
                for message, payload in sent:
                    if message.operator == self._operator:
                        self._writer.write_published(message.topic, message.time, payload)

    def mark(self) -> RecordingMark | None:
        """Flush the file, and say how far it has got."""
        if self._writer:
            with self._or_stop():
                self._writer.flush()
        return RecordingMark(path=str(self._writer.path), size=self._writer.size) if self._writer else None

    def step(self, now: float) -> bool:
        """Once a hop: flush, and keep within the limits. True if a new file is due."""
        if self._writer:
            with self._or_stop():
                self._writer.flush()
                if now >= self._check_at:
                    self._check_at = now + CHECK_S
                    self._require_disk()
                self._require_budget(self._writer.size)
        return self._settings.enabled and now >= (self._rotate_at if self._writer else self._retry_at)

    def begin(self, context: RecordingContext, now: float) -> None:
        """End the file, and start the next for the person who is signed in."""
        if self._writer or self.problem:  # but not at a sign-in, which should not wait for a large folder
            self._used_bytes = None
        self._close()
        self._retry_at, self._operator = now + RETRY_S, context.operator
        assert context.operator
        last = self._open_last()
        opening = Opening(start_s=now, unix_time=time.time(), id=secrets.token_hex(8))
        opening.follows = last.opening.id if last and self._unbroken else None
        with self._or_stop():
            self._prepare_folder()
            rests = {kind: each.span for kind, each in context.baselines.items() if _holds(last, kind, each.span)}
            context.baselines |= {kind: CarriedBaseline(span=span) for kind, span in rests.items()}
            opening.context = msgspec.to_builtins(context)
            self._writer = XdfWriter(self._new_file(context.operator, opening.unix_time), opening)
            for kind, span in rests.items():
                assert last and span
                for chunk in last.rest(kind, span):
                    self._writer.write_rest(span, chunk)
            self._last, self._unbroken = self._writer.path, True
            self.problem, self._rotate_at = None, now + 60 * self._settings.rotate_minutes

    def end(self) -> None:
        """The operator has left, or the daemon ends."""
        self._close()
        self._last, self.problem = None, None

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(OSError):  # a file without its footers is still read
                writer.close()
            self._used_bytes = None if self._used_bytes is None else self._used_bytes + writer.size

    def _open_last(self) -> Journal | None:
        try:
            return Journal(self._last) if self._last else None
        except Exception:  # whatever has become of it, the next file can do without
            return None

    def _prepare_folder(self) -> None:
        make_private_folder(self._folder)
        with self._store.transaction():
            known = self._store.read(self._store.folders_file, RecordingFolders) or RecordingFolders()
            if str(self._folder) not in known.folders:
                self._store.write(self._store.folders_file, RecordingFolders([*known.folders, str(self._folder)]))
        if self._used_bytes is None:
            self._used_bytes = sum(file.stat().st_size for file in self._folder.glob("*/*/*.xdf"))
        self._require_budget(100_000)
        self._require_disk()

    def _new_file(self, operator: str, unix_time: float) -> Path:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(unix_time))
        folder, count = self._folder / operator / stamp, 1
        while folder.exists():
            count += 1
            folder = folder.with_name(f"{stamp}-{count}")
        make_private_folder(folder)
        return folder / "recording.xdf"

    def _require_budget(self, size: int) -> None:
        if (self._used_bytes or 0) + size >= self._settings.budget_mb * 1e6:
            raise OSError(0, "[recording] budget_mb is used up")

    def _require_disk(self) -> None:
        if shutil.disk_usage(self._folder).free < RESERVE_BYTES:
            raise OSError(0, "the disk is nearly full")

    @contextlib.contextmanager
    def _or_stop(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._close()
            self.problem = f"recording has stopped ({error.strerror}); move recordings off the station"
            self._unbroken = False


def _holds(journal: Journal | None, kind: str, span: RestSpan | None) -> bool:
    """Whether a file has the samples of a baseline from end to end."""
    if journal is None or span is None:
        return False
    first, last = math.inf, -math.inf
    for chunk in journal.rest(kind, span):
        first, last = min(first, chunk.times[0]), chunk.times[-1]
    return first < span.start + 0.5 and last > span.end - 0.5
