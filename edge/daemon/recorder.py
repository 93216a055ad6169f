"""Records what the engine is given, as a study: `<folder>/<operator>/<UTC time>/recording.xdf`."""

from __future__ import annotations

import contextlib
import logging
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edge.daemon.store import make_private_folder
from edge.engine import ANONYMOUS, Engine
from edge.settings import RecordingSettings
from edge.state import State, dump_state
from firmware_bridge.chunks import Item

if TYPE_CHECKING:
    from firmware_bridge.files.writer import XdfWriter

log = logging.getLogger(__name__)

RESERVE_BYTES = 100_000_000  # left free for the operators' state and the system
CHECK_S = 5.0
RETRY_S = 3.0


class Recorder:
    """When the budget or the disk is used up it stops, and deletes nothing. It starts again once there is room."""

    def __init__(self, settings: RecordingSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._writer: XdfWriter | None = None
        self._room_bytes = 0.0
        self._rotate_at = self._check_at = self._retry_at = 0.0
        self.problem: str | None = None
        if settings.enabled:
            log.info("raw signals are recorded to %s while an operator is signed in", folder)

    @property
    def state(self) -> Literal["off", "waiting", "on", "stopped"]:
        if not self._settings.enabled:
            return "off"
        return "on" if self._writer else "stopped" if self.problem else "waiting"

    def write(self, item: Item) -> None:
        if self._writer:
            try:
                self._writer.write(item)
            except OSError as error:
                self._stop(error.strerror)

    def step(self, engine: Engine, now: float) -> None:
        """Once a hop: flush, keep within the limits, and begin a file when one is due."""
        if self._writer:
            try:
                self._writer.flush()
                if now >= self._check_at:
                    self._check_at = now + CHECK_S
                    self._require_disk()
                self._require_budget(self._writer.size)
            except OSError as error:
                self._stop(error.strerror)
        due = now >= (self._rotate_at if self._writer else self._retry_at)
        if due and self._settings.enabled and engine.operator not in (None, ANONYMOUS):
            self.begin(engine.snapshot(running=True), now)

    def begin(self, snapshot: State, now: float) -> None:
        """End the file, and start one for the snapshot's operator if someone is signed in."""
        self.close()
        self._retry_at = now + RETRY_S
        if not self._settings.enabled or snapshot["operator"] in (None, ANONYMOUS):
            return
        from firmware_bridge.files.writer import XdfWriter

        try:
            make_private_folder(self._folder)
            used = sum(file.stat().st_size for file in self._folder.glob("*/*/*.xdf"))
            self._room_bytes = self._settings.budget_mb * 1e6 - used
            text = dump_state(snapshot)
            self._require_budget(2 * len(text))
            self._require_disk()
            self._writer = XdfWriter(self._new_file(snapshot["operator"]), text, now, time.time())
        except OSError as error:
            self._stop(error.strerror)
        else:
            self.problem, self._rotate_at = None, now + 60 * self._settings.rotate_minutes

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(OSError):  # a file without its footers is still read
                writer.close()

    def _new_file(self, operator: str) -> Path:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        folder, count = self._folder / operator / stamp, 1
        while folder.exists():
            count += 1
            folder = folder.with_name(f"{stamp}-{count}")
        make_private_folder(folder)
        return folder / "recording.xdf"

    def _require_budget(self, size: int) -> None:
        if size >= self._room_bytes:
            raise OSError(0, "[recording] budget_mb is used up")

    def _require_disk(self) -> None:
        if shutil.disk_usage(self._folder).free < RESERVE_BYTES:
            raise OSError(0, "the disk is nearly full")

    def _stop(self, cause: str | None) -> None:
        self.close()
        problem = f"recording has stopped ({cause}); move recordings off the station"
        if problem != self.problem:
            log.error(problem)
        self.problem = problem
