"""One running station: it carries items from the devices and the broker to the engine, and its messages out."""

from __future__ import annotations

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

import msgspec
from paho.mqtt.client import MQTTMessage

from edge.assembly import build_engine, engine_parts, load_models
from edge.daemon.inbox import Inbox, Receipt, refusal
from edge.daemon.keeper import Keeper
from edge.daemon.link import Link
from edge.daemon.outbox import MAX_WAITING, Outbox
from edge.daemon.recorder import Recorder
from edge.daemon.reporter import Reporter
from edge.daemon.rivals import Rivals, is_live, read_status
from edge.daemon.store import Store
from edge.messages import Ack, Confidence, Estimate
from edge.settings import Settings
from edge.state import State
from edge.status import EventCounts, Status
from firmware_bridge.chunks import Tick
from firmware_bridge.devices.base import Device
from firmware_bridge.events import Arrival, EventError, Operator

log = logging.getLogger(__name__)

EVENT_BUDGET_S = 0.01  # under a flood, the signals get their turn after this long
BACKLOG_S = 10.0  # the longest that events count as queued, should our own status never come back

OpenDevices = Callable[[Settings, Callable[[], None]], Mapping[str, Device]]


class Station:
    def __init__(self, settings: Settings, open_devices: OpenDevices, wake: Callable[[], None]) -> None:
        now = self._started = time.monotonic()
        self._settings = settings
        registry = load_models(settings, settings.signals)
        self._models = registry.labels()
        self._store = Store(settings.state_dir)
        self._keeper = Keeper(self._store, settings.station, wake)
        self._engine = build_engine(settings, registry=registry, run=secrets.token_hex(4), profiles=self._keeper)
        extras = self._keeper.resume(self._engine, now)
        self.rivals = Rivals(self._engine.run)
        self.link = Link(settings.mqtt, settings.station, self, wake)
        self._inbox = Inbox(extras.get("marks", ()))
        self._outbox = Outbox(self.link, extras.get("decisions", ()))
        self._reporter = Reporter(self.link)
        self._recorder = Recorder(settings.recording, settings.recordings)
        self._devices = open_devices(settings, wake)

        # Each waits until the keeper has stored this many changes.
        self._acks: deque[tuple[int, Ack]] = deque(maxlen=MAX_WAITING)
        self._receipts: deque[tuple[int, Receipt]] = deque()
        self._counts = EventCounts()
        self._connected_at = 0.0
        self._backlog = False
        self._reload_problem: str | None = None
        self._stored_decisions = False
        self._operator = self._engine.operator
        self._greet_operator()
        self._publish(self._engine.tick(now) + self._engine.current(now), now)

    @property
    def busy(self) -> bool:
        return bool(self._inbox) and self._outbox.has_room

    def serve_events(self, now: float, woken: bool) -> None:
        """After each wake-up: apply the events that have come, and answer those whose effect is stored."""
        if woken and "markers" in self._devices:
            self._read(self._devices["markers"], now)
        self._outbox.send()
        while self.busy and time.monotonic() < now + EVENT_BUDGET_S:
            delivery = self._inbox.take()
            content = delivery.content
            ack = self._apply(content, now) if isinstance(content, Arrival) else self._count(content)
            if delivery.receipt and ack.result == "applied":
                self._inbox.marks.append(delivery.mark)
            self._acks.append((self._keeper.changes, ack))
            self._owe(delivery.receipt)
        self._keeper.step(self._engine, now, self._extras)
        while self._acks and self._acks[0][0] <= self._keeper.stored:
            self._outbox.put(self._acks.popleft()[1], now)
        # With a full disk the broker is told all the same, or it would stop sending and the estimates would end.
        while self._receipts and (self._receipts[0][0] <= self._keeper.stored or self._keeper.problem):
            self.link.confirm(*self._receipts.popleft()[1])

    def serve_signals(self, now: float) -> None:
        """Once a hop."""
        for device in self._devices.values():
            self._read(device, now)
        self._recorder.write(Tick(now))
        self._publish(self._engine.tick(now), now)
        if self._engine.operator != self._operator:  # the sign-in has run out
            self._recorder.close()
            self._greet_operator()
        self._recorder.step(self._engine, now)
        if self._stored_decisions and self.link.connected:
            self._keeper.changes += 1  # they are delivered, so the next run need not send them
        self._report(now)

    def reload(self, load: Callable[[], Settings]) -> None:
        """Take the models that the settings now name, or keep the old ones if any is bad."""
        try:
            settings = msgspec.structs.replace(load(), eeg=self._settings.eeg)  # the filters stay as they are
            registry = load_models(settings, self._settings.signals)
            self._engine.use(*engine_parts(settings, self._settings.signals, registry))
        except Exception as error:  # whatever is wrong with the new, the station goes on
            self._reload_problem = f"the models were not reloaded, and the old ones go on: {error}"
            log.error(self._reload_problem)
            return
        log.info("models reloaded")
        now = time.monotonic()
        self._models, self._reload_problem = registry.labels(), None
        self._publish(self._engine.current(now), now)
        self._recorder.begin(self._engine.snapshot(running=True), now)

    def close(self) -> None:
        now = time.monotonic()
        self._publish(self._engine.flush(now), now)
        self._recorder.close()
        self._keeper.settle(self._engine, now, self._extras)
        self._inbox.clear()
        self.serve_events(now, woken=False)
        self.link.close(announce=not self.rivals.must_yield)
        self._keeper.close(self._engine, now, self._extras)
        for device in self._devices.values():
            device.close()

    def may_join(self) -> bool:
        self.rivals.must_yield = is_live(self._settings.mqtt, self._settings.station, self._introduction())
        return not self.rivals.must_yield

    def on_connect(self, resumed: bool) -> None:
        now = self._connected_at = time.monotonic()
        self._backlog = resumed
        if not resumed:
            self._inbox.marks.clear()  # packet ids start again
        self._outbox.resend()
        self._reporter.repeat()
        self._report(now)

    def on_message(self, name: str, message: MQTTMessage) -> None:
        now = time.monotonic()
        receipt = Receipt(self.link.connections, message.mid) if message.qos else None
        if name == Status.topic:
            heard = read_status(message.payload)
            self.rivals.hear(heard, now)
            if heard.run != self._engine.run:
                self._reporter.repeat()  # a late will, or another daemon: put the truth back
            elif heard.uptime_s >= round(self._connected_at - self._started, 1):
                self._backlog = False  # sent on this connection, it came behind all the events that waited
            self._owe(receipt)
        elif not self._inbox.put(message, receipt, now, self._backlog and now < self._connected_at + BACKLOG_S):
            self._count(refusal(EventError("events come faster than they can be applied")))
            self._owe(receipt)

    def _introduction(self) -> bytes:
        return msgspec.json.encode(Status.of(self._engine, time.monotonic() - self._started, {}))

    def _read(self, device: Device, now: float) -> None:
        for item in device.read():
            if isinstance(item, Arrival):
                self._apply(item, now)
            elif isinstance(item, EventError):
                self._count(refusal(item))
            else:
                self._recorder.write(item)
                self._publish(self._engine.push(item), now)

    def _apply(self, arrival: Arrival, now: float) -> Ack:
        try:
            ack, messages = self._engine.apply(arrival)
        except Exception as error:  # else the broker would bring the same event to every restart
            log.exception("an event could not be applied")
            return self._count(refusal(EventError(f"internal error: {error}", arrival.event.type, arrival.event.id)))
        self._publish(messages, now)
        if self._engine.operator != self._operator:
            self._greet_operator()
            self._recorder.begin(self._snapshot_before(arrival, messages), now)
        if ack.result == "applied":
            self._keeper.changes += 1
            self._recorder.write(arrival)
        return self._count(ack)

    def _snapshot_before(self, arrival: Arrival, messages: Iterable[Estimate]) -> State:
        """The newcomer's state, wound back so that their recording replays its own sign-in."""
        snapshot = self._engine.snapshot(running=True)
        if isinstance(arrival.event, Operator):
            snapshot["recent"] = []
            snapshot["seq"].update({message.topic: message.seq - 1 for message in messages if message.retained})
        return snapshot

    def _greet_operator(self) -> None:
        self._operator = self._engine.operator
        self._keeper.note_baselines(None, ready=False)
        for device in self._devices.values():
            device.sign_in(self._operator)

    def _publish(self, messages: Iterable[Estimate], now: float) -> None:
        for message in messages:
            self._outbox.put(message, now)
            self._keeper.changes += isinstance(message, Confidence) and not self.link.connected

    def _count(self, ack: Ack) -> Ack:
        setattr(self._counts, ack.result, getattr(self._counts, ack.result) + 1)
        if ack.result == "refused":
            self._counts.last_refusal = ack.reason
        return ack

    def _owe(self, receipt: Receipt | None) -> None:
        if receipt:
            self._receipts.append((self._keeper.changes, receipt))

    def _extras(self) -> State:
        decisions = self._outbox.undelivered_decisions()
        self._stored_decisions = bool(decisions)
        return {"marks": list(self._inbox.marks), "decisions": decisions}

    def _report(self, now: float) -> None:
        status = self._status(now)
        baselines = [device.baseline.state for device in status.devices.values() if device.baseline]
        self._keeper.note_baselines(baselines, ready=any(state != "none" for state in baselines))
        self._reporter.report(status, now)

    def _status(self, now: float) -> Status:
        problems = (self._keeper.problem, self._recorder.problem, self._reload_problem, self.rivals.problem(now))
        return Status.of(
            self._engine,
            now - self._started,
            {kind: device.status() for kind, device in self._devices.items()},
            events=self._counts,
            dropped_messages=self._outbox.dropped,
            models=self._models,
            recording=self._recorder.state,
            conflict=self.rivals.conflict(now),
            problems=[*filter(None, problems), *self._store.set_aside],
        )
