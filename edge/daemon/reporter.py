"""Says how the station is doing: on `status`, and in the log."""

from __future__ import annotations

import logging

import msgspec

from edge.daemon.link import Link
from edge.status import PERIOD_S, Status

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._gist: object = None
        self._sent_at = 0.0
        self._logged: dict[str, str] = {}

    def repeat(self) -> None:
        """Send the next status whether or not it has changed."""
        self._gist = None

    def report(self, status: Status, now: float) -> None:
        gist = status.gist()
        period_s = PERIOD_S / 2 if status.baseline.state == "taking" else PERIOD_S
        if (gist != self._gist or now >= self._sent_at + period_s) and not self._link.stalled(now):
            self._gist, self._sent_at = gist, now
            self._link.publish(Status.topic, msgspec.json.encode(status), retain=True)
            self._log_changes(status)

    def _log_changes(self, status: Status) -> None:
        for kind, device in status.devices.items():
            said = (
                f"{device.state} ({device.detail})" if device.detail and device.state != "streaming" else device.state
            )
            if device.baseline and device.baseline.state != "none":
                said += f"; baseline {device.baseline.state}"
            if said != self._logged.get(kind):
                log.info("%s: %s", kind, said)
            self._logged[kind] = said
