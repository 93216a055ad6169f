"""The processing loop. It sleeps until the next hop, or until an event, the disk or a signal wakes it."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable

from edge.daemon.devices import open_devices
from edge.daemon.station import OpenDevices, Station
from edge.daemon.watchdog import Watchdog
from edge.settings import Settings
from edge.signals.base import HOP_S
from firmware_bridge import UserError

IDLE_HOP_S = 1.0  # without signals only the status needs the clock, since events wake the loop


def run(
    load: Callable[[], Settings],
    devices: OpenDevices = open_devices,
    *,
    duration_s: float | None = None,
    reloads: bool = True,
) -> None:
    """Run a station until SIGTERM or SIGINT. With `reloads`, SIGHUP calls `load` again, for the models."""
    alarm, bell = os.pipe()
    os.set_blocking(bell, False)

    def wake() -> None:
        with contextlib.suppress(BlockingIOError):  # it is ringing already
            os.write(bell, b"\0")

    caught: set[int] = set()
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: caught.add(number if reloads else signal.SIGTERM))

    settings = load()
    station = Station(settings, devices, wake)
    link, connection, watchdog = station.link, station.link.connection, Watchdog()
    watchdog.notify("READY=1")
    hop_s = HOP_S if settings.signals else IDLE_HOP_S
    now = next_hop = time.monotonic()
    end = now + duration_s if duration_s is not None else float("inf")
    try:
        while now < end and not caught - {signal.SIGHUP}:
            sockets = [connection.socket] if connection.socket else []
            timeout_s = 0.0 if link.delivery.busy else max(0.0, next_hop - time.monotonic())
            readable = select.select([alarm, *sockets], sockets if connection.wants_write else [], [], timeout_s)[0]
            woken = alarm in readable and bool(os.read(alarm, 4096))
            connection.service(time.monotonic(), readable=any(sock in readable for sock in sockets))
            station.serve_events(time.monotonic(), woken)
            now = time.monotonic()
            if now >= next_hop:
                next_hop += hop_s * (1 + (now - next_hop) // hop_s)
                station.serve_signals(now)
                watchdog.feed(now)
            if signal.SIGHUP in caught:
                caught.discard(signal.SIGHUP)
                station.reload(load)
            if link.name_check.must_yield:
                raise UserError(
                    f"another daemon is already station {settings.station}; give this one its own `station`"
                )
    finally:
        watchdog.notify("STOPPING=1")
        station.close()
