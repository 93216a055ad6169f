"""Filtered hops in; cleaned blocks and workload features out, as far as one baseline allows."""

from __future__ import annotations

import numpy as np

from edge.signals.base import EegBlock
from edge.signals.eeg.baseline import Baseline
from edge.signals.eeg.cleaning import Cleaner
from edge.signals.eeg.features import FILLING_HOPS, WorkloadFeatures
from edge.signals.eeg.front import Filtered, FrontEnd
from edge.signals.eeg.montage import Mask, per_mask
from edge.signals.eeg.quality import FEW_CHANNELS, SETTLING, Problem, enough
from edge.signals.eeg.stateful import Stateful
from firmware_bridge.chunks import Floats

LASTING_HOPS = 3  # a shorter trouble only thins the window

FILLING = Problem("warming_up", "the first window is filling")
ARTIFACTS = Problem("poor_signal", "movement, muscle or loose electrodes leave too little clean EEG")


class Reader(Stateful):
    STATE = ("_previous", "_trouble", "_troubled_hops", "_hops", "_features")

    def __init__(self, front: FrontEnd, baseline: Baseline | None) -> None:
        self._front, self._baseline = front, baseline
        self._scalp = len(front.layout.channels)
        self._previous: Floats | None = None
        self._trouble: Problem | None = None
        self._troubled_hops = 0
        self._hops = 0  # since the filters settled or the baseline ended
        self._features: WorkloadFeatures | None = None
        if baseline:
            self._cleaner = per_mask(lambda good: Cleaner(baseline.calibration, front.rate_hz, good))
            self._features = WorkloadFeatures(front.places, front.rate_hz, baseline.bands)

    @property
    def problem(self) -> Problem | None:
        """What has been wrong with the stream for more than a moment."""
        return Problem(*self._trouble) if self._trouble and self._troubled_hops >= LASTING_HOPS else None

    def push(self, hop: Filtered) -> tuple[EegBlock, Floats | Problem]:
        """The block, and the window's features or why there are none."""
        settling = hop.problem is SETTLING
        samples_uv, good, problem = self._clean(hop)
        self._hops = 0 if settling else self._hops + 1
        self._trouble = None if settling else problem
        self._troubled_hops = self._troubled_hops + 1 if self._trouble else 0

        good = good[: self._scalp]
        referencer = self._front.referencer(good)
        referenced_uv, reference_uv = referencer(samples_uv[:, : self._scalp])
        usable = np.zeros_like(good) if problem else referencer.usable
        times = hop.start + np.arange(1, len(samples_uv) + 1) * ((hop.end - hop.start) / len(samples_uv))
        block = EegBlock(
            self._front.layout.channels, self._front.rate_hz, times, referenced_uv, reference_uv, usable, not settling
        )
        if self._features is None:
            return block, FILLING
        if settling:
            self._features.clear()
            return block, SETTLING
        values = self._features.push(samples_uv[:, : self._scalp], good & usable)
        if values is None:
            return block, FILLING if self._hops < FILLING_HOPS else ARTIFACTS
        return block, values

    def _clean(self, hop: Filtered) -> tuple[Floats, Mask, Problem | None]:
        previous, self._previous = self._previous, None
        if hop.problem or self._baseline is None:
            return hop.samples_uv, hop.good, hop.problem
        good = hop.good & self._baseline.measured
        if not enough(good[: self._scalp]):
            return hop.samples_uv, good, FEW_CHANNELS
        self._previous = hop.samples_uv * good  # a channel that comes back must not bring its fault along
        cleaned = self._cleaner(good)(previous, hop.samples_uv).samples_uv
        return (hop.samples_uv, good, ARTIFACTS) if cleaned is None else (cleaned, good, None)
