"""The check for a second daemon under one station name, which would mix two people's estimates."""

from __future__ import annotations

import select
import time
from collections.abc import Callable

import msgspec

from edge import broker
from edge.status import PERIOD_S

REPORT_S = 600.0


class StatusHead(msgspec.Struct):
    """As much of a status as tells whose it is."""

    online: bool = False
    run: str | None = None
    operator: str | None = None
    time: float = 0.0
    uptime_s: float = 0.0


def read_status(payload: bytes | bytearray) -> StatusHead:
    try:
        return msgspec.json.decode(payload, type=StatusHead)
    except ValueError:
        return StatusHead()


def is_live(settings: broker.MqttSettings, station: str, own_status: bytes | None = None) -> bool:
    """Whether a daemon is running as this station. Blocks, and raises OSError if there is no broker.

    A retained status may be that of a daemon that lost power, so only a fresh one counts. `own_status` is shown to the
    other daemon, which then reports the conflict.
    """
    topic = broker.topic(station, "status")
    statuses: list[tuple[bool, bytes | bytearray]] = []
    answers: list[int] = []
    # It has a client id of its own, since the station's would take that daemon's events away. Some brokers give all of
    # a login's connections one session, so it neither cleans its session nor confirms what it is sent.
    client = broker.make_client(settings, client_id=f"opstate-{station}/check", clean_session=False, manual_ack=True)
    client.message_callback_add(topic, lambda _, __, message: statuses.append((message.retain, message.payload)))
    client.on_subscribe = lambda *_: answers.append(1)  # type: ignore[assignment]
    client.connect(*settings.address, broker.KEEPALIVE_S)
    client.subscribe(topic)
    client.subscribe(topic)  # what is retained comes before the answer to this one
    deadline = time.monotonic() + PERIOD_S + 0.5

    def online(*, retained: bool) -> bool:
        return any(kept == retained and text != own_status and read_status(text).online for kept, text in statuses)

    def read_until(done: Callable[[], bool]) -> None:
        # paho's own loop would open a listening socket.
        while not done() and time.monotonic() < deadline and client.loop_read() == 0 and not done():
            select.select([client.socket()], [], [], 0.01)  # type: ignore[type-var]

    read_until(lambda: len(answers) == 2)
    statuses[:] = [(kept, text) for kept, text in statuses if kept]  # a shared session may have held old ones
    if online(retained=True):
        if own_status:
            client.publish(topic, own_status)
        read_until(lambda: online(retained=False))
    client.unsubscribe(topic)
    client.disconnect()
    return online(retained=False)


class NameCheck:
    """Follows the station's own `status` topic, where a daemon of the same name shows. The later to start gives way."""

    def __init__(self, run: str, started: float) -> None:
        """`started` is in Unix time."""
        self._run, self._started = run, started
        self._other: str | None = None
        self._heard_at = 0.0
        self.must_yield = False

    def hear(self, heard: StatusHead, now: float) -> None:
        if heard.run == self._run:
            self._started = heard.time - heard.uptime_s  # as the other reckons it, so that the two agree
        elif heard.online and heard.time > self._started:  # else it is an earlier run's
            self.must_yield |= (heard.time - heard.uptime_s, heard.run or "") < (self._started, self._run)
            self._other, self._heard_at = heard.run, now

    def conflict(self, now: float) -> str | None:
        return self._other if now - self._heard_at < REPORT_S else None

    def problem(self, now: float) -> str | None:
        other = self.conflict(now)
        return other and f"another daemon (run {other}) used this station's name; give each station its own"
