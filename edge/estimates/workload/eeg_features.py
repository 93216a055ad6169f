"""Moved to tangent_features."""

from edge.estimates.workload.tangent_features import TANGENT_FEATURES, TangentFeatures

EegFeatures, WORKLOAD_FEATURES = TangentFeatures, TANGENT_FEATURES
