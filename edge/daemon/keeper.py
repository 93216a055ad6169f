"""Keeps the engine's state on disk, writing on a thread of its own so that no estimate waits for the disk."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from edge.daemon.store import Store
from edge.engine import ANONYMOUS, Engine
from edge.state import State, dump_state
from firmware_bridge import UserError
from firmware_bridge.events import Arrival, Operator

log = logging.getLogger(__name__)

SITTING_S = 600.0  # after a longer absence the headset has probably been off, and its baseline is void
HEARTBEAT_S = 60.0  # how often a station with a baseline notes that it is still there
RETRY_S = 1.0


class Keeper:
    """Also the engine's `Profiles`. Nothing is stored about `anonymous`."""

    def __init__(self, store: Store, station: str, wake: Callable[[], None]) -> None:
        lock = store.lock(station)
        if lock is None:
            raise UserError(
                f"station {station} is already running from {store.folder}; stop it, or set another `station`"
            )
        self._lock = lock
        self._store = store
        self._station = station
        self._wake = wake
        self._boot = _boot_id()
        self._writer = ThreadPoolExecutor(1, "keeper")
        self._job: Future[None] | None = None
        self._job_changes = 0
        self._leaving: dict[str, State] = {}  # profiles that are not yet in their own files
        self._job_leaving: dict[str, State] = {}
        self._baselines: object = None
        self._has_baseline = self._baseline_due = False
        self._operator_on_disk: str | None = ANONYMOUS
        self._job_operator: str | None = ANONYMOUS
        self._doubt = store.station_file(station).with_name("operator-unknown")
        self._not_before = self._saved_at = 0.0
        self.changes = 0  # counted up by the daemon
        self.stored = 0  # how many of them are on the disk
        self.problem: str | None = None

    def get(self, operator: str) -> State | None:
        try:
            return self._leaving.get(operator) or self._store.read(self._store.profile_file(operator))
        except OSError as error:
            raise UserError(f"the stored profile of {operator} cannot be read ({error.strerror})") from None

    def __setitem__(self, operator: str, profile: State) -> None:
        self._leaving[operator] = profile

    def resume(self, engine: Engine, now: float) -> State:
        """Restore the engine, and return the extras that were saved with it."""
        file = self._store.station_file(self._station)
        existed = file.exists()
        saved = self._store.read(file)
        extras = self._restore(saved, engine, now) if saved else {}
        self._operator_on_disk = engine.operator
        if (existed and not saved) or self._doubt.exists():  # we cannot know who is at the desk
            engine.apply(Arrival.at(now, Operator(operator=None)))
        return extras

    def _restore(self, saved: State, engine: Engine, now: float) -> State:
        self._leaving = saved["leaving"]
        self.changes += bool(self._leaving)
        if saved["engine"] is None:
            return {}
        same_boot = self._boot is not None and saved["boot"] == self._boot
        # Only the wall clock spans a reboot, and on a board without a battery it may have gone back.
        away_s = now - saved["time"] if same_boot else max(0.0, time.time() - saved["unix_time"])
        state = saved["engine"]
        state["signed_in"] += now - away_s - saved["time"]
        baseline = self._store.read(self._store.baseline_file(self._station))
        fits = baseline and baseline["operator"] == state["operator"] and same_boot and away_s < SITTING_S
        engine.restore({**state, "signals": baseline["signals"] if baseline and fits else {}})
        extras: State = saved["extras"]
        return extras

    def note_baselines(self, states: object, ready: bool) -> None:
        """`states` is any value that changes whenever a baseline does, or None for a change of operator."""
        if states is None or states != self._baselines:
            self._baselines, self._has_baseline, self._baseline_due = states, ready, True
            self.changes += 1

    def step(self, engine: Engine, now: float, extras: Callable[[], State]) -> None:
        """Collect a finished write, and start the next. All changes made meanwhile share it."""
        if self._job and self._job.done():
            self._collect(self._job, now)
        if self._has_baseline and now - self._saved_at > HEARTBEAT_S:
            self.changes, self._saved_at = self.changes + 1, now
        if self._job or self.stored == self.changes:
            return
        if engine.operator == self._operator_on_disk == ANONYMOUS and not (self._leaving or self.problem):
            self.stored = self.changes
        elif now >= self._not_before:
            self._job_changes, self._job_leaving, self._saved_at = self.changes, dict(self._leaving), now
            self._job_operator = engine.operator
            self._job = self._writer.submit(self._write, self._files(engine, now, extras))
            self._job.add_done_callback(lambda _: self._wake())

    def settle(self, engine: Engine, now: float, extras: Callable[[], State]) -> None:
        """Store everything now, waiting briefly for the disk."""
        self.changes, self._not_before = self.changes + 1, 0.0
        for _ in range(2):  # the write under way, then the last one
            self.step(engine, now, extras)
            wait([self._job] if self._job else [], timeout=0.2)
        self.step(engine, now, extras)

    def close(self, engine: Engine, now: float, extras: Callable[[], State]) -> None:
        self.settle(engine, now, extras)
        self._writer.shutdown(wait=False)
        self._lock.close()

    def _files(self, engine: Engine, now: float, extras: Callable[[], State]) -> list[tuple[Path, str]]:
        store, files = self._store, []
        state = None if engine.operator == ANONYMOUS else engine.snapshot()
        signals = state.pop("signals") if state else {}
        if self._baseline_due:
            self._baseline_due = False
            files.append((store.baseline_file(self._station), {"operator": engine.operator, "signals": signals}))
        station = {
            "engine": state,
            "extras": extras() if state else {},
            "boot": self._boot,
            "time": now,
            "unix_time": time.time(),
            "leaving": {},
        }
        # The station file commits. Profiles pass through it first, or a crash between two files could
        # leave a profile holding events that the broker will send again.
        if self._leaving:
            files.append((store.station_file(self._station), {**station, "leaving": self._leaving}))
            files += [(store.profile_file(operator), profile) for operator, profile in self._leaving.items()]
        files.append((store.station_file(self._station), station))
        return [(file, dump_state(content)) for file, content in files]

    def _write(self, files: list[tuple[Path, str]]) -> None:
        for file, text in files:
            self._store.write(file, text)
        self._doubt.unlink(missing_ok=True)

    def _collect(self, job: Future[None], now: float) -> None:
        self._job = None
        try:
            job.result()
        except OSError as error:
            if self.problem is None:
                log.error("state cannot be stored in %s: %s", self._store.folder, error)
            self.problem = f"state cannot be stored ({error.strerror}), so events get no ack; check state_dir's disk"
            self._baseline_due, self._not_before = True, now + RETRY_S
            if self._job_operator != self._operator_on_disk:
                with contextlib.suppress(OSError):
                    self._doubt.touch()  # which needs no room; a restart must not seat the person before
            return
        self.stored, self.problem, self._operator_on_disk = self._job_changes, None, self._job_operator
        self._leaving = {name: kept for name, kept in self._leaving.items() if kept is not self._job_leaving.get(name)}


def _boot_id() -> str | None:
    file = Path("/proc/sys/kernel/random/boot_id")
    return file.read_text().strip() if file.exists() else None
