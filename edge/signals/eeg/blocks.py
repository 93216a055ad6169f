"""Filtered hops in; blocks out, cleaned as far as one baseline allows."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import reduce

import numpy as np

from edge.signals.base import EegBlock, Problem
from edge.signals.eeg.baseline import EegRest
from edge.signals.eeg.cleaning import Cleaner
from edge.signals.eeg.front import FilteredHop, FrontEnd
from edge.signals.eeg.montage import Mask, per_mask
from edge.signals.eeg.quality import FEW_CHANNELS, SETTLING, enough
from edge.signals.eeg.spectra import SEGMENT_HOPS, Segment, Spectrum
from firmware_bridge.chunks import Floats

LASTING_HOPS = 3  # a shorter trouble only thins the window
ARTIFACTS = Problem("poor_signal", "movement, muscle or loose electrodes leave too little clean EEG")


class BlockMaker:
    """Cleans, references and transforms the hops of one stream against one baseline, or none."""

    def __init__(self, front: FrontEnd, rest: EegRest | None, lead_in: Iterable[FilteredHop] = ()) -> None:
        self._front, self._rest = front, rest
        self._scalp = len(front.layout.channels)
        self._previous: Floats | None = None
        self._trouble: Problem | None = None
        self._troubled_hops = 0
        self._spectrum = Spectrum(front.rate_hz, self._scalp)
        self._good: deque[Mask] = deque(maxlen=SEGMENT_HOPS)  # of the last clean hops in a row
        if rest:
            self._cleaner = per_mask(lambda good: Cleaner(rest.calibration, front.rate_hz, good))
        self._lead_in: tuple[EegBlock, ...] = ()
        self._lead_in = tuple(self.push(hop, None) for hop in lead_in)

    @property
    def problem(self) -> Problem | None:
        """What has been wrong with the stream for more than a moment."""
        return self._trouble if self._troubled_hops >= LASTING_HOPS else None

    def push(self, hop: FilteredHop, baseline_problem: Problem | None) -> EegBlock:
        """Of several problems, the block names the one that the user should mend first."""
        settling = hop.problem is SETTLING
        samples_uv, good, rejection = self._clean(hop)
        self._trouble = None if settling else rejection
        self._troubled_hops = self._troubled_hops + 1 if self._trouble else 0

        samples_uv, good = samples_uv[:, : self._scalp], good[: self._scalp]
        referencer = self._front.referencer(good)
        lead_in, self._lead_in = self._lead_in, ()
        return EegBlock(
            self._front.layout.channels,
            self._front.rate_hz,
            hop.start + np.arange(1, len(samples_uv) + 1) * ((hop.end - hop.start) / len(samples_uv)),
            *referencer(samples_uv),
            usable=np.zeros_like(good) if rejection else referencer.usable,
            continuous=not settling,
            time=hop.end,
            problem=self.problem or baseline_problem or (SETTLING if settling else None),
            baseline=self._rest,
            segment=self._segment(samples_uv, None if rejection else good),
            lead_in=lead_in,
        )

    def _clean(self, hop: FilteredHop) -> tuple[Floats, Mask, Problem | None]:
        previous, self._previous = self._previous, None
        if hop.problem or self._rest is None:
            return hop.samples_uv, hop.good, hop.problem
        good = hop.good & self._rest.measured
        if not enough(good[: self._scalp]):
            return hop.samples_uv, good, FEW_CHANNELS
        self._previous = hop.samples_uv * good  # a channel that comes back must not bring its fault along
        cleaned = self._cleaner(good)(previous, hop.samples_uv).samples_uv
        return (hop.samples_uv, good, ARTIFACTS) if cleaned is None else (cleaned, good, None)

    def _segment(self, samples_uv: Floats, good: Mask | None) -> Segment | None:
        if good is None or self._rest is None:
            self._good.clear()
            return None
        self._good.append(good)
        coefficients = self._spectrum.push(samples_uv)
        return Segment(coefficients, reduce(np.logical_and, self._good)) if len(self._good) == SEGMENT_HOPS else None
