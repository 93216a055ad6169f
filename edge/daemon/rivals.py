"""Two daemons under one station name would mix two people's estimates. The later one gives way."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

import msgspec

from edge import broker
from edge.status import PERIOD_S

log = logging.getLogger(__name__)

REPORT_S = 600.0


class Heard(msgspec.Struct):
    """As much of a status as tells whose it is."""

    online: bool = False
    run: str | None = None
    time: float = 0.0
    uptime_s: float = 0.0
    conflict: str | None = None


def read_status(payload: bytes | bytearray) -> Heard:
    try:
        return msgspec.json.decode(payload, type=Heard)
    except ValueError:
        return Heard()


def is_live(settings: broker.MqttSettings, station: str, own_status: bytes | None = None) -> bool:
    """Whether a daemon is running as this station. Blocks, and raises OSError if there is no broker.

    It asks under a client id of its own, since the station's would take that daemon's events away.
    A retained status may be that of a daemon that lost power, so only a fresh one counts.
    `own_status` is shown to the other daemon, which then reports the conflict.
    """
    name = broker.topic(station, "status")
    statuses: list[tuple[bool, bytes | bytearray]] = []
    answers: list[int] = []
    client = broker.make_client(settings)
    client.on_message = lambda _, __, message: statuses.append((message.retain, message.payload))
    client.on_subscribe = lambda *_: answers.append(1)  # type: ignore[assignment]
    client.connect(*settings.address, broker.KEEPALIVE_S)
    client.subscribe(name)
    client.subscribe(name)  # what is retained comes before the answer to this one

    def online(*, retained: bool) -> bool:
        return any(kept == retained and text != own_status and read_status(text).online for kept, text in statuses)

    def read_until(done: Callable[[], bool]) -> None:
        # paho's own loop would open a listening socket.
        while not done() and time.monotonic() < deadline and client.loop_read() == 0:
            time.sleep(0.001)

    deadline = time.monotonic() + PERIOD_S + 0.5
    read_until(lambda: len(answers) == 2)
    if online(retained=True):
        if own_status:
            client.publish(name, own_status)
        read_until(lambda: online(retained=False))
    client.disconnect()
    return online(retained=False)


class Rivals:
    """Follows the station's own `status` topic, where another daemon of that name would show."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._published_at: float | None = None  # Unix time of our first status
        self._rival: str | None = None
        self._heard_at = 0.0
        self.must_yield = False

    def hear(self, heard: Heard, now: float) -> None:
        if heard.run == self._run:
            self._published_at = self._published_at or heard.time
        # Two that start together both join. The broker then drops the earlier, which is first to name its rival.
        # Should each have named the other, the runs' order decides.
        elif heard.conflict == self._run and (heard.run != self._rival or str(heard.run) < self._run):
            self.must_yield = True
        elif heard.online and self._published_at and heard.time > self._published_at:  # else an earlier run's
            if self.conflict(now) is None:
                log.error("another daemon (run %s) is using this station's name", heard.run)
            self._rival, self._heard_at = heard.run, now

    def conflict(self, now: float) -> str | None:
        return self._rival if now - self._heard_at < REPORT_S else None

    def problem(self, now: float) -> str | None:
        rival = self.conflict(now)
        return rival and f"another daemon (run {rival}) used this station's name; give each station its own"
