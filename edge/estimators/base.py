"""What an estimator offers the engine."""

from __future__ import annotations

from collections.abc import Sequence

from edge.messages import Estimate
from edge.signals.base import EegBlock, Frame
from edge.state import State
from firmware_bridge.events import Arrival


class Estimator:
    """Beliefs about one operator. The engine builds a new one at each sign-in, so building must be cheap."""

    name: str  # its key in a snapshot

    def on_event(self, arrival: Arrival) -> Sequence[Estimate]:
        return ()

    def on_frame(self, frame: Frame) -> Sequence[Estimate]:
        return ()

    def on_eeg(self, block: EegBlock) -> Sequence[Estimate]:
        return ()

    def tick(self, now: float) -> Sequence[Estimate]:
        """Called once a hop, after the samples that had arrived by `now`."""
        return ()

    def current(self, now: float) -> Sequence[Estimate]:
        """A fresh message for each retained topic that it owns."""
        return ()

    def flush(self, now: float) -> Sequence[Estimate]:
        """Answer whatever still waits for signal: the operator leaves, or the input ends."""
        return ()

    def snapshot(self, *, running: bool) -> State:
        """What is known of the person, which holds no time; with `running`, also all that an exact replay needs."""
        return {}

    def restore(self, state: State) -> None:
        """Take either kind of snapshot, which may have been made with other models."""
