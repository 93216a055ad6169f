"""The reporter of the station's status: on its topic, and in the log."""

from __future__ import annotations

import logging

import msgspec

from edge.daemon.mqtt import Connection
from edge.status import PERIOD_S, Status

log = logging.getLogger(__name__)


class Reporter:
    """Publishes `status` on a change, and every period."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._gist: object = None
        self._sent_at = 0.0
        self._logged: dict[str, str] = {}
        self._problems: list[str] = []

    def repeat(self) -> None:
        """Send the next status whether or not it has changed."""
        self._gist = None

    def report(self, status: Status, now: float) -> None:
        gist = status.gist()
        period_s = PERIOD_S / 2 if status.baseline.state == "taking" else PERIOD_S
        if (gist != self._gist or now >= self._sent_at + period_s) and not self._connection.stalled(now):
            self._gist, self._sent_at = gist, now
            self._connection.publish(Status.topic, msgspec.json.encode(status), retain=True)
        self._log_changes(status)

    def _log_changes(self, status: Status) -> None:
        for problem in set(status.problems).difference(self._problems):
            log.error("%s", problem)
        self._problems = status.problems
        for kind, device in status.devices.items():
            said = (
                f"{device.state} ({device.detail})" if device.detail and device.state != "streaming" else device.state
            )
            if device.baseline and device.baseline.state != "none":
                said += f"; baseline {device.baseline.state}"
            if said != self._logged.get(kind):
                log.info("%s: %s", kind, said)
            self._logged[kind] = said
