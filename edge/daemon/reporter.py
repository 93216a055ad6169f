"""The reporter of the station's status: on its topic, and in the log."""

from __future__ import annotations

import logging

import msgspec

from edge.daemon.mqtt import Connection
from edge.messages import Ack
from edge.status import PERIOD_S, EventCounts, Status

log = logging.getLogger(__name__)

EARLY_S = 0.1  # so that a look that comes a moment too soon does not put the status off to the next
REVIEW_S = 1 - EARLY_S  # how often the status is looked over, unless an event changes it


class Reporter:
    """Publishes `status` on a change, and every period."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._gist: object = None
        self._sent_at = 0.0
        self._logged: dict[str, str] = {}
        self._problems: list[str] = []
        self.counts = EventCounts()
        self.review_at = 0.0

    def count(self, ack: Ack) -> Ack:
        setattr(self.counts, ack.result, getattr(self.counts, ack.result) + 1)
        if ack.result == "refused":
            self.counts.last_refusal = ack.reason
            self.hurry()
        return ack

    def clear_refusal(self) -> None:
        self.counts.last_refusal = None
        self.hurry()

    def hurry(self) -> None:
        """Have the status looked over at the next hop."""
        self.review_at = 0.0

    def repeat(self) -> None:
        """Send the status by the next hop, whether or not it has changed."""
        self._gist = None
        self.hurry()

    def report(self, status: Status, now: float) -> None:
        gist, self.review_at = status.gist(), now + REVIEW_S
        period_s = PERIOD_S / 2 if status.baseline.state == "taking" else PERIOD_S
        if (gist != self._gist or now >= self._sent_at + period_s - EARLY_S) and not self._connection.stalled(now):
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
