"""Gaze chunks in, clean blocks out: samples onto a `grid`, each eye's `quality`, then the `pupil` and its blinks."""

from edge.signals.gaze.features import gaze_features
from edge.signals.gaze.signal import GazeSignal

__all__ = ["GazeSignal", "gaze_features"]
