"""What waits for the broker, within bounds: the latest of each state, and a queue of what must not be lost."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

import msgspec

from edge.daemon.kept import operator_of
from edge.daemon.mqtt import Connection
from edge.messages import Ack, Activity, Confidence, Estimate

RESENT = "resent"
WINDOW = 90  # messages sent and not yet confirmed; some brokers allow no more than 100
SPARE = 9  # of those, for periodic estimates
PERIODIC_S = 5.0  # an estimate that expires this soon is one of a stream
MAX_WAITING = 1000  # of each queued topic
MAX_RESENT = 5000


class Outbox:
    """The station's messages, from the engine to the broker."""

    def __init__(self, connection: Connection, decisions: Iterable[str] = ()) -> None:
        """`decisions` are the `confidence` payloads that an earlier run could not deliver."""
        self._connection = connection
        # In the order of sending: the ack of a `resend` follows what it asked for.
        self._queues: dict[str, deque[bytes]] = {
            Confidence.topic: deque(map(str.encode, decisions), MAX_WAITING),
            Activity.topic: deque(maxlen=MAX_WAITING),
            RESENT: deque(maxlen=MAX_RESENT),
            Ack.topic: deque(maxlen=MAX_WAITING),
        }
        self._retained: dict[str, bytes] = {}
        self._behind: set[str] = set()  # retained topics whose latest the broker lacks
        self.dropped = 0

    @property
    def has_room(self) -> bool:
        return self._connection.connected and len(self._connection.unconfirmed) < WINDOW - SPARE

    def put(self, message: Estimate | Activity, payload: bytes, now: float) -> None:
        if isinstance(message, Activity | Confidence):
            self._queue(message.topic, payload)
        elif message.retained:
            self.dropped += message.topic in self._behind
            self._retained[message.topic] = payload
            self._behind.add(message.topic)
        elif not self._is_fresh(message, now):
            self.dropped += 1
        elif message.expires is not None and message.expires < now + PERIODIC_S:
            self._connection.publish_once(message.topic, payload)
            return
        else:
            self._connection.publish(message.topic, payload)
        self.send()

    def put_ack(self, ack: Ack) -> None:
        self._queue(Ack.topic, msgspec.json.encode(ack))
        self.send()

    def put_resent(self, payloads: list[bytes]) -> bool:
        """False if there is no room for them all."""
        if len(self._queues[RESENT]) + len(payloads) > MAX_RESENT:
            return False
        self._queues[RESENT].extend(payloads)
        return True

    def send(self) -> None:
        if self._behind and self.has_room:
            for topic, payload in self._retained.items():
                if topic in self._behind:
                    self._connection.publish(topic, payload, retain=True)
            self._behind.clear()
        for topic, queue in self._queues.items():
            while queue and self.has_room:
                self._connection.publish(topic, queue.popleft())

    def requeue(self) -> None:
        """Queue again what a lost connection left unconfirmed, and all that the broker should retain."""
        for topic, payload in reversed(self._connection.unconfirmed.values()):
            if topic in self._queues:
                self._queues[topic].appendleft(payload)
        self._connection.unconfirmed.clear()
        self._behind = set(self._retained)

    def undelivered_decisions(self) -> list[str]:
        sent = [payload for topic, payload in self._connection.unconfirmed.values() if topic == Confidence.topic]
        return [payload.decode() for payload in (*sent, *self._queues[Confidence.topic])]

    def forget(self, operator: str) -> None:
        for topic in (Confidence.topic, Activity.topic, RESENT):
            queue = self._queues[topic]
            self._queues[topic] = deque((each for each in queue if operator_of(each) != operator), queue.maxlen)
        unconfirmed = self._connection.unconfirmed
        for packet_id, (topic, payload) in unconfirmed.items():
            if topic == Confidence.topic and operator_of(payload) == operator:
                unconfirmed[packet_id] = "", b""

    def _queue(self, topic: str, payload: bytes) -> None:
        self.dropped += len(self._queues[topic]) == MAX_WAITING
        self._queues[topic].append(payload)

    def _is_fresh(self, message: Estimate, now: float) -> bool:
        """Periodic estimates go now or never. Room is left for them, so that events cannot crowd them out."""
        connection = self._connection
        expired = message.expires is not None and message.expires < now
        room = connection.connected and len(connection.unconfirmed) < WINDOW
        return room and not expired and not connection.stalled(now)
