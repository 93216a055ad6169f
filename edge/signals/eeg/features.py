"""Moved to edge.estimates.workload.eeg_features. It goes with edge.signals.frames."""

from importlib import import_module
from typing import Any

KIND = "eeg-workload"


def __getattr__(name: str) -> Any:
    return getattr(import_module("edge.estimates.workload.eeg_features"), name)
