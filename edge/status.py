"""The retained `status` message: what the station is doing, and what is wrong with it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import msgspec

from edge import __version__
from edge.engine import Engine
from edge.estimates.workload.status import WorkloadStatus
from edge.signals.base import BaselineStatus, Signal
from firmware_bridge.devices.base import DeviceStatus

OFFLINE = b'{"online": false}'
PERIOD_S = 2.0
LIFETIME_S = 3 * PERIOD_S
_URGENCY = ("taking", "refused", "none", "ready")


class DeviceReport(DeviceStatus, kw_only=True):
    """A device, and for EEG and gaze the quality of what it sends."""

    quality: float | None = None
    channels: dict[str, str] = {}
    breaks: int = 0
    baseline: BaselineStatus | None = None


class EventCounts(msgspec.Struct, kw_only=True):
    applied: int = 0
    duplicate: int = 0
    refused: int = 0
    last_refusal: str | None = None


class Kept(msgspec.Struct, kw_only=True):
    """The messages of one run and topic that a `resend` event can bring back."""

    run: str
    topic: str
    first: int
    last: int


class Status(msgspec.Struct, kw_only=True):
    """The state of a running station."""

    topic: ClassVar[str] = "status"

    online: bool
    time: float
    expires: float
    run: str
    station: str
    operator: str | None
    version: str
    uptime_s: float
    devices: dict[str, DeviceReport]
    baseline: BaselineStatus  # of the signals' baselines, the one that most needs attention
    events: EventCounts = msgspec.field(default_factory=EventCounts)
    dropped_messages: int = 0
    models: dict[str, str | None] = {}  # null where a model is withheld
    unproven: list[str] = []  # those of `models` that `[models] allow` exempts from the gate
    recording: Literal["off", "waiting", "on", "stopped"] = "off"
    conflict: str | None = None  # the `run` of another daemon that used this station's name
    problems: list[str] = []
    workload: WorkloadStatus | None = None
    settings_hash: str = ""  # equal at stations whose settings give the same estimates
    kept: list[Kept] = []

    @classmethod
    def of(cls, engine: Engine, uptime_s: float, devices: Mapping[str, DeviceStatus], **more: Any) -> Status:
        reports = {kind: _report(device, engine.signals.get(kind)) for kind, device in devices.items()}
        baselines = [report.baseline for report in reports.values() if report.baseline]
        now = round(time.time(), 4)
        return cls(
            online=True,
            time=now,
            expires=now + LIFETIME_S,
            run=engine.run,
            station=engine.station,
            operator=engine.operator,
            version=__version__,
            uptime_s=round(uptime_s, 3),
            devices=reports,
            baseline=min(baselines, key=lambda baseline: _URGENCY.index(baseline.state), default=BaselineStatus()),
            **engine.status(),
            **more,
        )

    def gist(self) -> tuple[Any, ...]:
        """What a console must hear of at once. The rest waits for the next period."""
        devices = [(each.state, each.channels, each.baseline and each.baseline.state) for each in self.devices.values()]
        return (
            self.workload,
            self.operator,
            devices,
            self.events.refused,
            self.models,
            self.recording,
            self.conflict,
            self.problems,
        )


def _report(device: DeviceStatus, signal: Signal | None) -> DeviceReport:
    report = DeviceReport(**msgspec.structs.asdict(device))
    if signal:
        seen = signal.status()
        report.breaks, report.baseline = seen.breaks, seen.baseline
        if report.state == "streaming":
            report.quality, report.channels = seen.quality, seen.channels
            report.detail = report.detail or seen.detail
    return report
