"""Simulated stations, as a console hears them."""

import time

import msgspec

from edge.messages import Trust, Workload
from edge.signals.base import BaselineStatus
from edge.status import LIFETIME_S, DeviceReport, Status


def status_of(station, now, *, run="r", operator="op-1", channels=None, baseline="ready"):
    baseline = BaselineStatus(state=baseline)
    channels = channels or {f"E{number}": "good" for number in range(32)}
    return Status(
        online=True,
        time=now,
        expires=now + LIFETIME_S,
        run=run,
        station=station,
        operator=operator,
        version="0",
        uptime_s=1.0,
        devices={"eeg": DeviceReport(source="simulated", state="streaming", channels=channels, baseline=baseline)},
        baseline=baseline,
    )


def publish_hop(client, station, hop, value):
    """What a station sends in one quarter of a second."""
    now = time.time()
    envelope = {"time": now, "run": "r", "seq": hop, "operator": "op-1", "valid": True, "value": value}
    messages = [Workload(expires=now + 2, **envelope)]
    if hop % 8 == 0:
        messages = [status_of(station, now), Trust(**envelope), *messages]
    for message in messages:
        client.publish(f"opstate/v1/{station}/{message.topic}", msgspec.json.encode(message))
