"""What waits for the broker, within bounds: the latest of each state, and a queue of what must not be lost."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

import msgspec

from edge.daemon.link import Link
from edge.messages import Ack, Confidence, Estimate, as_fields
from firmware_bridge.clock import unix_shift

WINDOW = 200  # messages sent and not yet confirmed by the broker
MAX_WAITING = 1000  # of `confidence` messages, and of acks


class Outbox:
    def __init__(self, link: Link, decisions: Iterable[str] = ()) -> None:
        """`decisions` are the `confidence` payloads that an earlier run could not deliver."""
        self._link = link
        self._queues: dict[str, deque[bytes]] = {
            Confidence.topic: deque(map(str.encode, decisions), MAX_WAITING),
            Ack.topic: deque(maxlen=MAX_WAITING),
        }
        self._retained: dict[str, Estimate] = {}
        self._behind: set[str] = set()  # retained topics whose latest the broker lacks
        self.dropped = 0

    @property
    def has_room(self) -> bool:
        return self._link.connected and len(self._link.unconfirmed) < WINDOW

    def put(self, message: Estimate | Ack, now: float) -> None:
        if isinstance(message, Ack | Confidence):
            queue = self._queues[message.topic]
            self.dropped += len(queue) == MAX_WAITING
            queue.append(_encode(message))
        elif message.retained:
            self.dropped += message.topic in self._behind
            self._retained[message.topic] = message
            self._behind.add(message.topic)
        elif self._is_fresh(message, now):
            self._link.publish(message.topic, _encode(message))
        else:
            self.dropped += 1
        self.send()

    def send(self) -> None:
        if self._behind and self.has_room:
            for name, message in self._retained.items():
                if name in self._behind:
                    self._link.publish(name, _encode(message), retain=True)
            self._behind.clear()
        for name, queue in self._queues.items():
            while queue and self.has_room:
                payload = queue.popleft()
                self._link.publish(name, payload, token=(name, payload))

    def resend(self) -> None:
        """Queue again what a lost connection left unconfirmed, and all that the broker should retain."""
        for name, payload in reversed(self._unconfirmed()):
            self._queues[name].appendleft(payload)
        self._link.unconfirmed.clear()
        self._behind = set(self._retained)

    def undelivered_decisions(self) -> list[str]:
        sent = [payload for name, payload in self._unconfirmed() if name == Confidence.topic]
        return [payload.decode() for payload in (*sent, *self._queues[Confidence.topic])]

    def _unconfirmed(self) -> list[tuple[str, bytes]]:
        return [token for token in self._link.unconfirmed.values() if token]

    def _is_fresh(self, message: Estimate, now: float) -> bool:
        """Periodic estimates go now or never. They pass a full window, so that events cannot crowd them out."""
        link = self._link
        expired = message.expires is not None and message.expires < now
        return link.connected and not link.stalled(now) and len(link.unconfirmed) < 2 * WINDOW and not expired


def _encode(message: Estimate | Ack) -> bytes:
    return msgspec.json.encode(as_fields(message, unix_shift()) if isinstance(message, Estimate) else message)
