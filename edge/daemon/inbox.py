"""Events from MQTT, from their arrival until the broker may forget them."""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from paho.mqtt.client import MQTTMessage

from edge.messages import Ack
from firmware_bridge.clock import from_unix
from firmware_bridge.events import MAX_EVENT_BYTES, Arrival, EventError, decode_event

MAX_BYTES = 1_000_000  # waiting to be applied: some 4,000 ordinary events
_OVERHEAD_BYTES = 200
REMEMBERED_DELIVERIES = 1024  # above the 1,000 that Mosquitto queues


class Receipt(NamedTuple):
    """What the broker is owed for a message at QoS 1."""

    connection: int
    packet_id: int


class Delivery(NamedTuple):
    content: Arrival | Ack  # an Ack where the answer is known without the engine
    receipt: Receipt | None
    mark: int  # tells a redelivery of this message
    size: int


class Inbox:
    def __init__(self, marks: Iterable[int] = ()) -> None:
        """`marks` are those of the last deliveries whose effect an earlier run stored."""
        self._waiting: deque[Delivery] = deque()
        self._bytes = 0
        self.marks = deque(marks, REMEMBERED_DELIVERIES)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, message: MQTTMessage, receipt: Receipt | None, now: float, queued: bool) -> bool:
        """False if there is no room for it."""
        size = min(len(message.payload), MAX_EVENT_BYTES) + _OVERHEAD_BYTES
        if self._bytes + size > MAX_BYTES:
            return False
        # The broker repeats what we had not confirmed when a connection or a run ended, and after a crash of its
        # own what it last saved. The engine knows a repeat only by its id and within one sign-in; the packet id and
        # the payload tell all the others.
        mark = zlib.crc32(message.payload) << 16 | message.mid
        again = receipt is not None and (message.dup or queued)
        repeated = again and (mark in self.marks or any(mark == other.mark for other in self._waiting))
        self._waiting.append(Delivery(_read(message, now, queued, repeated), receipt, mark, size))
        self._bytes += size
        return True

    def clear(self) -> None:
        """The broker still holds those sent at QoS 1."""
        self._waiting.clear()
        self._bytes = 0

    def take(self) -> Delivery:
        delivery = self._waiting.popleft()
        self._bytes -= delivery.size
        return delivery


def refusal(error: EventError) -> Ack:
    return Ack(type=error.type, id=error.id, result="refused", reason=str(error))


def _read(message: MQTTMessage, now: float, queued: bool, repeated: bool) -> Arrival | Ack:
    try:
        event = decode_event(message.payload)
    except EventError as error:
        return refusal(error)
    if repeated:
        return Ack(type=event.type, id=event.id, result="duplicate")
    if message.retain:
        return refusal(
            EventError("this is the broker's retained copy; send events without retain", event.type, event.id)
        )
    return Arrival(event, now if event.time is None else from_unix(event.time), now, queued)
