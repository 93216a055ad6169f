"""The station cache: the latest of what each station said, and whether each value may be shown now."""

from __future__ import annotations

from collections import deque
from typing import Any, Literal, NamedTuple

import msgspec

from edge.broker import topic as full_topic
from edge.desk.messages import DeskPresence
from edge.messages import ESTIMATES, Ack, Activity, Confidence, Estimate, Workload
from edge.status import LIFETIME_S, Kept, Status
from firmware_bridge.events import Resend

MAX_STATIONS = 2000
CLOCK_SLACK_S = 3.0  # a smaller difference between a station's clock and ours may be only delay
RESENT = "resent"
SHOWN = tuple(kind.topic for kind in ESTIMATES if kind is not Confidence)  # the topics that hold until replaced
_KINDS: tuple[Any, ...] = (*ESTIMATES, Activity, Status, Ack, DeskPresence)
_DECODERS = {kind.topic: msgspec.json.Decoder(kind) for kind in _KINDS}


class Offline(msgspec.Struct):
    """The `status` of a station that has ended or been cut off."""

    online: Literal[False]


class _Resent(msgspec.Struct):
    topic: str


class Received(NamedTuple):
    """One decoded MQTT message. A `message` of None is a cleared retained topic."""

    station: str
    topic: str  # of a resent message, the original one
    message: Any
    payload: bytes
    retained: bool


def subscriptions(station: str, *, stored: bool) -> dict[str, int]:
    """The topics to follow, with their QoS. For a history, the broker is to hold what must not be missed."""
    names = [*_DECODERS, RESENT] if stored else [Status.topic, DeskPresence.topic, Confidence.topic, *SHOWN, RESENT]
    passing = (Status.topic, Workload.topic, Ack.topic, DeskPresence.topic, RESENT)
    return {full_topic(station, name): int(stored and name not in passing) for name in names}


def decode(name: str, payload: bytes | bytearray, retained: bool = False) -> Received | None:
    """None for a message that is not one of a station's."""
    _, _, station, topic = name.split("/", 3)
    payload = bytes(payload)
    if not payload:
        return Received(station, topic, None, payload, retained)
    try:
        if topic == RESENT:
            topic = msgspec.json.decode(payload, type=_Resent).topic
        try:
            message = _DECODERS[topic].decode(payload)
        except msgspec.ValidationError:
            if topic != Status.topic:
                raise
            message = msgspec.json.decode(payload, type=Offline)
    except (KeyError, ValueError, RecursionError):
        return None
    if isinstance(message, Estimate) and message.valid == (getattr(message, "value", None) is None):
        return None
    if isinstance(message, Estimate | Activity | Status) and not _storable(message):
        return None
    return Received(station, topic, message, payload, retained)


def _storable(message: Estimate | Activity | Status) -> bool:
    counts = (
        [n for kept in message.kept for n in (kept.first, kept.last)] if isinstance(message, Status) else [message.seq]
    )
    return 0 <= message.time < 1e11 and all(0 <= count < 2**53 for count in counts)


class ShownEstimate(msgspec.Struct):
    """The latest message on one topic. Its figures may be shown only when the state is `valid`."""

    state: Literal["valid", "invalid", "stale", "missed", "none"]
    message: Any = None

    def get(self, field: str) -> Any:
        """A field of the message, or None unless it may be shown."""
        return getattr(self.message, field, None) if self.state == "valid" else None


class StationView(msgspec.Struct):
    """A station as it may be shown at one moment. Only an online one has a status and estimates."""

    name: str
    state: Literal["online", "silent", "offline", "unknown"]  # unknown: we have lost the broker ourselves
    operator: str | None  # where it is not online, the last one known
    heard: float | None  # when it was last online, on our clock
    status: Status | None = None
    estimates: dict[str, ShownEstimate] = {}
    refusal: str | None = None  # the last refused event's reason, if it came during this sign-in
    desk: DeskPresence | None = None  # only while the operator's page is open
    decision: Estimate | None = None  # this operator's latest `confidence`


