"""Telling a repeated event from a new one. Only MQTT repeats events: its senders resend, and its broker redelivers."""

from __future__ import annotations

import hashlib
import zlib
from collections import deque

import msgspec
from paho.mqtt.client import MQTTMessage

from edge.daemon.store import Delivered
from firmware_bridge.events import Event

RESEND_S = 600.0  # of time connected, for which an event is known after it was applied
LEAST_KEPT = 1024  # an event with a `time` cannot be a new one that looks the same, so it is known for longer
MOST_KEPT = 20_000
MARKS = 1024
REUSE_FROM = 3  # suspicious duplicates within RESEND_S
_LAST_PACKET_ID = 65_535


class SeenEvents:
    """The events with an id that were applied lately, whoever was signed in."""

    def __init__(self, stored: Delivered) -> None:
        self.applied = dict(stored.events)
        self.connected_s = stored.connected_s
        self._suspicious: deque[float] = deque(maxlen=REUSE_FROM)

    @property
    def problem(self) -> str | None:
        if len(self._suspicious) < REUSE_FROM or self.connected_s - self._suspicious[0] > RESEND_S:
            return None
        return (
            "events that were already acked keep coming again, and are dropped as duplicates; "
            "if they are new ones, the sender reuses ids: give each event its own `id` or `time`"
        )

    def knows(self, key: str, event: Event) -> bool:
        return key in self.applied and (event.time is not None or self.connected_s - self.applied[key] <= RESEND_S)

    def add(self, key: str) -> None:
        applied = self.applied
        applied.pop(key, None)
        applied[key] = round(self.connected_s, 1)
        while len(applied) > LEAST_KEPT:
            oldest = next(iter(applied))
            if len(applied) <= MOST_KEPT and self.connected_s - applied[oldest] <= RESEND_S:
                break
            del applied[oldest]

    def suspect(self) -> None:
        """Note a duplicate that has no reason to be one."""
        self._suspicious.append(self.connected_s)


def fingerprint(event: Event) -> str:
    return hashlib.blake2b(msgspec.json.encode(event, order="deterministic"), digest_size=8).hexdigest()


class SeenPackets:
    """The deliveries of events without an id, which only the packet can identify.

    A packet id is free again once it is confirmed. Some brokers count up all the same, and then it tells any delivery
    from the next. With the others, a repeat is a packet flagged as one, whose confirmation may have been lost.
    """

    def __init__(self, stored: Delivered) -> None:
        self.marks = deque(stored.marks, MARKS)
        self.unconfirmed = stored.unconfirmed
        self.ids_count_up = stored.ids_count_up
        self._expected: list[int] = []  # the payloads that the broker may repeat on this connection
        self._last_id: int | None = None

    def on_connect(self, resumed: bool) -> None:
        if not resumed:
            self.marks.clear()
            self.unconfirmed = 0
        self._expected = [mark >> 16 for mark in self.marks][len(self.marks) - self.unconfirmed :]
        self._last_id = None

    def note(self, message: MQTTMessage) -> None:
        """Learn the broker's habit from any packet that it sends for the first time."""
        if message.qos and not message.dup:
            if self._last_id is not None and message.mid <= self._last_id < _LAST_PACKET_ID:
                self.ids_count_up = False
            self._last_id = message.mid

    def knows(self, message: MQTTMessage, queued: bool) -> bool:
        mark = _mark(message)
        if self.ids_count_up:  # after a crash of its own, a broker repeats what it last saved, and without the flag
            return (message.dup or queued) and mark in self.marks
        if message.dup and mark >> 16 in self._expected:
            self._expected.remove(mark >> 16)
            return True
        return False

    def add(self, message: MQTTMessage) -> None:
        self.marks.append(_mark(message))
        self.unconfirmed = min(self.unconfirmed + 1, MARKS)


def _mark(message: MQTTMessage) -> int:
    return zlib.crc32(message.payload) << 16 | message.mid
