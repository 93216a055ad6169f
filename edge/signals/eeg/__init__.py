"""EEG chunks in, clean blocks out.

hops -> steps -> filters -> quality make the `front` end; `baseline` calibrates `cleaning`, which `blocks` applies;
`signal` puts them together.
"""

from edge.signals.eeg.signal import EegSignal

__all__ = ["EegSignal"]
