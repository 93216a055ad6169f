"""A recording sent to the broker at its own pace, so that a console can be tried on real data."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

import msgspec

from edge import status
from edge.broker import connect, topic, unreachable
from edge.daemon.name_check import is_live
from edge.engine import Engine
from edge.messages import Estimate, as_fields
from edge.replay import estimates
from edge.settings import Settings
from firmware_bridge import UserError
from firmware_bridge.chunks import Item, Tick
from firmware_bridge.clock import unix_shift
from firmware_bridge.devices.base import DeviceStatus
from firmware_bridge.events import Arrival
from firmware_bridge.files import Recording


def publish(engine: Engine, recording: Recording, settings: Settings) -> Iterator[Estimate]:
    """Yield each estimate as it is sent. On the broker its times are Unix seconds, as a live station's are."""
    station = engine.station = settings.station
    try:
        if is_live(settings.mqtt, station):
            raise UserError(f"station {station} is live on this broker; publish under another name with --station")
    except OSError as error:
        raise UserError(unreachable(settings.mqtt, error)) from None
    with connect(settings.mqtt, will=(topic(station, "status"), status.OFFLINE)) as client:
        started = time.monotonic()
        shift_s = started - recording.start_s
        files = dict.fromkeys(engine.signals, DeviceStatus(source="replay", state="streaming"))

        def paced() -> Iterator[Item]:
            status_at = started
            for item in recording.items():
                due = item.arrived if isinstance(item, Arrival) else item.time if isinstance(item, Tick) else -shift_s
                while True:
                    if (now := time.monotonic()) >= status_at:
                        status_at = now + status.PERIOD_S
                        report = status.Status.of(engine, now - started, files)
                        client.publish(topic(station, "status"), msgspec.json.encode(report), 1, retain=True)
                    if now >= due + shift_s:
                        break
                    time.sleep(min(due + shift_s, status_at) - now)
                yield item

        try:
            for message in estimates(engine, paced()):
                payload = msgspec.json.encode(as_fields(message, shift_s + unix_shift()))
                client.publish(topic(station, message.topic), payload, int(message.expires is None), message.retained)
                yield message
        finally:
            with contextlib.suppress(RuntimeError):  # the broker is gone, and has sent our will
                client.publish(topic(station, "status"), status.OFFLINE, 1, retain=True).wait_for_publish(5)
