"""An MQTT connection for a page's server, whose callbacks run on the event loop."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edge.broker import KEEPALIVE_S, MqttSettings, make_client, refused, unreachable

log = logging.getLogger(__name__)

BATCH = 500  # messages handled before the pages get a turn


class AsyncLink:
    """An MQTT client that connects, subscribes and reconnects inside `async with`, even if the broker starts later.

    `topics` maps each filter to its QoS. `on_messages` gets what has arrived, in order, and the broker is told only
    after it returns. With `client_id` the broker keeps the session. `will` is a retained topic and its payload.
    """

    def __init__(
        self,
        settings: MqttSettings,
        topics: Mapping[str, int],
        on_messages: Callable[[Sequence[MQTTMessage]], None],
        *,
        on_connect: Callable[[], None] = lambda: None,
        client_id: str = "",
        will: tuple[str, bytes] | None = None,
    ) -> None:
        self.connected = False
        self.problem: str | None = None  # why it is not connected, or what the broker refuses
        self._settings = settings
        self._topics = topics
        self._on_messages = on_messages
        self._on_connect = on_connect
        self._connection = 0
        self._inbox: deque[tuple[int, MQTTMessage]] = deque()
        self._draining = False
        self._client = make_client(settings, client_id=client_id, clean_session=not client_id, manual_ack=True)
        if will:
            self._client.will_set(*will, qos=1, retain=True)

    def publish(self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> None:
        """At QoS 1 a message waits in memory for the next connection; at QoS 0 it is dropped."""
        self._client.publish(topic, payload, qos, retain)

    async def __aenter__(self) -> AsyncLink:
        self._loop = asyncio.get_running_loop()
        client, call = self._client, self._call
        client.on_connect = self._answered
        client.on_subscribe = lambda _, __, ___, codes, ____: call(self._subscribed, codes)
        client.on_connect_fail = lambda *_: call(self._lost, unreachable(self._settings, "it cannot be reached"))
        client.on_disconnect = lambda *_: call(self._lost, None)
        client.on_message = self._arrived
        client.connect_async(*self._settings.address, KEEPALIVE_S)
        client.loop_start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client.on_disconnect = self._client.on_message = None
        self._client.disconnect()
        await asyncio.to_thread(self._client.loop_stop)
        self._inbox.clear()
        self.connected = False

    def _call(self, callback: Callable[..., None], *arguments: Any) -> None:
        self._loop.call_soon_threadsafe(callback, *arguments)

    def _answered(self, client: Client, _: Any, __: Any, code: Any, ___: Any) -> None:
        """On paho's thread."""
        self._connection += 1
        if code.is_failure:
            self._call(self._lost, refused(self._settings, code))
        else:
            client.subscribe(list(self._topics.items()))

    def _arrived(self, _: Client, __: Any, message: MQTTMessage) -> None:
        """On paho's thread."""
        self._inbox.append((self._connection, message))
        if not self._draining:
            self._draining = True
            self._call(self._drain)

    def _subscribed(self, codes: Sequence[Any]) -> None:
        denied = [topic for topic, code in zip(self._topics, codes, strict=False) if code.is_failure]
        self.connected = True
        self._complain(f"the broker's access list denies reading {', '.join(denied)}" if denied else None)
        self._on_connect()

    def _lost(self, problem: str | None) -> None:
        self.connected = False
        self._complain(problem or self.problem or unreachable(self._settings, "the connection was lost"))

    def _complain(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning(problem)
        self.problem = problem

    def _drain(self) -> None:
        self._draining = False
        batch = [self._inbox.popleft() for _ in range(min(len(self._inbox), BATCH))]
        if self._inbox:
            self._draining = True
            self._loop.call_soon(self._drain)
        if batch:
            self._on_messages([message for _, message in batch])
        for connection, message in batch:
            if message.qos and connection == self._connection:  # one from an earlier connection comes again
                self._client.ack(message.mid, message.qos)
