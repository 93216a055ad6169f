"""The `confidence` message: one for each decision."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import msgspec

from edge.estimators.base import Estimator
from edge.estimators.shelf import ModelKind, Shelf
from edge.messages import Confidence
from firmware_bridge.events import Arrival, Decision

MODEL_KINDS: tuple[ModelKind[Any], ...] = (ModelKind("confidence", None, lambda model: model),)


class ConfidenceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[confidence]` section."""

    review_rate: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.2  # the share of a person's decisions to flag


class ConfidenceEstimator(Estimator):
    name = "confidence"

    def __init__(self, shelf: Shelf, signals: Collection[str], settings: ConfidenceSettings) -> None:
        self._withheld = shelf.withheld.get("confidence")

    def on_event(self, arrival: Arrival) -> Sequence[Confidence]:
        if not isinstance(arrival.event, Decision):
            return ()
        return [Confidence(time=arrival.time, event=arrival.event.id, reason="no_model", detail=self._withheld)]