class CachedStation:
    """The latest messages of one station."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.status: Status | None = None  # None while it is offline
        self.operator: str | None = None
        self.heard: float | None = None
        self.estimated = 0.0  # when its last estimate came
        self.desk: DeskPresence | None = None
        self.skew_s = 0.0  # its clock less ours
        self.in_step = False  # a live status has come since we last connected
        self._skews_s: deque[float] = deque(maxlen=5)
        self._latest: dict[tuple[str, str], Estimate] = {}  # by run and topic
        self._tries: dict[Resend, int] = {}
        self._refused_before = 0

    def hear_status(self, status: Status, retained: bool, now: float) -> None:
        if not retained:
            self._skews_s.append(status.time - now)
            least_delayed = max(self._skews_s)
            if abs(least_delayed - self.skew_s) > CLOCK_SLACK_S:
                self.skew_s = round(least_delayed, 1) if abs(least_delayed) > CLOCK_SLACK_S else 0.0
            self.in_step = True
        if self.status is None or status.run != self.status.run:
            self._refused_before = 0
        elif status.operator != self.operator:
            self._refused_before = status.events.refused
        self._latest = {key: message for key, message in self._latest.items() if key[0] == status.run}
        self.status, self.operator = status, status.operator
        self.heard = min(status.time - self.skew_s, now) if retained else now

    def hear_estimate(self, message: Estimate) -> None:
        last = self._latest.get((message.run, message.topic))
        if last is None or message.seq > last.seq:
            self._latest[message.run, message.topic] = message

    def requests(self) -> list[Resend]:
        """What to ask for after a live status: each value that the station has replaced unheard."""
        behind = [each for each in self.status.kept if self._behind(each)] if self.status else []
        requests = [Resend(run=each.run, topic=each.topic, first=each.last, last=each.last) for each in behind]
        self._tries = {request: self._tries.get(request, 0) + 1 for request in requests}
        return [request for request, tries in self._tries.items() if tries.bit_count() == 1]  # ever more seldom

    def view(self, now: float, connected_s: float | None) -> StationView:
        """`connected_s` is how long we have had the broker."""
        status = self.status
        overdue = now - (self.heard or 0) > LIFETIME_S
        if connected_s is None or (status and overdue and connected_s < LIFETIME_S):
            return StationView(self.name, "unknown", self.operator, self.heard)
        if status is None or overdue:
            return StationView(self.name, "silent" if status else "offline", self.operator, self.heard)
        missed = {kept.topic for kept in status.kept if self._behind(kept)}
        station_now = now + max(self._skews_s, default=0.0)
        estimates = {topic: self._shown(status, topic, topic in missed, station_now) for topic in SHOWN}
        refusal = status.events.last_refusal if status.events.refused > self._refused_before else None
        desk = self.desk if self.desk and self.desk.open and station_now < self.desk.expires else None
        decision = self._latest.get((status.run, Confidence.topic))
        decision = decision if decision and decision.operator == status.operator else None
        return StationView(self.name, "online", self.operator, self.heard, status, estimates, refusal, desk, decision)

    def _behind(self, kept: Kept) -> bool:
        if self.status is None or kept.run != self.status.run or kept.topic not in SHOWN:
            return False
        last = self._latest.get((kept.run, kept.topic))
        return last is None or (last.seq < kept.last and not is_periodic(last))

    def _shown(self, status: Status, topic: str, missed: bool, station_now: float) -> ShownEstimate:
        message = self._latest.get((status.run, topic))
        # The broker retains no workload, so after an outage only a live status can vouch for the one that we hold.
        if missed or (isinstance(message, Workload) and not is_periodic(message) and not self.in_step):
            return ShownEstimate("missed")
        if message is None or message.operator != status.operator:
            return ShownEstimate("none")
        if message.expires is not None and station_now > message.expires:
            return ShownEstimate("stale")
        return ShownEstimate("valid" if message.valid else "invalid", message)


def is_periodic(message: Estimate) -> bool:
    """Whether it is one of the workload messages that come each hop, and expire within seconds."""
    return isinstance(message, Workload) and message.expires is not None and message.expires - message.time < LIFETIME_S


class StationCache:
    """Every station that has been heard. It reads no clock."""

    def __init__(self) -> None:
        self.stations: dict[str, CachedStation] = {}
        self._connected_at: float | None = None

    def hear(self, received: Received, now: float) -> CachedStation | None:
        """Take a message, and return its station. A cleared `status` retires the station."""
        name, message = received.station, received.message
        if message is None and received.topic == Status.topic:
            self.stations.pop(name, None)
        elif name not in self.stations and isinstance(message, Status | Offline | Estimate | Activity):
            self.add(name)
        if station := self.stations.get(name):
            if isinstance(message, Status):
                station.hear_status(message, received.retained, now)
            elif isinstance(message, Offline):
                station.status = None
            elif isinstance(message, Estimate):
                station.hear_estimate(message)
                station.estimated = station.estimated if received.retained else now
            elif isinstance(message, DeskPresence):
                station.desk = message
        return station

    def add(self, name: str, operator: str | None = None, heard: float | None = None) -> None:
        if len(self.stations) < MAX_STATIONS:
            self.stations[name] = station = CachedStation(name)
            station.operator, station.heard = operator, heard

    def connected(self, now: float) -> None:
        self._connected_at = now
        for station in self.stations.values():
            station.in_step = False

    def views(self, now: float, connected: bool = True) -> list[StationView]:
        connected_s = now - self._connected_at if connected and self._connected_at is not None else None
        return [station.view(now, connected_s) for station in self.stations.values()]
