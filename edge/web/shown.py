"""The rule for showing a value (docs/mqtt.md#when-to-show-a-value), which every page and the terminal apply."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from edge.messages import Estimate, Workload
from edge.status import LIFETIME_S, Kept, Status


class ShownEstimate(msgspec.Struct):
    """The latest message on one topic. Its figures may be shown only when the state is `valid`."""

    state: Literal["valid", "invalid", "stale", "missed", "none"]
    message: Any = None
    unproven: bool = False  # it comes from a model that has not passed the gate

    def get(self, field: str) -> Any:
        """A field of the message, or None unless it may be shown."""
        return getattr(self.message, field, None) if self.state == "valid" else None


def shown_estimate(topic: str, latest: Estimate | None, status: Status, station_now: float) -> ShownEstimate:
    """What may be shown of a topic, from the latest message heard on it and the status of a station that is online."""
    if latest and latest.run != status.run:
        latest = None
    if missed_messages(topic, latest, status):
        return ShownEstimate("missed")
    if latest is None or latest.operator != status.operator:
        return ShownEstimate("none")
    if latest.expires is not None and station_now > latest.expires:
        return ShownEstimate("stale")
    if not latest.valid:
        return ShownEstimate("invalid", latest)
    return ShownEstimate("valid", latest, unproven=any(model in status.unproven for model in latest.models))


def missed_messages(topic: str, latest: Estimate | None, status: Status) -> Kept | None:
    """What the station keeps of a topic, if that ends later than `latest`, a message of its present run."""
    for kept in status.kept:
        if (kept.run, kept.topic) == (status.run, topic):
            return kept if latest is None or (latest.seq < kept.last and not is_periodic(latest)) else None
    return None


def is_periodic(message: Estimate) -> bool:
    """Whether it is one of the workload messages that come each hop, and expire within seconds."""
    return isinstance(message, Workload) and message.expires is not None and message.expires - message.time < LIFETIME_S
