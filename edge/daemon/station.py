"""One running station: it carries items from the devices and the broker to the engine, and its messages out."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Mapping

import msgspec
from paho.mqtt.client import MQTTMessage

from edge import __version__, broker
from edge.assembly import build_engine
from edge.daemon.configuration import Configuration
from edge.daemon.delivery import Delivery
from edge.daemon.erase import NEAR_MATCH, erase, near_matches
from edge.daemon.mqtt import Connection
from edge.daemon.name_check import NameCheck, is_live, read_status
from edge.daemon.outbox import Outbox
from edge.daemon.outlet import Outlet
from edge.daemon.profiles import DiskProfiles, lost_claims
from edge.daemon.publisher import Publisher
from edge.daemon.recorder import Recorder
from edge.daemon.reporter import Reporter
from edge.daemon.sitting import Sitting
from edge.daemon.state_writer import Commit, StateWriter
from edge.daemon.store import Store
from edge.engine import SITTING_S
from edge.messages import Ack, Confidence, Estimate
from edge.operators import ANONYMOUS, is_person
from edge.recordings import RecordingContext, estimate_settings
from edge.settings import Settings
from edge.status import EventCounts, Status
from firmware_bridge import UserError
from firmware_bridge.chunks import Tick
from firmware_bridge.devices.base import Device
from firmware_bridge.events import Arrival, Baseline, EventError, Forget, Marker, Operator, Resend

log = logging.getLogger(__name__)

REVIEW_S = 0.9  # how often the status is looked over, unless an event changes it
HEARTBEAT_S = 60.0  # how often a station with a baseline stores that the head is still there
ECHO_S = 8.0  # a broker that passes nothing back for this long does not let us in
REPEATS_S = 30.0  # after connecting, by when all that the last run left unanswered has come again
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
        now = self._started = time.monotonic()
        name = settings.station
        self._configuration = Configuration(settings, tolerant=True)
        self._store = store = Store(settings.state_dir)
        if (lock := store.lock(name)) is None:
            raise UserError(f"station {name} is already running from {store.folder}; stop it, or set another `station`")
        self._lock = lock
        self._profiles = DiskProfiles(store, name)
        self._engine = engine = build_engine(
            settings,
            registry=self._configuration.registry,
            run=secrets.token_hex(4),
            sign_in_s=settings.sign_in_hours * 3600,
            profiles=self._profiles,
        )
        self._sitting = Sitting(store, name, engine, self._profiles)
        saved = self._sitting.resume(now)
        self._writer = StateWriter(store, name, self, wake)
        self.name_check = NameCheck(engine.run, time.time())
        self.connection = connect(settings.mqtt, name, self, wake)
        self._outbox = Outbox(self.connection, saved.undelivered)
        self._delivery = Delivery(self.connection, self._outbox, self._writer, saved.delivered, self._take, self._count)
        self._publisher = Publisher(engine, self._outbox, store.decisions_file(name), saved.decided)
        self._reporter = Reporter(self.connection)
        self._recorder = Recorder(settings.recording, settings.recordings, store)
        self._devices = open_devices(settings, wake)
        self._outlet = Outlet(settings)

        self._counts = EventCounts()
        self._operator = engine.operator
        self._facts: object = None  # what is stored that changes with no event
        self._reload_problem: str | None = None
        self._connected_at = self._review_at = 0.0
        self._unheard_since: float | None = None
        self._stored_at, self._stored_undelivered = now, bool(saved.undelivered)
        for kind, device in self._devices.items():
            device.sign_in(engine.operator, saved.streams.get(kind) if is_person(engine.operator) else None)
        if saved.recording:
            same_sitting = is_person(engine.operator) and now - saved.time <= SITTING_S
            self._recorder.resume(saved.recording, same_sitting=same_sitting)
        self._emit(engine.tick(now), now)
        self._begin_file(now)
        self._emit(engine.current(now), now)

    @property
    def busy(self) -> bool:
        return self._delivery.busy

    def serve_events(self, now: float, woken: bool) -> None:
        """After each wake-up: apply the events that have come, and answer those whose effect is stored."""
        if woken and "markers" in self._devices:
            self._read(self._devices["markers"], now)
        self._outbox.send()
        self._delivery.serve(now)

    def serve_signals(self, now: float) -> None:
        """Once a hop."""
        self._sitting.count_sleep()
        for device in self._devices.values():
            self._read(device, now)
        self._recorder.write(Tick(now))
        self._emit(self._engine.tick(now), now)
        if self._recorder.step(now) and is_person(self._operator) and not self._is_resting():
            self._begin_file(now)
        if now >= self._review_at:
            self._review(now)
        self._writer.step(now)

    def reload(self, load: Callable[[], Settings]) -> None:
        """Take the models that the settings now name, or keep the old ones if any is bad."""
        now, self._review_at = time.monotonic(), 0.0
        try:
            configuration = self._configuration.reloaded(load())
            self._emit(self._engine.flush(now), now)
            self._engine.use(configuration.estimators)
        except Exception as error:  # whatever is wrong with the new, the station goes on
            self._reload_problem = f"the models were not reloaded, and the old ones go on: {error}"
            return
        log.info("models reloaded")
        self._configuration, self._reload_problem = configuration, None
        self._emit(self._engine.current(now), now)
        self._begin_file(now)

    def close(self) -> None:
        now = time.monotonic()
        self._emit(self._engine.flush(now), now)
        self._writer.mark_dirty(urgent=True)
        self._delivery.close(now)
        self.connection.close(announce=not self.name_check.must_yield)
        self._writer.mark_dirty(urgent=True)  # the broker has now taken what it will
        self._writer.step(now)
        self._writer.close()
        self._recorder.end()
        self._lock.close()
        self._outlet.close()
        for device in self._devices.values():
            device.close()

    # What the connection asks of it.

    def may_join(self) -> bool:
        settings = self._configuration.settings
        introduction = msgspec.json.encode(Status.of(self._engine, time.monotonic() - self._started, {}))
        self.name_check.must_yield = is_live(settings.mqtt, settings.station, introduction)
        return not self.name_check.must_yield

    def on_connect(self, resumed: bool) -> None:
        now = self._connected_at = self._unheard_since = time.monotonic()
        self._delivery.on_connect(resumed, now)
        self._outbox.requeue()
        self._reporter.repeat()
        self._review(now)

    def on_message(self, name: str, message: MQTTMessage) -> None:
        now = time.monotonic()
        if name != Status.topic:
            self._unheard_since = self._unheard_since and now  # our status may be behind many events
            self._delivery.on_event(message, now)
            return
        heard = read_status(message.payload)
        self.name_check.hear(heard, now)
        # A status that we sent on this connection comes behind all the events that waited for it.
        echo = heard.run == self._engine.run and heard.uptime_s >= round(self._connected_at - self._started, 3)
        self._delivery.on_status(message, ends_backlog=echo)
        if echo:
            self._unheard_since = None
        elif heard.run != self._engine.run:  # a late will, or another daemon: put the truth back
            self._reporter.repeat()
            self._review_at = 0.0

    # What the state writer asks of it.

    def commit(self) -> Commit | None:
        if self._operator == self._sitting.operator_on_disk == ANONYMOUS and not self._profiles.held:
            return None
        self._stored_at = time.monotonic()
        state = self._sitting.state(self._stored_at)
        state.streams = {kind: device.status().identity for kind, device in self._devices.items()}
        state.delivered, state.recording = self._delivery.stored(), self._recorder.mark()
        state.undelivered, state.decided = self._outbox.undelivered_decisions(), self._publisher.decided()
        self._stored_undelivered = bool(state.undelivered)
        return Commit(state, self._sitting.changed_baselines())

    def on_stored(self, commit: Commit) -> None:
        self._sitting.on_stored(commit.state)

    def on_failed(self, commit: Commit) -> None:
        self._sitting.on_failed(commit.state)

    def on_claims_lost(self, operators: set[str]) -> None:
        now = time.monotonic()
        self._delivery.revoke(operators, MOVED)
        for operator in operators:
            self._profiles.drop(operator)
        if self._operator in operators:
            self._emit(self._engine.sign_out(now), now)
        for operator in operators:
            if not self._store.profile_file(operator).exists():  # erased by `opstate forget`
                self._publisher.forget(operator)
        self._sitting.store_baselines_again()

    def _read(self, device: Device, now: float) -> None:
        for item in device.read():
            if isinstance(item, Arrival | EventError):
                self._take(item)
                continue
            self._recorder.write(item)
            if not isinstance(item, Marker):
                self._emit(self._engine.push(item), now)

    def _take(self, content: Arrival | EventError) -> Ack:
        """Give an event its effect, whichever way it came."""
        now = time.monotonic()
        if isinstance(content, Arrival):
            event = content.event
            if isinstance(event, Resend):
                return self._publisher.resend(event)
            try:
                return self._count(self._apply(content, now))
            except Exception as error:  # else the broker would bring the same event to every restart
                log.exception("an event could not be applied")
                content = EventError(f"internal error: {error}", event.type, event.id)
        reason = str(content)
        if content.type == "operator" and is_person(self._operator):  # someone else may have sat down
            self._emit(self._engine.sign_out(now), now)
            reason += ". Nobody is signed in now"
        return self._count(Ack(type=content.type, id=content.id, result="refused", reason=reason))

    def _apply(self, arrival: Arrival, now: float) -> Ack:
        event = arrival.event
        if isinstance(event, Operator) and (lost := lost_claims(self._store, self._profiles.held)):
            self.on_claims_lost(lost)  # they may be back from another desk, with a newer profile
        seq = dict(self._engine.seq)
        ack, messages = self._engine.apply(arrival)
        sent = self._publish(messages, now)
        if self._engine.operator != self._operator:
            self._recorder.write_published(sent)
            seq |= {message.topic: message.seq for message in messages if message.operator != self._engine.operator}
            self._change_operator(now, seq)
        elif isinstance(event, Operator) and ack.result == "applied":
            self._bind_devices()
        if ack.result == "applied" and isinstance(event, Forget):
            ack = self._forget(event, ack)
        elif ack.result == "applied":
            self._recorder.write(arrival)
        self._recorder.write_published(sent)
        if ack.result == "applied":
            self._writer.mark_dirty()
            self._publisher.announce(arrival, now)
            if isinstance(event, Baseline):
                self._sitting.ask_rest(event.duration_s)
                self._review_at = 0.0
        return ack

    def _emit(self, messages: list[Estimate], now: float) -> None:
        """Publish and record messages that no applied event caused."""
        if messages:
            self._recorder.write_published(self._publish(messages, now))
            if any(isinstance(message, Confidence) for message in messages):
                self._writer.mark_dirty()
        if self._engine.operator != self._operator:
            self._change_operator(now, self._engine.seq)

    def _publish(self, messages: list[Estimate], now: float) -> list[tuple[Estimate, bytes]]:
        sent = self._publisher.publish(messages, now)
        for message in messages:
            self._outlet.publish(message)
        return sent

    def _change_operator(self, now: float, seq: Mapping[str, int]) -> None:
        self._recorder.write(Arrival.at(now, Operator(operator=None)))
        self._recorder.end()
        self._operator, self._counts.last_refusal = self._engine.operator, None
        self._bind_devices()
        self._begin_file(now, seq)
        self._writer.mark_dirty(urgent=True)
        self._review(now)

    def _bind_devices(self) -> None:
        for device in self._devices.values():
            device.sign_in(self._operator)

    def _forget(self, event: Forget, ack: Ack) -> Ack:
        self._publisher.forget(event.operator)
        self._counts.last_refusal, self._review_at = None, 0.0
        self._writer.mark_dirty(urgent=True)
        recordings = self._configuration.settings.recordings
        try:
            self._writer.wait()  # a write under way may hold them
            erased = erase(self._store, recordings, event.operator)
        except OSError as error:
            ack.result, ack.reason = "refused", f"not everything could be erased ({error.strerror})"
            return ack
        if not erased:
            near = near_matches(self._store, recordings, event.operator)
            ack.reason = "nothing was stored under that name" + (f"; {NEAR_MATCH} {near[0]}" if near else "")
        return ack

    def _begin_file(self, now: float, seq: Mapping[str, int] | None = None) -> None:
        engine, settings = self._engine, self._configuration.settings
        if not settings.recording.enabled or not is_person(engine.operator):
            return
        context = RecordingContext(
            opstate=__version__,
            station=engine.station,
            run=engine.run,
            operator=engine.operator,
            seq=dict(engine.seq if seq is None else seq),
            signals=settings.signals,
            settings=estimate_settings(settings),
            models=self._models(),
            profile=engine.profile(),
            baselines=self._sitting.baselines(),
            standing=list(engine.standing.values()),
        )
        self._recorder.begin(context, now)
        if self._recorder.state == "on":
            self._writer.mark_dirty(urgent=True)  # a restart must know the file before it holds an event

    def _is_resting(self) -> bool:
        return any(signal.status().baseline.state == "taking" for signal in self._engine.signals.values())

    def _models(self) -> dict[str, str | None]:
        return self._configuration.registry.for_operator(self._operator).labels()

    def _count(self, ack: Ack) -> Ack:
        setattr(self._counts, ack.result, getattr(self._counts, ack.result) + 1)
        if ack.result == "refused":
            self._counts.last_refusal, self._review_at = ack.reason, 0.0
        return ack

    def _review(self, now: float) -> None:
        """Report the status, and store whatever has changed with no event."""
        self._review_at = now + REVIEW_S
        status = Status.of(
            self._engine,
            now - self._started,
            {kind: device.status() for kind, device in self._devices.items()},
            events=self._counts,
            dropped_messages=self._outbox.dropped,
            models=self._models(),
            recording=self._recorder.state,
            conflict=self.name_check.conflict(now),
            problems=[*filter(None, self._problems(now))],
            settings_hash=self._configuration.hash,
            kept=self._publisher.kept.ranges(),
        )
        self._reporter.report(status, now)
        if self.connection.connected and now > self._connected_at + REPEATS_S:
            self._publisher.expect_no_repeats()
        if not is_person(self._operator):
            for kind, signal in self._engine.signals.items():  # no sign-in will free a device, so a sitting's end does
                device = status.devices.get(kind)
                if signal.last_present is None and device and device.identity and device.state == "lost":
                    self._devices[kind].sign_in(self._operator)
            return
        facts = self._sitting.baseline_times(), status.workload, [each.identity for each in status.devices.values()]
        beat = now - self._stored_at > HEARTBEAT_S and bool(self._engine.signals)
        delivered = self._stored_undelivered and self.connection.connected  # so the next run need not send them
        if self._profiles.file_changed(self._operator) or facts != self._facts or beat or delivered:
            self._facts = facts
            self._writer.mark_dirty()

    def _problems(self, now: float) -> Iterable[str | None]:
        settings, connection = self._configuration.settings, self.connection
        unheard = connection.connected and self._unheard_since is not None and now - self._unheard_since > ECHO_S
        yield connection.refusal or (broker.not_allowed(settings.mqtt, settings.station) if unheard else None)
        yield from (self._writer.problem, self._recorder.problem, self._reload_problem, self._outlet.problem)
        yield self.name_check.problem(now)
        yield from (*self._configuration.problems, *self._delivery.problems(), *self._store.set_aside)
