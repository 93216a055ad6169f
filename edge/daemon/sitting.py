"""The operator's sitting across a restart of the daemon: who is signed in, their baselines and their streams."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from pathlib import Path

import msgspec

from edge.daemon.profiles import DiskProfiles, lost_claims
from edge.daemon.store import StationState, Store, StoredBaselines
from edge.engine import SITTING_S, Engine
from edge.operators import ANONYMOUS, Seat, is_person
from edge.recordings import CarriedBaseline
from firmware_bridge import UserError
from firmware_bridge.events import Arrival
from firmware_bridge.journal.format import RestSpan

log = logging.getLogger(__name__)


class StoredSitting:
    """The part of a station's stored state that lives in the engine."""

    def __init__(self, store: Store, station: str, engine: Engine, profiles: DiskProfiles) -> None:
        self._store, self._engine, self._profiles = store, engine, profiles
        self._file, self._baseline_file = store.station_file(station), store.baseline_file(station)
        self._boot, self._suspended_s = boot_id(), suspended_s()
        self._spans: dict[str, RestSpan | None] = {}  # of each signal's baseline
        self._rest_s = 0.0  # the length of the last baseline that was asked for
        self._stored_baselines: object = None
        self._operator_on_disk: str | None = ANONYMOUS

    @property
    def is_anonymous(self) -> bool:
        """Whether nobody has ever signed in, so that there is nothing to store."""
        return self._engine.operator == self._operator_on_disk == ANONYMOUS and not self._profiles.held

    def resume(self, now: float) -> StationState:
        """Seat the person who was here when the last run ended, unless that is in doubt, and return what it stored."""
        existed = self._file.exists()
        saved = self._store.read(self._file, StationState) or StationState(seat=Seat(None if existed else ANONYMOUS))
        lost = lost_claims(self._store, saved.profiles)
        self._profiles.held = {name: profile for name, profile in saved.profiles.items() if name not in lost}
        operator = self._operator_on_disk = saved.seat.operator
        # Across a reboot only the wall clock tells how long it has been, and without a battery it cannot be believed.
        same_boot = saved.boot is not None and saved.boot == self._boot
        void = existed and self._is_void()
        if same_boot and operator in self._profiles.held and not void:
            try:
                self._seat(saved, now)
                return saved
            except UserError as error:
                log.error("%s; nobody is signed in", error)
        if operator != ANONYMOUS or void:
            self._engine.take_seat(Seat(None))
        return msgspec.structs.replace(saved, streams={})

    def state(self, now: float) -> StationState:
        """The state to store, but for what the station's other parts add."""
        engine = self._engine
        standing = []
        if is_person(engine.operator):
            self._profiles.put(engine.operator, engine.profile(), now)
            standing = [msgspec.json.encode(arrival).decode() for arrival in engine.standing.values()]
        return StationState(
            boot=self._boot,
            time=now,
            suspended_s=self._suspended_s,
            seat=msgspec.structs.replace(engine.seat),
            profiles=dict(self._profiles.held),
            standing=standing,
            last_present={kind: signal.last_present for kind, signal in engine.signals.items()},
        )

    def baselines(self) -> dict[str, CarriedBaseline]:
        """The baselines in use."""
        carried = {kind: signal.baseline() for kind, signal in self._engine.signals.items()}
        return {
            kind: CarriedBaseline(span=self._span(kind), statistics=msgspec.to_builtins(baseline))
            for kind, baseline in carried.items()
            if baseline
        }

    def baseline_times(self) -> tuple[object, ...]:
        """A value that changes whenever a baseline does."""
        return self._claim(), *(self._span(kind) for kind in self._engine.signals)

    def changed_baselines(self) -> StoredBaselines | None:
        """The baselines, unless they are as they were at the last call."""
        if self._stored_baselines == (times := self.baseline_times()):
            return None
        self._stored_baselines, operator = times, self._engine.operator
        signals = self.baselines() if is_person(operator) else {}
        return StoredBaselines(operator=operator, claim=self._claim(), signals=signals)

    def store_baselines_again(self) -> None:
        self._stored_baselines = None

    def ask_rest(self, duration_s: float) -> None:
        """Note the length of a baseline that begins."""
        self.baseline_times()  # which dates the one before by its own length
        self._rest_s = duration_s

    def on_stored(self, state: StationState) -> None:
        """After a write. The profiles of those who have left are now in their own files."""
        self._operator_on_disk = state.seat.operator
        for name, profile in state.profiles.items():
            if name not in (state.seat.operator, self._engine.operator) and self._profiles.held.get(name) is profile:
                self._profiles.drop(name)

    def on_failed(self, state: StationState) -> None:
        """After a failed write. If the seat has changed, a restart must not give it back to the person before.

        Dating the station's file 1970 says so. That needs no room on the disk, and the next write undoes it.
        """
        self.store_baselines_again()
        if state.seat.operator != self._operator_on_disk:
            with contextlib.suppress(OSError):
                self._file.touch(0o600)
                os.utime(self._file, (0, 0))

    def count_sleep(self) -> None:
        """The monotonic clock stops while the computer is suspended, so age the sitting by that time."""
        asleep_s = suspended_s() - self._suspended_s
        if asleep_s > 1:
            self._suspended_s += asleep_s
            self._age(asleep_s)

    def _seat(self, saved: StationState, now: float) -> None:
        engine, operator = self._engine, saved.seat.operator or ""
        profile = self._profiles.held[operator]
        asleep_s = 0.0 if saved.suspended_s is None else self._suspended_s - saved.suspended_s
        engine.take_seat(saved.seat, profile.parts, now - saved.time + asleep_s)
        engine.resume_standing(msgspec.json.decode(text, type=Arrival) for text in saved.standing)
        stored = self._store.read(self._baseline_file, StoredBaselines)
        if stored and (stored.operator, stored.claim) == (engine.operator, profile.claim):
            for kind, carried in stored.signals.items():
                present = saved.last_present.get(kind, saved.time)
                if kind in engine.signals and carried.statistics and present and now - present <= SITTING_S:
                    self._spans[kind] = span = carried.span
                    engine.resume_baseline(kind, carried.statistics, span.end if span else None)
                    engine.signals[kind].last_present = present
        self._age(asleep_s)
        if profile.claim is None:  # as 0.1.0 left it. Without a claim, their erasure would go unnoticed
            self._profiles.take(operator, now)

    def _age(self, seconds: float) -> None:
        self._engine.seat.renewed -= seconds
        for signal in self._engine.signals.values():
            signal.last_present = signal.last_present and signal.last_present - seconds

    def _is_void(self) -> bool:
        """Whether `on_failed` marked the stored seat, or 0.1.0 did so with a file that has not been outdated since."""
        written = self._file.stat().st_mtime if self._file.exists() else 0
        marker = self._file.with_name("operator-unknown")
        return written == 0 or (marker.exists() and marker.stat().st_mtime >= written)

    def _claim(self) -> str | None:
        held = self._profiles.held.get(self._engine.operator or "")
        return held.claim if held else None

    def _span(self, kind: str) -> RestSpan | None:
        ended, span = self._engine.signals[kind].baseline_time, self._spans.get(kind)
        if ended is None:
            return None
        if span is None or abs(span.end - ended) > 1e-3:
            span = self._spans[kind] = RestSpan(ended - self._rest_s, self._rest_s)
        return span


def boot_id() -> str | None:
    """What tells this boot of the computer from every other."""
    file = Path("/proc/sys/kernel/random/boot_id")
    return file.read_text().strip() if file.exists() else None


def suspended_s() -> float:
    """How long the computer has been suspended since its boot."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
