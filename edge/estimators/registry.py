"""Every estimator and kind of model that a station runs. A new one takes a line here."""

from __future__ import annotations

from typing import Any

import msgspec

from edge.estimators import confidence, recommendation, trust, workload
from edge.estimators.base import Estimator
from edge.estimators.shelf import ModelKind, Shelf

MODEL_KINDS: tuple[ModelKind[Any], ...] = (*trust.MODEL_KINDS, *workload.MODEL_KINDS, *confidence.MODEL_KINDS)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that bear on estimates."""

    signals: tuple[str, ...] = ()  # of "eeg" and "gaze", those that the station has
    steady_lighting: bool = False
    queue: recommendation.QueueSettings = recommendation.QueueSettings()
    decisions: confidence.ConfidenceSettings = confidence.ConfidenceSettings()


def build_estimators(shelf: Shelf, options: Options) -> list[Estimator]:
    load = workload.WorkloadEstimator(shelf, options.signals, options.steady_lighting)
    return [
        trust.TrustEstimator(shelf),
        load,
        recommendation.RecommendationEstimator(shelf, options.queue, load),
        confidence.ConfidenceEstimator(shelf, options.signals, options.decisions),
    ]
