"""The daemon's MQTT connection, driven from the daemon's own loop, so that no callback runs on another thread."""

from __future__ import annotations

import contextlib
import logging
import select
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from paho.mqtt.client import Client, MQTTMessage

from edge import broker
from edge.status import OFFLINE

log = logging.getLogger(__name__)

RETRY_S = 0.5
READ_BUDGET_S = 0.02  # under a flood, the signals get their turn after this long
STALL_S = 1.0


class ConnectionListener(Protocol):
    """The station, as its connection sees it."""

    def may_join(self) -> bool:
        """Asked on the dialling thread, until the first connection."""

    def on_connect(self, resumed: bool) -> None:
        """`resumed`: the broker kept our session, and may hold events from our absence."""

    def on_message(self, name: str, message: MQTTMessage) -> None: ...


class Connection:
    """One connection after another. Each has a new paho client, since paho would resend what has gone stale."""

    def __init__(
        self, settings: broker.MqttSettings, station: str, listener: ConnectionListener, wake: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._station = station
        self._listener = listener
        self._wake = wake
        self._client: Client | None = None
        self._dialled: Client | str | None = None  # the dialling thread's result
        self._dialling = False
        self._retry_at = 0.0
        self._problem: str | None = None
        self._quiet_since = 0.0
        self.connected = False
        self.connections = 0
        self.unconfirmed: dict[int, tuple[str, bytes]] = {}  # by packet id, oldest first: the topic and payload
        self.published = 0  # on all connections
        self.refusal: str | None = None  # of a subscription
        self._dial(self._make_client())  # a bad certificate or password file ends the start

    @property
    def socket(self) -> Any:
        return self._client.socket() if self._client else None

    @property
    def wants_write(self) -> bool:
        return self._client is not None and self._client.want_write()

    def stalled(self, now: float) -> bool:
        """Whether what we send now would only age in a buffer."""
        return bool(self.unconfirmed) and now - self._quiet_since > STALL_S

    def publish(self, name: str, payload: bytes, *, retain: bool = False) -> None:
        if self._client and self.connected:
            if not self.unconfirmed:
                self._quiet_since = time.monotonic()
            sent = self._client.publish(broker.topic(self._station, name), payload, qos=1, retain=retain)
            self.unconfirmed[sent.mid] = name, payload
            self.published += 1

    def publish_once(self, name: str, payload: bytes) -> None:
        """At QoS 0, for what the next message replaces. Waking for each PUBACK would cost a sixth of a hop."""
        if self._client and self.connected:
            self._client.publish(broker.topic(self._station, name), payload)

    def confirm(self, connection: int, packet_id: int) -> None:
        """Let the broker forget a message. One from an earlier connection will come again by itself."""
        if self._client and self.connected and connection == self.connections:
            self._client.ack(packet_id, 1)

    def service(self, now: float, readable: bool) -> None:
        """Read and write what the socket allows, and keep a connection going."""
        if self._client is None:
            self._pick_up(now)
            return
        if readable:
            self._quiet_since = now
            self._read(self._client, now + READ_BUDGET_S)
        if self._client.want_write():
            self._client.loop_write()
        self._client.loop_misc()
        if self._client.socket() is None:
            if self.connected or self._problem is None:
                self._complain(broker.unreachable(self._settings, "the connection was lost"))
            self._client, self.connected, self._retry_at = None, False, now + RETRY_S

    def close(self, *, announce: bool = True) -> None:
        if self._client and self.connected:
            if announce:
                self.publish("status", OFFLINE, retain=True)
            # Closing a socket with unread data resets it, and the broker may then miss our last words.
            deadline = time.monotonic() + 0.3
            while self.unconfirmed and self.socket and (now := time.monotonic()) < deadline:
                self.service(now, bool(select.select([self.socket], [], [], deadline - now)[0]))
        if self._client:
            self._client.disconnect()

    def _read(self, client: Client, deadline: float) -> None:
        while client.loop_read() == 0 and (sock := client.socket()):
            decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()  # which select cannot see
            if not decrypted and (time.monotonic() > deadline or not select.select([sock], [], [], 0)[0]):
                return

    def _make_client(self) -> Client:
        client = broker.make_client(
            self._settings, client_id=f"opstate-{self._station}", clean_session=False, manual_ack=True
        )
        client.max_inflight_messages = 0  # the outbox sets the bound
        client.will_set(broker.topic(self._station, "status"), OFFLINE, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_publish = lambda _, __, mid, ___, ____: self._on_confirmed(mid)
        client.on_subscribe = lambda _, __, ___, codes, ____: self._on_subscribe(codes)
        client.on_message = lambda _, __, message: self._listener.on_message(message.topic.rpartition("/")[2], message)
        return client

    def _dial(self, client: Client | None = None) -> None:
        """Name look-up, TCP and TLS can block for seconds, so they get a thread."""

        def dial() -> None:
            try:
                fresh = client or self._make_client()
                if self.connections or self._listener.may_join():
                    fresh.connect(*self._settings.address, broker.KEEPALIVE_S)
                    self._dialled = fresh
            except Exception as error:
                self._dialled = broker.unreachable(self._settings, error)
            with contextlib.suppress(OSError):  # the daemon has ended meanwhile
                self._wake()

        self._dialling = True
        threading.Thread(target=dial, name="dial", daemon=True).start()

    def _pick_up(self, now: float) -> None:
        if self._dialled is not None:
            result, self._dialled, self._dialling = self._dialled, None, False
            if isinstance(result, str):
                self._complain(result)
                self._retry_at = now + RETRY_S
            else:
                self._client = result
        elif not self._dialling and now >= self._retry_at:
            self._dial()

    def _on_connect(self, client: Client, _: Any, flags: Any, code: Any, __: Any) -> None:
        if code.is_failure:
            self._complain(broker.refused(self._settings, code))
            return
        log.info("connected to %s as station %s", self._settings, self._station)
        self._problem, self.connected = None, True
        self.connections += 1
        client.subscribe([(broker.topic(self._station, name), 1) for name in ("status", "events")])
        self._listener.on_connect(flags.session_present)

    def _on_confirmed(self, packet_id: int) -> None:
        self.unconfirmed.pop(packet_id, None)

    def _on_subscribe(self, codes: list[Any]) -> None:
        refused = any(code.is_failure for code in codes)
        self.refusal = broker.not_allowed(self._settings, self._station) if refused else None

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            log.warning(problem)
        self._problem = problem
