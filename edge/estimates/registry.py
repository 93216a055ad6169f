"""Every estimator and kind of model that a station runs. A new one takes a line here."""

from __future__ import annotations

from typing import Any

from edge.estimates.base import Estimator
from edge.estimates.confidence import estimator as confidence
from edge.estimates.models import ModelKind, ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.estimates.trust import estimator as trust
from edge.estimates.workload import estimator as workload
from edge.estimates.workload.recommendation import RecommendationEstimator

MODEL_KINDS: tuple[ModelKind[Any], ...] = (*trust.MODEL_KINDS, *workload.MODEL_KINDS, *confidence.MODEL_KINDS)


def build_estimators(registry: ModelRegistry, options: EstimateOptions) -> list[Estimator]:
    load = workload.WorkloadEstimator(registry, options)
    return [
        trust.TrustEstimator(registry, options.areas),
        load,
        RecommendationEstimator(registry, options, load),
        confidence.ConfidenceEstimator(registry, options),
    ]
