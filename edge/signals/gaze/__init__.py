"""Gaze chunks in, clean blocks out: samples onto a `grid`, each eye's `quality`, then the `pupil` and its blinks."""

from importlib import import_module
from typing import Any

from edge.signals.gaze.signal import GazeSignal

__all__ = ["GazeSignal"]


def __getattr__(name: str) -> Any:
    if name not in ("GAZE_FEATURES", "PUPIL_FEATURES", "gaze_features"):
        raise AttributeError(name)
    module = "workload.pupil_features" if name == "PUPIL_FEATURES" else "trust.gaze_features"
    return getattr(import_module(f"edge.estimates.{module}"), name)
