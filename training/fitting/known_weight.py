"""Logistic regression in which one weight is given, because the study cannot tell it."""

from __future__ import annotations

from skl2onnx import update_registered_converter
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier
from sklearn.linear_model import LogisticRegression

from firmware_bridge.chunks import Floats


class KnownWeight(LogisticRegression):
    """The other features are scaled and fitted without the known one. `coef_` is in the features' own units."""

    def __init__(self, column: int, weight: float, neutral: float, C: float) -> None:
        """The known feature adds `weight * (value - neutral)` to the log-odds."""
        super().__init__(C=C)
        self.column = column
        self.weight = weight
        self.neutral = neutral

    def fit(self, values: Floats, labels: Floats, sample_weight: Floats | None = None) -> KnownWeight:
        scale = 1 / values.std(axis=0)
        scale[self.column] = 0
        fitted = LogisticRegression(C=self.C).fit(values * scale, labels, sample_weight)
        self.classes_, self.coef_ = fitted.classes_, fitted.coef_ * scale
        self.coef_[0, self.column] = self.weight
        self.intercept_ = fitted.intercept_ - self.weight * self.neutral
        return self


update_registered_converter(
    KnownWeight,
    "KnownWeight",
    calculate_linear_classifier_output_shapes,
    convert_sklearn_linear_classifier,
    options={"zipmap": [True, False], "nocl": [True, False], "raw_scores": [True, False]},
)
