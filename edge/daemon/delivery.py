"""The delivery of events over MQTT, each exactly once.

An event waits its turn, is applied unless it is a repeat, and is stored. Only then does the broker get its PUBACK, and
the sender its ack. What tells a repeat is stored in the same write as the event's effect.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from paho.mqtt.client import MQTTMessage

from edge.daemon.mqtt import Connection
from edge.daemon.outbox import Outbox
from edge.daemon.repeats import SeenEvents, SeenPackets, fingerprint
from edge.daemon.state_writer import StateWriter
from edge.daemon.store import Delivered
from edge.messages import Ack
from firmware_bridge.clock import from_unix
from firmware_bridge.events import MAX_EVENT_BYTES, Arrival, Event, EventError, Operator, Resend, decode_event

MAX_BYTES = 1_000_000  # waiting to be applied: some 2,000 ordinary events
OVERHEAD_BYTES = 400
MAX_HELD = 5000  # acks that wait for the disk
BUDGET_S = 0.01  # under a flood, the signals get their turn after this long
BACKLOG_S = 10.0  # the longest pause within a backlog, should our own status never come back
MOSQUITTO_QUEUE = range(1000, 1021)  # what its default queue holds, with or without the messages in flight

RETAINED = "this is the broker's retained copy; send events without retain"
REFUSED_BEFORE = "the broker has repeated an event that was refused"
FLOOD = "events come faster than they can be applied"
OVERFLOW = (
    "the broker's queue for this station was full, so later events were lost and nobody is signed in; "
    "raise its max_queued_messages"
)


@dataclass(eq=False)
class _Packet:
    connection: int
    message: MQTTMessage
    content: Arrival | EventError | None = None  # None for what needs only its PUBACK
    queued: bool = False  # it waited at the broker while the daemon was away
    ack: Ack | None = None
    key: str | None = None  # the fingerprint of an applied event
    mark: int | None = None  # by which a repeat is known where no fingerprint does
    ends_backlog: bool = False
    change: int = 0  # of the station's state, which must be stored before it is answered

    @property
    def size(self) -> int:
        return min(len(self.message.payload), MAX_EVENT_BYTES) + OVERHEAD_BYTES


class Delivery:
    """The events of one station, from their arrival to their acks."""

    def __init__(
        self,
        connection: Connection,
        outbox: Outbox,
        writer: StateWriter,
        stored: Delivered,
        apply: Callable[[Arrival | EventError], Ack],
        count: Callable[[Ack], Ack],
    ) -> None:
        """`apply` gives each new event its effect. `count` hears of those that get no turn."""
        self._connection, self._outbox, self._writer = connection, outbox, writer
        self._apply, self._count = apply, count
        self._events, self._packets = SeenEvents(stored), SeenPackets(stored)
        self._waiting: deque[_Packet] = deque()
        self._unstored: deque[_Packet] = deque()  # applied, and with no PUBACK yet
        self._held: deque[tuple[_Packet, Ack]] = deque(maxlen=MAX_HELD)  # applied, and with no ack yet
        self._confirming: deque[tuple[int, int]] = deque()  # the messages published before a PUBACK, and its mark
        self._bytes = self._backlog = 0
        self._backlog_until = 0.0
        self._overflowed = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting) and self._outbox.has_room

    def problems(self) -> list[str]:
        return [problem for problem in (self._events.problem, self._overflowed and OVERFLOW) if problem]

    def stored(self) -> Delivered:
        events, packets = self._events, self._packets
        return Delivered(
            events=dict(events.acked),
            marks=list(packets.marks),
            unconfirmed=list(packets.unconfirmed),
            ids_count_up=packets.ids_count_up,
        )

    def on_connect(self, resumed: bool, now: float) -> None:
        """`resumed`: the broker kept our session, so what comes first has waited there."""
        self._packets.on_connect(resumed)
        self._events.on_ack(list(self._events.acked))
        self._confirming.clear()
        self._backlog, self._backlog_until = 0, now + BACKLOG_S if resumed else 0.0

    def on_status(self, message: MQTTMessage, ends_backlog: bool) -> None:
        """A `status` takes its turn too, since PUBACKs go in the order of arrival."""
        packet = self._packet(message)
        if ends_backlog and self._backlog_until:
            self._backlog_until, packet.ends_backlog = 0.0, True
            if self._backlog in MOSQUITTO_QUEUE:  # a sign-in may be among the lost
                self._overflowed, packet.content = True, EventError(OVERFLOW, "operator")
        self._backlog += not message.retain
        self._wait(packet)

    def on_event(self, message: MQTTMessage, now: float) -> None:
        packet = self._packet(message)
        queued = packet.queued = now < self._backlog_until
        if queued:
            self._backlog, self._backlog_until = self._backlog + 1, now + BACKLOG_S
        kind: str | None
        try:
            event = decode_event(message.payload)
            packet.content = Arrival(event, now if event.time is None else from_unix(event.time), now, queued)
            kind, id = event.type, event.id
        except EventError as error:
            packet.content, kind, id = error, error.type, error.id
        if message.retain:
            packet.content, packet.ack = None, Ack(type=kind, id=id, result="refused", reason=RETAINED)
            self._count(packet.ack)
        elif self._bytes > MAX_BYTES * (2 if kind == "operator" else 1):
            self._count(Ack(type=kind, id=id, result="refused", reason=FLOOD))
            packet.content, message.payload = None, b""
            if not message.qos:
                return
        self._wait(packet)

    def serve(self, now: float) -> None:
        """Apply the events whose turn has come, and answer those whose effect is stored."""
        deadline = time.monotonic() + BUDGET_S
        while self.busy and time.monotonic() < deadline:
            if self._writer.urgent:
                self._writer.step(now)
            packet = self._waiting.popleft()
            self._bytes -= packet.size
            if packet.content is not None:
                packet.ack = self._take(packet, packet.content)
            if packet.mark is not None and packet.connection != self._connection.connections:
                self._packets.expect(packet.mark)
            packet.change = self._writer.changes
            self._unstored.append(packet)
            if packet.ack:
                self._held.append((packet, packet.ack))
            if packet.ends_backlog:
                self._packets.on_backlog_end()
        self._writer.step(now)
        self._answer()

    def revoke(self, operators: set[str], reason: str) -> None:
        """Refuse these people's unstored events after all."""
        for packet, ack in self._held:
            if ack.result == "applied" and ack.operator in operators and packet.change > self._writer.stored:
                ack.result, ack.reason, ack.operator = "refused", reason, None
                self._events.acked.pop(packet.key or "", None)

    def close(self, now: float) -> None:
        """Answer what is stored. The broker still holds what had no turn, if it was sent at QoS 1."""
        self._waiting.clear()
        self.serve(now)

    def _packet(self, message: MQTTMessage) -> _Packet:
        self._packets.note(message)
        return _Packet(self._connection.connections, message)

    def _wait(self, packet: _Packet) -> None:
        self._waiting.append(packet)
        self._bytes += packet.size

    def _take(self, packet: _Packet, content: Arrival | EventError) -> Ack:
        event, message = content if isinstance(content, EventError) else content.event, packet.message
        if isinstance(event, Resend):
            return self._apply(content)
        # Someone may have signed in since, for whom it must not count.
        packet.mark = self._packets.earlier(message, packet.queued, refused=True)
        if packet.mark is not None:
            return self._count(Ack(type=event.type, id=event.id, result="refused", reason=REFUSED_BEFORE))
        key = None if isinstance(event, EventError) or event.id is None else fingerprint(event)
        if not isinstance(event, EventError) and self._is_duplicate(packet, event, key):
            return self._count(Ack(type=event.type, id=event.id, result="duplicate"))
        ack = self._apply(content)
        refused = ack.result == "refused"
        self._overflowed &= refused or not isinstance(event, Operator)
        if key and not refused:
            packet.key = key
            self._events.add(key)
        elif message.qos:
            packet.mark = self._packets.add(message, refused=refused)
        return ack

    def _is_duplicate(self, packet: _Packet, event: Event, key: str | None) -> bool:
        if key is None:
            packet.mark = self._packets.earlier(packet.message, packet.queued, refused=False)
            return packet.mark is not None
        if not self._events.knows(key, event):
            return False
        if event.time is None and not (packet.message.dup or packet.queued):
            self._events.suspect(key)
        return True

    def _answer(self) -> None:
        writer, connection = self._writer, self._connection
        # With a full disk the broker is told all the same, or it would stop sending and the estimates would end.
        while self._unstored and (self._unstored[0].change <= writer.stored or writer.failing):
            packet = self._unstored.popleft()
            if packet.message.qos:
                connection.confirm(packet.connection, packet.message.mid)
            if packet.mark is not None and packet.connection == connection.connections:
                self._confirming.append((connection.published, packet.mark))
        while self._held and self._held[0][0].change <= writer.stored:
            packet, ack = self._held.popleft()
            self._outbox.put_ack(ack)
            self._events.on_ack([packet.key] if connection.connected else [])
        if writer.failing:  # a refusal promises nothing and an erasure is done, so neither need wait
            for held in [each for each in self._held if each[1].result == "refused" or each[1].type == "forget"]:
                self._held.remove(held)
                self._outbox.put_ack(held[1])
        # Once the broker confirms a message that followed a PUBACK, it has had the PUBACK.
        while self._confirming and connection.published - len(connection.unconfirmed) > self._confirming[0][0]:
            self._packets.confirm(self._confirming.popleft()[1])
            if not self._packets.ids_count_up:
                writer.mark_dirty()
