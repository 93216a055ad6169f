"""Persist the station's state on a background thread, so that no estimate waits for the disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from edge.daemon.profiles import lost_claims
from edge.daemon.store import StationState, Store, StoredBaselines
from firmware_bridge import UserError

RETRY_S = 1.0
SETTLE_S = 0.4


class Commit(NamedTuple):
    """All that one write stores."""

    state: StationState
    baselines: StoredBaselines | None  # None where they have not changed


class StateSource(Protocol):
    """The station, as its state writer sees it."""

    def commit(self) -> Commit | None:
        """The state as it is now, or None if none of it needs storing."""

    def on_stored(self, commit: Commit) -> None: ...

    def on_failed(self, commit: Commit) -> None: ...

    def on_claims_lost(self, operators: set[str]) -> None:
        """Nothing was stored, since these people are no longer this station's."""


class StateWriter:
    """One write at a time. All the changes that are made during one share the next."""

    def __init__(self, store: Store, station: str, source: StateSource, wake: Callable[[], None]) -> None:
        self._store, self._station, self._source, self._wake = store, station, source, wake
        self._thread = ThreadPoolExecutor(1, "state writer")
        self._job: tuple[Future[set[str]], Commit, int] | None = None
        self._not_before = 0.0
        self._last_urgent = self._failed = 0  # counts of changes
        self.urgent = False
        self.changes = 0
        self.stored = 0  # how many of the changes are on the disk
        self.problem: str | None = None

    @property
    def failing(self) -> bool:
        """Whether writes fail, and one has been tried since the last urgent change."""
        return self.problem is not None and self._failed >= self._last_urgent

    def mark_dirty(self, *, urgent: bool = False) -> None:
        """Note a change. For an urgent one, the next `step` waits briefly for the disk."""
        self.changes += 1
        if urgent:
            self.urgent, self._last_urgent = True, self.changes

    def step(self, now: float) -> None:
        """Collect a finished write, and start the next."""
        if self.urgent:
            self.urgent = False
            for _ in range(2):  # the write under way, then the last one
                self.step(now)
                self.wait()
        if self._job and self._job[0].done():
            self._collect(*self._job, now)
        if self._job or self.stored == self.changes or (self.failing and now < self._not_before):
            return
        if commit := self._source.commit():
            self._job = self._thread.submit(self._write, commit), commit, self.changes
            self._job[0].add_done_callback(lambda _: self._wake())
        else:
            self.stored = self.changes

    def wait(self) -> None:
        """Wait briefly for the write under way."""
        wait([self._job[0]] if self._job else [], timeout=SETTLE_S)

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _write(self, commit: Commit) -> set[str]:
        """Returns the people whose claims are lost, in which case nothing is written."""
        store, state, file = self._store, commit.state, self._store.station_file(self._station)
        if state.recording:
            _sync(Path(state.recording.path))
        _sync(store.decisions_file(self._station))
        with store.transaction():
            if lost := lost_claims(store, state.profiles):
                return lost
            if commit.baselines:
                store.write(store.baseline_file(self._station), commit.baselines)
            store.write(file, state)
            # Profiles pass through the station's file, or a crash between two files could leave a profile
            # holding events that the broker will send again.
            left = {name: profile for name, profile in state.profiles.items() if name != state.seat.operator}
            for name, profile in left.items():
                store.write(store.profile_file(name), profile)
            if left:
                seated = {name: profile for name, profile in state.profiles.items() if name not in left}
                store.write(file, msgspec.structs.replace(state, profiles=seated))
        return set()

    def _collect(self, job: Future[set[str]], commit: Commit, changes: int, now: float) -> None:
        self._job = None
        try:
            lost = job.result()
        except (OSError, UserError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.problem = f"state cannot be stored ({cause}), so events get no ack; check state_dir's disk"
            self._not_before, self._failed = now + RETRY_S, changes
            self._source.on_failed(commit)
            return
        if lost:
            self._source.on_claims_lost(lost)
        else:
            self.stored, self.problem = changes, None
            self._source.on_stored(commit)


def _sync(path: Path) -> None:
    """What an acked event added to another file must outlast a power cut too."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        os.fsync(file.fileno())
