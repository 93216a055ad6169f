"""The station cache: the latest of what each station said, and a view of it at any moment."""

from __future__ import annotations

from collections import deque
from typing import Literal

import msgspec

from edge.console.received import SHOWN, Offline, Received
from edge.desk.messages import DeskPresence
from edge.messages import Activity, Confidence, Estimate, Workload
from edge.status import LIFETIME_S, Status
from edge.web.shown import ShownEstimate, is_periodic, missed_messages, shown_estimate
from firmware_bridge.events import Resend

MAX_STATIONS = 2000
CLOCK_SLACK_S = 3.0  # a smaller difference between a station's clock and ours may be only delay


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
    decision: ShownEstimate | None = None  # this operator's latest `confidence`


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

    def requests(self, status: Status) -> list[Resend]:
        """What to ask for after a live status: each value that the station has replaced unheard."""
        missed = (missed_messages(topic, self._latest.get((status.run, topic)), status) for topic in SHOWN)
        requests = [Resend(run=kept.run, topic=kept.topic, first=kept.last, last=kept.last) for kept in missed if kept]
        self._tries = {request: self._tries.get(request, 0) + 1 for request in requests}
        return [request for request, tries in self._tries.items() if tries.bit_count() == 1]  # try 1, 2, 4, 8, ...

    def view(self, now: float, connected_s: float | None) -> StationView:
        """`connected_s` is how long we have had the broker."""
        status = self.status
        overdue = now - (self.heard or 0) > LIFETIME_S
        if connected_s is None or (status and overdue and connected_s < LIFETIME_S):
            return StationView(self.name, "unknown", self.operator, self.heard)
        if status is None or overdue:
            return StationView(self.name, "silent" if status else "offline", self.operator, self.heard)
        station_now = now + max(self._skews_s, default=0.0)
        estimates = {topic: self._shown(topic, status, station_now) for topic in SHOWN}
        refusal = status.events.last_refusal if status.events.refused > self._refused_before else None
        desk = self.desk if self.desk and self.desk.open and station_now < self.desk.expires else None
        decision = self._shown(Confidence.topic, status, station_now)
        return StationView(self.name, "online", self.operator, self.heard, status, estimates, refusal, desk, decision)

    def _shown(self, topic: str, status: Status, station_now: float) -> ShownEstimate:
        latest = self._latest.get((status.run, topic))
        # The broker retains no workload, so after an outage only a live status can vouch for the one that we hold.
        if isinstance(latest, Workload) and not is_periodic(latest) and not self.in_step:
            return ShownEstimate("missed")
        return shown_estimate(topic, latest, status, station_now)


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
                if not received.retained:
                    station.estimated = now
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
