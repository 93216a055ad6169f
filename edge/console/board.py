"""What a console knows of each station, and how far each figure can be believed just now."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from paho.mqtt.client import Client

from edge.broker import topic
from edge.messages import ESTIMATES, Confidence, Estimate, Trust, Workload
from edge.status import Status

MAX_STATIONS = 2000
HISTORY = 240  # points in each chart
REVIEWS = 12
_DECODERS = {kind.topic: msgspec.json.Decoder(kind) for kind in ESTIMATES}


class Reading(msgspec.Struct):
    """The latest message on one topic. Its figures may be shown only when the state is `valid`."""

    state: Literal["valid", "invalid", "stale", "offline", "none"]
    message: Any = None


class View(msgspec.Struct):
    name: str
    state: Literal["online", "stale", "offline"]
    time: float  # now, on the station's clock
    status: Status | None
    readings: dict[str, Reading]
    reviews: list[Confidence]
    trust_history: list[Trust] = []
    workload_history: list[tuple[float, float | None]] = []


class _Online(msgspec.Struct):
    online: bool


class _Station:
    def __init__(self) -> None:
        self.status: Status | None = None
        self.online = False
        self.latest: dict[str, Estimate] = {}
        self.trust: deque[Trust] = deque(maxlen=HISTORY)
        self.workload: deque[tuple[float, float | None]] = deque(maxlen=HISTORY)
        self.reviews: deque[Confidence] = deque(maxlen=REVIEWS)
        self._operator: str | None = None
        self._skews_s: deque[float] = deque(maxlen=5)

    def hear_status(self, payload: bytes | bytearray, retained: bool, now: float) -> None:
        online = msgspec.json.decode(payload, type=_Online).online
        if online:
            self.status = msgspec.json.decode(payload, type=Status)
            if not retained:  # a live one tells how the station's clock stands to ours
                self._skews_s.append(self.status.time - now)
        self.online = online

    def hear(self, message: Estimate) -> None:
        if message.valid == (getattr(message, "value", None) is None):
            return  # not one of ours
        if message.operator != self._operator and not isinstance(message, Confidence):  # which can come late
            self._operator = message.operator
            for kept in (self.latest, self.trust, self.workload, self.reviews):
                kept.clear()
        last = self.latest.get(message.topic)
        if message.operator != self._operator or (last and (last.run, last.seq) == (message.run, message.seq)):
            return
        self.latest[message.topic] = message
        if isinstance(message, Trust) and message.valid:
            self.trust.append(message)
        elif isinstance(message, Workload) and not (self.workload and 0 <= message.time - self.workload[-1][0] < 1):
            self.workload.append((message.time, message.value))
        elif isinstance(message, Confidence) and message.review:
            self.reviews.appendleft(message)

    def view(self, name: str, now: float, history: bool) -> View:
        now += max(self._skews_s, default=0.0)  # the least delayed
        view = View(name, "offline", now, self.status, {}, list(self.reviews))
        if self.online and self.status:
            view.state = "online" if now <= self.status.expires else "stale"
        for kind in ESTIMATES:
            view.readings[kind.topic] = self._reading(self.latest.get(kind.topic), view)
        if history:
            view.trust_history, view.workload_history = list(self.trust), list(self.workload)
        return view

    def _reading(self, message: Estimate | None, view: View) -> Reading:
        if view.state != "online":
            return Reading(view.state)
        if message is None:
            return Reading("none")
        expired = message.expires is not None and view.time > message.expires
        if expired or (self.status and message.run != self.status.run):
            return Reading("stale")
        return Reading("valid" if message.valid else "invalid", message)


class Board:
    """Filled by the MQTT client's thread, and read by a view's."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._stations: dict[str, _Station] = {}
        self._lock = threading.Lock()

    def follow(self, client: Client, station: str = "+") -> None:
        """Subscribe, now and after each reconnection."""
        topics = [(topic(station, name), 0) for name in (Status.topic, *_DECODERS)]
        client.on_message = lambda _, __, message: self.hear(message.topic, message.payload, message.retain)
        client.on_connect = lambda *_: client.subscribe(topics)  # type: ignore[assignment]
        client.subscribe(topics)

    def hear(self, full_topic: str, payload: bytes | bytearray, retained: bool = False) -> None:
        *_, name, last = full_topic.split("/")
        with self._lock:
            if not payload:  # someone cleared the retained topic of a station that is gone
                self._stations.pop(name, None)
            elif name in self._stations or len(self._stations) < MAX_STATIONS:
                station = self._stations.get(name) or self._stations.setdefault(name, _Station())
                try:
                    if last == Status.topic:
                        station.hear_status(payload, retained, self._clock())
                    elif last in _DECODERS:
                        station.hear(_DECODERS[last].decode(payload))
                except ValueError:
                    pass  # not one of ours

    def views(self, detailed: str | None = None) -> list[View]:
        """Every station by name, with history for the one named."""
        now = self._clock()
        with self._lock:
            return [station.view(name, now, name == detailed) for name, station in sorted(self._stations.items())]
