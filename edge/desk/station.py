"""The latest that the desk has heard from its station."""

from __future__ import annotations

import math
from typing import Any

from edge.desk.fit import SENSOR_CURES, fit_trouble
from edge.engine import ANONYMOUS
from edge.messages import Estimate
from edge.status import Status
from edge.web.shown import ShownEstimate, shown_estimate

LASTING_S = 15.0
WHY_WITHHELD = {
    "no_signal": "No signal is coming.",
    "poor_signal": "The signal is too poor.",
    "warming_up": "Not ready yet.",
    "no_baseline": "It needs a rest first.",
    "unsupported_montage": "With this headset it needs a calibration.",
    **dict.fromkeys(("no_evidence", "none"), "Nothing to go on yet."),
    **dict.fromkeys(("stale", "missed"), "Not known at present."),
}


class StationMirror:
    """The station's latest status and estimates."""

    def __init__(self) -> None:
        self.status: Status | None = None  # the last in which it was online
        self.connected = False  # neither it nor our broker connection has gone since
        self.estimates: dict[str, Estimate] = {}
        self._trouble_since = math.inf

    def on_status(self, status: Status, now: float) -> None:
        self.status, self.connected = status, True
        self._trouble_since = min(self._trouble_since, now) if fit_trouble(status) else math.inf

    def lasting_trouble(self, now: float) -> str | None:
        """What is wrong with a device, once it is more than a stretch or a sneeze."""
        return fit_trouble(self.status) if self.status and now - self._trouble_since >= LASTING_S else None

    def online(self, now: float) -> bool:
        return self.connected and self.status is not None and now < self.status.expires

    @property
    def operator(self) -> str | None:
        return self.status.operator if self.status and self.status.operator != ANONYMOUS else None

    @property
    def has_signals(self) -> bool:
        return bool(self.status and SENSOR_CURES.keys() & self.status.devices.keys())

    @property
    def has_baseline(self) -> bool:
        """Whether any signal has one in use, as it still has after a later one was refused."""
        devices = self.status.devices.values() if self.status else ()
        baselines = [device.baseline for device in devices if device.baseline]
        return any(each.state == "ready" or each.age_s is not None for each in baselines)

    def shown(self, topic: str, now: float) -> ShownEstimate:
        if self.status is None or not self.online(now):
            return ShownEstimate("stale")
        return shown_estimate(topic, self.estimates.get(topic), self.status, now)

    def explained(self, topic: str, now: float) -> dict[str, Any]:
        """An estimate for its operator's eyes: a value, or why there is none."""
        shown = self.shown(topic, now)
        if shown.state != "valid":
            cause = shown.message.reason if shown.state == "invalid" else shown.state
            return {"why": WHY_WITHHELD.get(cause, "Not available here.")}
        call = shown.get("level") or shown.get("calibration")
        return {"value": shown.get("value"), "call": call, "unproven": shown.unproven}
