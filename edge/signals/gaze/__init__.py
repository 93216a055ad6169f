"""Gaze and pupil: samples onto a grid, then events, eye quality, and features for the models."""

from edge.signals.gaze.pupil import PUPIL_FEATURES
from edge.signals.gaze.scanning import GAZE_FEATURES, gaze_features
from edge.signals.gaze.signal import GazeSignal

__all__ = ["GAZE_FEATURES", "PUPIL_FEATURES", "GazeSignal", "gaze_features"]
