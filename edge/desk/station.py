"""The latest that the desk has heard from its station."""

from __future__ import annotations

from typing import Any

from edge.desk.fit import DEVICES
from edge.engine import ANONYMOUS
from edge.messages import Estimate
from edge.status import Status

WHY_WITHHELD = {
    "no_signal": "No signal is coming.",
    "poor_signal": "The signal is too poor.",
    "warming_up": "Not ready yet.",
    "no_baseline": "It needs a rest first.",
    "no_evidence": "Nothing to go on yet.",
}


class StationMirror:
    def __init__(self) -> None:
        self.status: Status | None = None  # the last in which it was online
        self.connected = False  # neither it nor our broker connection has gone since
        self.estimates: dict[str, Estimate] = {}

    def online(self, now: float) -> bool:
        return self.connected and self.status is not None and now < self.status.expires

    @property
    def operator(self) -> str | None:
        return self.status.operator if self.status and self.status.operator != ANONYMOUS else None

    @property
    def has_signals(self) -> bool:
        return bool(self.status and DEVICES.keys() & self.status.devices.keys())

    @property
    def has_baseline(self) -> bool:
        """Whether any signal has one."""
        devices = self.status.devices.values() if self.status else ()
        return any(device.baseline and device.baseline.state == "ready" for device in devices)

    def current(self, topic: str, now: float) -> Any:
        """The latest estimate on a topic, unless it is stale or someone else's."""
        estimate, status = self.estimates.get(topic), self.status
        if not (estimate and status and self.online(now)) or (estimate.expires and now > estimate.expires):
            return None
        return estimate if (estimate.run, estimate.operator) == (status.run, status.operator) else None

    def shown(self, topic: str, now: float) -> dict[str, Any]:
        """An estimate for its operator's eyes: a value, or why there is none."""
        estimate = self.current(topic, now)
        if estimate is None or not estimate.valid:
            return {"why": WHY_WITHHELD.get(estimate.reason if estimate else "no_evidence", "Not available here.")}
        return {name: getattr(estimate, name, None) for name in ("value", "level", "calibration")}
