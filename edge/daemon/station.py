"""One running station: it joins the devices, the broker and the disk to the pipeline, and reports on them all."""

from __future__ import annotations

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Mapping

from edge.assembly import build_engine
from edge.daemon.configuration import Configuration
from edge.daemon.link import BrokerLink
from edge.daemon.mqtt import Connection
from edge.daemon.pipeline import Pipeline
from edge.daemon.profiles import DiskProfiles, lost_claims
from edge.daemon.publisher import Publisher
from edge.daemon.sitting import StoredSitting
from edge.daemon.state_writer import Commit, StateWriter
from edge.daemon.store import Store
from edge.messages import Ack
from edge.operators import is_person
from edge.settings import Settings
from edge.status import Status
from firmware_bridge import UserError
from firmware_bridge.devices.base import Device
from firmware_bridge.events import Arrival, Baseline, EventError, Forget, Operator, Resend

log = logging.getLogger(__name__)

HEARTBEAT_S = 60.0  # how often a station with a baseline stores that the head is still there
MOVED = "the operator has signed in at another station"

OpenDevices = Callable[[Settings, Callable[[], None]], Mapping[str, Device]]


class Station:
    """The engine with all that connects it to the outside. The loop calls it from one thread."""

    def __init__(
        self,
        settings: Settings,
        open_devices: OpenDevices,
        wake: Callable[[], None],
        connect: Callable[..., Connection] = Connection,
    ) -> None:
        now, name = time.monotonic(), settings.station
        configuration = Configuration(settings, tolerant=True)
        self._store = store = Store(settings.state_dir)
        if (lock := store.lock(name)) is None:
            raise UserError(f"station {name} is already running from {store.folder}; stop it, or set another `station`")
        self._lock = lock
        self._profiles = DiskProfiles(store, name)
        self._engine = engine = build_engine(
            settings,
            registry=configuration.registry,
            run=secrets.token_hex(4),
            sign_in_s=settings.sign_in_hours * 3600,
            profiles=self._profiles,
        )
        self._sitting = StoredSitting(store, name, engine, self._profiles)
        saved = self._sitting.resume(now)
        self._writer = writer = StateWriter(store, name, self, wake)
        self.link = BrokerLink(self, settings, engine, writer, saved, lambda to: connect(settings.mqtt, name, to, wake))
        self._reporter = self.link.reporter
        self._publisher = Publisher(engine, self.link.outbox, store.decisions_file(name), saved.decided)
        self._devices = open_devices(settings, wake)
        self._pipeline = Pipeline(
            configuration, engine, self._sitting, store, writer, self._publisher, self._on_new_operator
        )
        self._reload_problem: str | None = None
        self._facts: object = None  # what is stored that changes with no event
        self._stored_at, self._stored_undelivered = now, bool(saved.undelivered)
        self._bind_devices(saved.streams if is_person(engine.operator) else {})
        self._pipeline.start(saved, now)

    def serve_events(self, now: float, woken: bool) -> None:
        """After each wake-up: apply the events that have come, and answer those whose effect is stored."""
        if woken and "markers" in self._devices:
            self._read(self._devices["markers"], now)
        self.link.outbox.send()
        self.link.delivery.serve(now)

    def serve_signals(self, now: float) -> None:
        """Once a hop."""
        self._sitting.count_sleep()
        for device in self._devices.values():
            self._read(device, now)
        self._pipeline.tick(now)
        if now >= self._reporter.review_at:
            self.review(now)
        self._writer.step(now)

    def take(self, content: Arrival | EventError) -> Ack:
        """Give an event its effect, whichever way it came."""
        event, before = content.event if isinstance(content, Arrival) else None, self._engine.operator
        if isinstance(event, Resend):
            return self._publisher.resend(event)
        if isinstance(event, Operator):  # they may be back from another desk, with a newer profile
            with contextlib.suppress(OSError, UserError):  # the sign-in then meets the same error, and reports it
                if lost := lost_claims(self._store, self._profiles.held):
                    self.on_claims_lost(lost)
        ack = self._pipeline.take(content)
        if ack.result == "applied" and isinstance(event, Operator) and event.operator == before:
            self._bind_devices({})  # signing in again is the way to another headset
        elif ack.result == "applied" and isinstance(event, Baseline):
            self._reporter.hurry()
        elif isinstance(event, Forget):
            self._reporter.clear_refusal()
        return self._reporter.count(ack)

    def review(self, now: float) -> None:
        """Report the status, and see to whatever has changed with no event."""
        status = self._status(now)
        self._reporter.report(status, now)
        if self.link.has_caught_up(now):
            self._publisher.expect_no_repeats()
        if is_person(status.operator):
            self._store_if_changed(status.operator, status, now)
        else:
            self._free_lost_devices(status)

    def reload(self, load: Callable[[], Settings]) -> None:
        """Take the models that the settings now name, or keep the old ones if any is bad."""
        self._reporter.hurry()
        try:
            self._pipeline.use(self._pipeline.configuration.reloaded(load()), time.monotonic())
        except Exception as error:  # whatever is wrong with the new, the station goes on
            self._reload_problem = f"the models were not reloaded, and the old ones go on: {error}"
        else:
            log.info("models reloaded")
            self._reload_problem = None

    def close(self) -> None:
        now = time.monotonic()
        self._pipeline.flush(now)
        self._writer.mark_dirty(urgent=True)
        self.link.close(now)
        self._writer.mark_dirty(urgent=True)  # the broker has now taken what it will
        self._writer.step(now)
        self._writer.close()
        self._pipeline.close()
        self._lock.close()
        for device in self._devices.values():
            device.close()

    # What the state writer asks of it.

    def commit(self) -> Commit | None:
        if self._sitting.is_anonymous:
            return None
        self._stored_at = time.monotonic()
        state = self._sitting.state(self._stored_at)
        state.streams = {kind: device.status().identity for kind, device in self._devices.items()}
        state.delivered, state.recording = self.link.delivery.stored(), self._pipeline.recorder.mark()
        state.undelivered, state.decided = self.link.outbox.undelivered_decisions(), self._publisher.decided()
        self._stored_undelivered = bool(state.undelivered)
        return Commit(state, self._sitting.changed_baselines())

    def on_stored(self, commit: Commit) -> None:
        self._sitting.on_stored(commit.state)

    def on_failed(self, commit: Commit) -> None:
        self._sitting.on_failed(commit.state)

    def on_claims_lost(self, operators: set[str]) -> None:
        self.link.delivery.revoke(operators, MOVED)
        for operator in operators:
            self._profiles.drop(operator)
        if self._engine.operator in operators:
            self._pipeline.sign_out(time.monotonic())
        for operator in operators:
            if not self._store.profile_file(operator).exists():  # erased by `opstate forget`
                self._publisher.forget(operator)
        self._sitting.store_baselines_again()

    def _read(self, device: Device, now: float) -> None:
        for item in device.read():
            if isinstance(item, Arrival | EventError):
                self.take(item)
            else:
                self._pipeline.push(item, now)

    def _on_new_operator(self, now: float) -> None:
        self._reporter.clear_refusal()
        self._bind_devices({})
        self.review(now)

    def _bind_devices(self, streams: Mapping[str, str | None]) -> None:
        """Bind each device to its stream among these, or else to the first that it reads."""
        for kind, device in self._devices.items():
            device.sign_in(self._engine.operator, streams.get(kind))

    def _free_lost_devices(self, status: Status) -> None:
        """Where no sign-in will free a device, the end of a sitting does."""
        for kind, signal in self._engine.signals.items():
            device = status.devices.get(kind)
            if signal.last_present is None and device and device.identity and device.state == "lost":
                self._devices[kind].sign_in(status.operator)

    def _store_if_changed(self, operator: str, status: Status, now: float) -> None:
        facts = self._sitting.baseline_times(), status.workload, [each.identity for each in status.devices.values()]
        beat = now - self._stored_at > HEARTBEAT_S and bool(self._engine.signals)
        delivered = self._stored_undelivered and self.link.connection.connected  # so the next run need not send them
        if self._profiles.file_changed(operator) or facts != self._facts or beat or delivered:
            self._facts = facts
            self._writer.mark_dirty()

    def _status(self, now: float) -> Status:
        link, pipeline = self.link, self._pipeline
        problems = [*link.problems(now), self._writer.problem, pipeline.recorder.problem, pipeline.outlet.problem]
        problems += [self._reload_problem, *pipeline.configuration.problems, *self._store.set_aside]
        return Status.of(
            self._engine,
            link.uptime_s(now),
            {kind: device.status() for kind, device in self._devices.items()},
            events=self._reporter.counts,
            dropped_messages=link.outbox.dropped,
            models=pipeline.models(),
            unproven=pipeline.unproven_models(),
            recording=pipeline.recorder.state,
            conflict=link.name_check.conflict(now),
            problems=[*filter(None, problems)],
            settings_hash=pipeline.configuration.hash,
            kept=self._publisher.kept.ranges(),
        )
