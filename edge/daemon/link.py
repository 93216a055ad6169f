"""A station's link to the broker: events in, messages out, and whether its own status comes back."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Protocol

import msgspec
from paho.mqtt.client import MQTTMessage

from edge import broker
from edge.daemon.delivery import Delivery
from edge.daemon.mqtt import Connection
from edge.daemon.name_check import NameCheck, is_live, read_status
from edge.daemon.outbox import Outbox
from edge.daemon.reporter import Reporter
from edge.daemon.state_writer import StateWriter
from edge.daemon.store import StationState
from edge.engine import Engine
from edge.messages import Ack
from edge.settings import Settings
from edge.status import Status
from firmware_bridge.events import Arrival, EventError

ECHO_S = 8.0  # a broker that passes nothing back for this long does not let us in
REPEATS_S = 30.0  # after connecting, by when all that the last run left unanswered has come again


class LinkOwner(Protocol):
    """The station, as its link sees it."""

    def take(self, content: Arrival | EventError) -> Ack:
        """Give an event its effect."""

    def review(self, now: float) -> None:
        """Report the status now."""


class BrokerLink:
    """The connection with all that uses it directly. It is the connection's listener."""

    def __init__(
        self,
        owner: LinkOwner,
        settings: Settings,
        engine: Engine,
        writer: StateWriter,
        saved: StationState,
        connect: Callable[[BrokerLink], Connection],
    ) -> None:
        self._owner, self._settings, self._engine = owner, settings, engine
        self._started = time.monotonic()
        self._connected_at = 0.0
        self._unheard_since: float | None = None
        self.name_check = NameCheck(engine.run, time.time())
        self.connection = connect(self)
        self.outbox = Outbox(self.connection, saved.undelivered)
        self.reporter = Reporter(self.connection)
        self.delivery = Delivery(self.connection, self.outbox, writer, saved.delivered, owner.take, self.reporter.count)

    def uptime_s(self, now: float) -> float:
        return round(now - self._started, 3)

    def has_caught_up(self, now: float) -> bool:
        """Whether all that the last run left unanswered has had time to come again."""
        return self.connection.connected and now > self._connected_at + REPEATS_S

    def problems(self, now: float) -> list[str | None]:
        unheard = self.connection.connected and self._unheard_since is not None and now - self._unheard_since > ECHO_S
        shut_out = broker.not_allowed(self._settings.mqtt, self._settings.station) if unheard else None
        return [self.connection.refusal or shut_out, self.name_check.problem(now), *self.delivery.problems()]

    def close(self, now: float) -> None:
        self.delivery.close(now)
        self.connection.close(announce=not self.name_check.must_yield)

    def may_join(self) -> bool:
        introduction = msgspec.json.encode(Status.of(self._engine, self.uptime_s(time.monotonic()), {}))
        self.name_check.must_yield = is_live(self._settings.mqtt, self._settings.station, introduction)
        return not self.name_check.must_yield

    def on_connect(self, resumed: bool) -> None:
        now = self._connected_at = self._unheard_since = time.monotonic()
        self.delivery.on_connect(resumed, now)
        self.outbox.requeue()
        self.reporter.repeat()
        self._owner.review(now)

    def on_message(self, name: str, message: MQTTMessage) -> None:
        now = time.monotonic()
        if name != Status.topic:
            self._unheard_since = self._unheard_since and now  # our status may be behind many events
            self.delivery.on_event(message, now)
            return
        heard = read_status(message.payload)
        self.name_check.hear(heard, now)
        # A status that we sent on this connection comes behind all the events that waited for it.
        echo = heard.run == self._engine.run and heard.uptime_s >= self.uptime_s(self._connected_at)
        self.delivery.on_status(message, ends_backlog=echo)
        if echo:
            self._unheard_since = None
        elif heard.run != self._engine.run:  # a late will, or another daemon: put the truth back
            self.reporter.repeat()
