"""Telling a repeated event from a new one. Only MQTT repeats events: its senders resend, and its broker redelivers."""

from __future__ import annotations

import contextlib
import hashlib
import time
import zlib
from collections import deque
from collections.abc import Iterable

import msgspec
from paho.mqtt.client import MQTTMessage

from edge.daemon.store import Delivered
from firmware_bridge.events import Event

RESEND_S = 602.0  # for which an event is known after its ack
LEAST_KEPT = 1024  # an event with a `time` cannot be a new one that looks the same, so it is known for longer
MOST_KEPT = 20_000
MARKS = 1024
REUSE_FROM = 3  # suspicious duplicates within RESEND_S
_PACKET_IDS = 1 << 16


class SeenEvents:
    """The events with an id that were applied lately, whoever was signed in. Times are Unix seconds."""

    def __init__(self, stored: Delivered) -> None:
        self.acked = dict(stored.events)  # None until the ack can be sent
        self._suspicious: deque[float] = deque(maxlen=REUSE_FROM)

    @property
    def problem(self) -> str | None:
        if len(self._suspicious) < REUSE_FROM or not _is_recent(self._suspicious[0]):
            return None
        return (
            "events that were already acked keep coming again, and are dropped as duplicates; "
            "if they are new ones, the sender reuses ids: give each event its own `id` or `time`"
        )

    def knows(self, key: str, event: Event) -> bool:
        return key in self.acked and (event.time is not None or _is_recent(self.acked[key]))

    def add(self, key: str) -> None:
        acked = self.acked
        acked.pop(key, None)
        acked[key] = None
        while len(acked) > LEAST_KEPT:
            oldest = next(iter(acked))
            if len(acked) <= MOST_KEPT and _is_recent(acked[oldest]):
                break
            del acked[oldest]

    def on_ack(self, keys: Iterable[str | None]) -> None:
        """Start the ten minutes of those that have had no ack before."""
        for key in keys:
            if key and self.acked.get(key, 0) is None:
                self.acked[key] = round(time.time())

    def suspect(self, key: str) -> None:
        """Note a duplicate that the broker did not repeat. If the first had its ack, there was no reason for it."""
        if self.acked[key] is not None:
            self._suspicious.append(time.time())


def _is_recent(unix_time: float | None) -> bool:
    return unix_time is None or abs(time.time() - unix_time) <= RESEND_S


def fingerprint(event: Event) -> str:
    return hashlib.blake2b(msgspec.json.encode(event, order="deterministic"), digest_size=8).hexdigest()


class SeenPackets:
    """The deliveries that only their packet identifies: of events without an id, and of those that were refused.

    A packet id is free again once it is confirmed. Some brokers count up all the same, and then it tells any delivery
    from the next. With the others, a repeat is a packet flagged as one, whose confirmation may have been lost.
    """

    def __init__(self, stored: Delivered) -> None:
        self.marks = deque(stored.marks, MARKS)
        self.unconfirmed = deque(stored.unconfirmed, MARKS)  # the marks whose PUBACK the broker may not have had
        self.ids_count_up = stored.ids_count_up
        self._expected: list[int] = []  # those of them that it has not yet repeated on this connection
        self._last_id: int | None = None

    def on_connect(self, resumed: bool) -> None:
        if not resumed:
            self.marks.clear()
            self.unconfirmed.clear()
        self._expected, self._last_id = list(self.unconfirmed), None

    def note(self, message: MQTTMessage) -> None:
        """Learn the broker's habit: one that counts up neither goes back, nor starts again within a session."""
        if message.mid == 1 and self._last_id is None and self.marks:
            self.ids_count_up = False
        while self.marks and 30_000 < (message.mid - self.marks[0]) % _PACKET_IDS < 40_000:
            self.marks.popleft()  # before the count comes round to it again
        if message.qos and not message.dup:
            if self._last_id is not None and message.mid <= self._last_id < _PACKET_IDS - 1:
                self.ids_count_up = False
            self._last_id = message.mid

    def earlier(self, message: MQTTMessage, queued: bool, *, refused: bool) -> int | None:
        """The mark of this packet's earlier delivery, if that was applied or, with `refused`, refused."""
        mark = _mark(message, refused)
        if self.ids_count_up:  # after a crash of its own, a broker repeats what it last saved, and without the flag
            return mark if message.qos and (message.dup or queued) and mark in self.marks else None
        for expected in self._expected if message.dup else ():
            if expected >> 16 == mark >> 16:
                self._expected.remove(expected)
                return expected
        return None

    def add(self, message: MQTTMessage, *, refused: bool) -> int:
        self.marks.append(mark := _mark(message, refused))
        self.unconfirmed.append(mark)
        return mark

    def expect(self, mark: int) -> None:
        """Note a packet of an earlier connection that has had its turn only now, and so will come again."""
        self._expected.append(mark)

    def confirm(self, mark: int) -> None:
        with contextlib.suppress(ValueError):
            self.unconfirmed.remove(mark)

    def on_backlog_end(self) -> None:
        """What the broker has not repeated by now, it knows to be delivered."""
        while self._expected:
            self.confirm(self._expected.pop())


def _mark(message: MQTTMessage, refused: bool) -> int:
    return zlib.crc32(message.payload, refused) << 16 | message.mid
