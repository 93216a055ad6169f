"""The client by which a task program sends events to its station."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent import futures
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
from paho.mqtt.client import MQTTMessage

from edge import broker
from edge.messages import ESTIMATES, Ack
from edge.settings import Settings, load_settings
from firmware_bridge.events import Event, Operator, TaskEvent, convert_event, decode_event

log = logging.getLogger(__name__)

WINDOW = 200  # events at the broker that have no ack yet
RESEND_S = 2.0
SILENT_S = 6.0  # a broker that lost power goes on showing a dead station as online


class SentEvent(futures.Future[Ack]):
    """An event on its way, and the future of its ack: `result(timeout)` waits for the station's answer."""

    def __init__(self, event: Event) -> None:
        super().__init__()
        self.event = event
        self.set_running_or_notify_cancel()  # it cannot be taken back

    @property
    def id(self) -> str | int | None:
        """The event's id."""
        return self.event.id


class Client:
    """A task program's connection to one station, with one method for each event.

    Each method checks the event, stamps it with a unique `id`, the `time` and the `operator`, and returns at once. A
    background thread sends the events in order, and again until the station acks them, through outages of the broker
    or the station. A refusal is logged as a warning. Every method also takes `id`, `time`, `operator` and `context`.

    Parameters
    ----------
    settings
        The station's settings, or the path of their file. By default, those of a station on this machine.
    station
        The station's name, in place of the one in the settings.

    Examples
    --------
    >>> with opstate.Client("station.toml") as station:
    ...     station.operator("op-17")
    ...     station.trial(automation_correct=True, relied=False)
    """

    def __init__(self, settings: Settings | str | PathLike[str] | None = None, *, station: str | None = None) -> None:
        if not isinstance(settings, Settings):
            settings = load_settings(None if settings is None else Path(settings), station=station)
        self._station = station or settings.station
        self._ids = (f"{prefix}-{number}" for prefix in [secrets.token_hex(6)] for number in itertools.count(1))
        self._changed = threading.Condition()  # guards all that follows
        self._waiting: deque[SentEvent] = deque()
        self._in_flight: list[SentEvent] = []
        self._latest: dict[str, dict[str, Any]] = {}
        self._operator: str | None = None  # whom we signed in, or else the station's
        self._signed_in = False  # by us, and so not to be replaced by whoever takes the seat
        self._last_prompt: str | int | None = None
        self._sign_ins = 0  # of ours, without an ack
        self._answered_at = 0.0
        self._silent_at = math.inf  # when the station's last status runs out
        self._connected = self._closing = False

        self._mqtt = broker.make_client(settings.mqtt)
        self._mqtt.max_inflight_messages = 0
        self._mqtt.on_connect = lambda _, __, ___, code, ____: self._on_connect(code, settings.mqtt)
        self._mqtt.on_subscribe = lambda *_: self._set_connected(True)  # type: ignore[assignment]
        self._mqtt.on_disconnect = lambda *_: self._set_connected(False)  # type: ignore[assignment]
        self._mqtt.on_message = lambda _, __, message: self._on_message(message)
        self._mqtt.connect_async(*settings.mqtt.address, broker.KEEPALIVE_S)
        self._mqtt.loop_start()
        self._sender = threading.Thread(target=self._send_until_closed, name="opstate client", daemon=True)
        self._sender.start()

    def operator(self, operator: str | None, **fields: Any) -> SentEvent:
        """Sign someone in, or with None sign them out."""
        return self.send({"type": "operator", "operator": operator, **fields})

    def baseline(self, duration_s: float = 40.0, **fields: Any) -> SentEvent:
        """The operator rests with eyes open from now, for 20 to 600 s."""
        return self.send({"type": "baseline", "duration_s": duration_s, **fields})

    def block(self, name: str, load: Literal["low", "high"] | None = None, **fields: Any) -> SentEvent:
        """A stretch of one condition starts now, and ends at the next block or after `duration_s`."""
        return self.send({"type": "block", "name": name, "load": load, **fields})

    def automation(self, name: str | None = None, **fields: Any) -> SentEvent:
        """The aid that the next trials are about. Fields: `reliability`, `changed`."""
        return self.send({"type": "automation", "name": name, **fields})

    def advice(self, automation_confidence: float | None = None, **fields: Any) -> SentEvent:
        """The aid shows its answer, and the operator has yet to choose."""
        return self.send({"type": "advice", "automation_confidence": automation_confidence, **fields})

    def trial(self, **fields: Any) -> SentEvent:
        """A finished trial. Fields: `automation_correct`, `relied`, `correct`, `errors`, `duration_s`, `assistance`."""
        return self.send({"type": "trial", **fields})

    def report(self, **fields: Any) -> SentEvent:
        """A self-report. Fields: `trust`, `self_confidence`, `workload`, `confidence` (each 0 to 1), and more."""
        return self.send({"type": "report", **fields})

    def prompt(self, id: str | int | None = None, **fields: Any) -> SentEvent:
        """A stimulus appears, or a decision is asked for."""
        sent = self.send({"type": "prompt", "id": id, **fields})
        self._last_prompt = sent.id
        return sent

    def decision(self, id: str | int | None = None, **fields: Any) -> SentEvent:
        """The prompt with this id, by default the last, is answered. Fields: `reaction_time_s`, `opted_out`."""
        prompt, self._last_prompt = self._last_prompt if id is None else id, None
        return self.send({"type": "decision", "id": prompt, **fields})

    def task(self, fidelity: Literal["normal", "high", "delegate"], **fields: Any) -> SentEvent:
        """A finished queue task. Fields: `detected_fraction`, `false_alarms`, `reaction_time_s`."""
        return self.send({"type": "task", "fidelity": fidelity, **fields})

    def queue(self, length: int, **fields: Any) -> SentEvent:
        """The number of tasks now waiting."""
        return self.send({"type": "queue", "length": length, **fields})

    def forget(self, operator: str, **fields: Any) -> SentEvent:
        """Erase this person at the station."""
        return self.send({"type": "forget", "operator": operator, **fields})

    def send(self, fields: Mapping[str, Any]) -> SentEvent:
        """Send any event, given as its fields. Raises UserError at once if they are not an event."""
        with self._changed:
            if self._closing:
                raise RuntimeError("the client is closed")
            stamped = {"time": time.time(), **msgspec.to_builtins(dict(fields), enc_hook=_plain)}
            if stamped.get("id") is None:
                stamped["id"] = next(self._ids)
            event = decode_event(msgspec.json.encode(convert_event(stamped)))  # which also checks its size
            if isinstance(event, Operator):
                self._operator, self._sign_ins = event.operator, self._sign_ins + 1
                self._signed_in = event.operator is not None
            elif isinstance(event, TaskEvent) and "operator" not in fields:
                event = msgspec.structs.replace(event, operator=self._operator)
            self._waiting.append(sent := SentEvent(event))
            self._changed.notify_all()
        return sent

    def latest(self, topic: str) -> dict[str, Any] | None:
        """The last message on `status` or an estimate's topic, such as `recommendation`; None before the first."""
        return self._latest.get(topic)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Block until every event has its ack, and say whether they all do."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._waiting or self._in_flight), timeout_s)

    def close(self, timeout_s: float = 5.0) -> None:
        """Wait this long for the last acks, leave what has none with the broker, and disconnect."""
        if not self.wait(timeout_s):
            log.warning("%d events have no ack from %s", len(self._waiting) + len(self._in_flight), self._station)
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._sender.join()
        published = [self._publish(sent) for sent in self._waiting]
        if published and self._connected:
            with contextlib.suppress(RuntimeError):  # the connection was lost meanwhile
                published[-1].wait_for_publish(broker.CONNECT_TIMEOUT_S)
        self._mqtt.disconnect()
        self._mqtt.loop_stop()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_until_closed(self) -> None:
        while True:
            with self._changed:
                while not (due := self._due()) and not self._closing:
                    self._changed.wait(RESEND_S / 4 if self._in_flight else None)
                if self._closing and not due:
                    return
            for sent in due:
                self._publish(sent)

    def _due(self) -> list[SentEvent]:
        """The events to publish now: those in flight if the acks have stopped, else the next that may follow them."""
        now, flying = time.monotonic(), self._in_flight
        if not self._connected:
            return []
        # A station that is down finds its events at the broker, whose queue copies would only fill.
        if flying and self._answered_at + RESEND_S < now < self._silent_at:
            self._answered_at = now
            return list(flying)
        if not flying:
            self._answered_at = now
        due = []
        while self._waiting and len(flying) < WINDOW:
            # A sign-in travels alone. Were it, or an event before it, lost and sent again, they would swap.
            if flying and (isinstance(self._waiting[0].event, Operator) or isinstance(flying[-1].event, Operator)):
                break
            flying.append(self._waiting.popleft())
            due.append(flying[-1])
        return due

    def _publish(self, sent: SentEvent) -> Any:
        return self._mqtt.publish(broker.topic(self._station, "events"), msgspec.json.encode(sent.event), qos=1)

    def _on_connect(self, code: Any, settings: broker.MqttSettings) -> None:
        if code.is_failure:
            log.warning(broker.refused(settings, code))
            return
        names = (Ack.topic, "status", *(kind.topic for kind in ESTIMATES))
        self._mqtt.subscribe([(broker.topic(self._station, name), int(name == Ack.topic)) for name in names])

    def _set_connected(self, connected: bool) -> None:
        with self._changed:
            self._connected = connected
            self._changed.notify_all()

    def _on_message(self, message: MQTTMessage) -> None:
        topic = message.topic.rpartition("/")[2]
        with contextlib.suppress(ValueError):  # another program's text, or a retained topic that was cleared
            if topic == Ack.topic:
                self._on_ack(msgspec.json.decode(message.payload, type=Ack))
                return
            fields = msgspec.json.decode(message.payload, type=dict[str, Any])
            with self._changed:
                self._latest[topic] = fields
                if topic == "status":
                    self._on_status(fields)

    def _on_status(self, status: Mapping[str, Any]) -> None:
        online = bool(status.get("online"))
        self._silent_at = time.monotonic() + SILENT_S * online
        if online and not (self._signed_in or self._sign_ins):
            self._operator = status.get("operator")

    def _on_ack(self, ack: Ack) -> None:
        with self._changed:
            sent = next((each for each in self._in_flight if (each.event.type, each.id) == (ack.type, ack.id)), None)
        if sent is None:
            return
        if ack.result == "refused":
            log.warning("station %s refused the %s event %s: %s", self._station, ack.type, ack.id, ack.reason)
        sent.set_result(ack)  # outside the lock, since it runs the caller's callbacks
        with self._changed:
            self._in_flight.remove(sent)
            self._sign_ins -= isinstance(sent.event, Operator)
            self._answered_at = time.monotonic()
            self._changed.notify_all()


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, of which task programs are full, as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"an event cannot hold a {type(value).__name__}")
    return value.tolist()
