"""How every part of opstate reaches the MQTT broker: its settings, its topics and a configured client."""

from __future__ import annotations

import ipaddress
import os
import queue
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from firmware_bridge import UserError
from firmware_bridge.settings import Section

KEEPALIVE_S = 5
CONNECT_TIMEOUT_S = 3.0


class MqttSettings(Section, frozen=True, kw_only=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    allow_plaintext: bool = False

    def __post_init__(self) -> None:
        if not (self.secure or self.local or self.allow_plaintext):
            raise ValueError(
                f"the broker {self.host} is beyond this machine: set `tls = true`, "
                "or `allow_plaintext = true` to send estimates about people unencrypted"
            )
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs `username`")

    @property
    def secure(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def local(self) -> bool:
        return is_loopback(self.host)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.secure else 1883)

    def __str__(self) -> str:
        return "{}:{}".format(*self.address)


class LoginRefusedError(UserError):
    """The broker is there, and does not let us in."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def topic(station: str, name: str) -> str:
    return f"opstate/v1/{station}/{name}"


def make_client(settings: MqttSettings, **options: Any) -> Client:
    """A client that is not yet connected. It speaks MQTT 3.1.1, which every broker knows."""
    client = Client(CallbackAPIVersion.VERSION2, **options)
    client.connect_timeout = CONNECT_TIMEOUT_S
    client.reconnect_delay_set(1, 2)
    # Nagle's algorithm would hold an estimate back for 40 ms.
    client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
    if settings.username:
        client.username_pw_set(settings.username, _password(settings))
    if settings.secure:
        files = settings.ca_file, settings.cert_file, settings.key_file
        try:
            client.tls_set(*(str(file) if file else None for file in files))  # type: ignore[arg-type]
        except OSError as error:
            named = ", ".join(str(file) for file in files if file)
            raise UserError(f"[mqtt] ca_file, cert_file or key_file cannot be used ({named}): {error}") from None
    return client


@contextmanager
def connect(settings: MqttSettings, will: tuple[str, bytes] | None = None) -> Iterator[Client]:
    """A connected client with its own thread, which reconnects by itself. `will` is a topic and its payload."""
    client = make_client(settings)
    if will:
        client.will_set(*will, qos=1, retain=True)
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    client.on_connect = lambda _, __, ___, code, ____: answers.put(code)
    try:
        client.connect(*settings.address, KEEPALIVE_S)
        client.loop_start()
        answer = answers.get(timeout=CONNECT_TIMEOUT_S)
    except (OSError, queue.Empty) as error:
        client.loop_stop()
        raise UserError(unreachable(settings, error)) from None
    try:
        if answer.is_failure:
            raise LoginRefusedError(refused(settings, answer))
        client.on_connect = None
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def unreachable(settings: MqttSettings, cause: object) -> str:
    return (
        f"no MQTT connection to {settings} ({str(cause) or 'no answer'}); "
        "start the broker, or check host, port and TLS under [mqtt]"
    )


def refused(settings: MqttSettings, cause: object) -> str:
    return f"the broker at {settings} refused us ({cause}); check username, password_file and cert_file under [mqtt]"


def not_allowed(settings: MqttSettings, station: str) -> str:
    return (
        f"the broker at {settings} does not pass on {topic(station, '#')} for this login; "
        "add the station to its access list, which `opstate fleet` writes"
    )


def _password(settings: MqttSettings) -> str | None:
    file = settings.password_file
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if file is None and credentials and Path(credentials, "mqtt-password").exists():
        file = Path(credentials, "mqtt-password")
    try:
        return file.read_text().rstrip("\r\n") if file else None
    except (OSError, UnicodeError):
        raise UserError(f"[mqtt] password_file: {file} cannot be read as text; check its path and owner") from None
