"""Trust in the automation and self-confidence, from trials, reports and gaze."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edge.estimators.base import Estimator
from edge.estimators.shelf import ModelKind, Shelf
from edge.messages import Estimate, SelfConfidence, Trust
from firmware_bridge.events import Arrival, Report, Trial

MODEL_KINDS: tuple[ModelKind[Any], ...] = ()


class TrustEstimator(Estimator):
    name = "trust"

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def on_event(self, arrival: Arrival) -> Sequence[Estimate]:
        return self.current(arrival.time) if isinstance(arrival.event, Trial | Report) else ()

    def current(self, now: float) -> Sequence[Estimate]:
        return [Trust(time=now, reason="no_model"), SelfConfidence(time=now, reason="no_model")]
