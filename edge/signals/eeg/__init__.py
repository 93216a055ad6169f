"""EEG chunks in, clean blocks out.

hops -> steps -> filters -> quality make the `front` end; `baseline` calibrates `cleaning`, which `blocks` applies;
`signal` puts them together.
"""

from importlib import import_module
from typing import Any

from edge.signals.eeg.signal import EegSignal

__all__ = ["EegSignal"]


def __getattr__(name: str) -> Any:
    if name != "WORKLOAD_FEATURES":
        raise AttributeError(name)
    return getattr(import_module("edge.estimates.workload.eeg_features"), name)
