"""Logistic regression in which some weights are given, because the study cannot tell them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier
from sklearn.linear_model import LogisticRegression

from firmware_bridge.chunks import Floats


class KnownWeights(LogisticRegression):
    """The other features are scaled and fitted without the known ones. `coef_` is in the features' own units."""

    def __init__(self, weights: Sequence[float], neutral: Floats, C: float) -> None:
        """`weights` is 0 for each feature to be fitted. The others add `weight * (value - neutral)` to the log-odds."""
        super().__init__(C=C)
        self.weights = weights
        self.neutral = neutral

    def fit(self, values: Floats, labels: Floats, sample_weight: Floats | None = None) -> KnownWeights:
        unknown = np.equal(self.weights, 0)
        scale = np.zeros(len(unknown))
        scale[unknown] = 1 / values[:, unknown].std(axis=0)
        fitted = LogisticRegression(C=self.C).fit(values * scale, labels, sample_weight)
        self.classes_, self.coef_ = fitted.classes_, fitted.coef_ * scale + self.weights
        self.intercept_ = fitted.intercept_ - np.dot(self.weights, self.neutral)
        return self


update_registered_converter(
    KnownWeights,
    "KnownWeights",
    calculate_linear_classifier_output_shapes,
    convert_sklearn_linear_classifier,
    options={"zipmap": [True, False], "nocl": [True, False], "raw_scores": [True, False]},
)
