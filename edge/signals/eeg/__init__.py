"""EEG chunks in; cleaned blocks and workload features out.

hops -> steps -> filters -> quality make the `front` end; `baseline` calibrates `cleaning` and `features`, which the
`reader` applies; `signal` puts them together.
"""

from edge.signals.eeg.features import WORKLOAD_FEATURES
from edge.signals.eeg.signal import EegSignal

__all__ = ["WORKLOAD_FEATURES", "EegSignal"]
