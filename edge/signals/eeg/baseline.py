"""The operator's EEG at rest: what calibrates the cleaner, and what the features are relative to."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from edge.signals.base import HOP_S
from edge.signals.eeg.cleaning import Calibration, Cleaner, calibrate
from edge.signals.eeg.features import BANDS_HZ, FILLING_HOPS
from edge.signals.eeg.front import Filtered, FrontEnd
from edge.signals.eeg.montage import Mask
from edge.signals.eeg.quality import FEW_CHANNELS, FLAT_UV, SETTLING, enough
from edge.signals.eeg.spectra import SEGMENT_HOPS, Spectrum
from edge.signals.eeg.stateful import Stateful
from edge.state import State
from firmware_bridge.chunks import EegLayout, Floats

CALIBRATION_HOPS = 120  # only the first 30 s are held in memory; the rest passes through the cleaner as it comes
MIN_GOOD_SHARE = 0.7  # of the hops, for a channel to count as measured
MIN_CLEAN_SHARE = 0.5  # of the baseline's duration
MAX_BURST_SHARE = 0.45  # of the hops; blinks are no bursts, so they may come as often as they like
ARTIFACTS = "it held too much movement or muscle; rest, and take it again"
ALL_ALIKE = "all channels carry the same signal; check the reference, and for gel between the electrodes"
TOO_SHORT = "the EEG stopped or kept breaking off; check the stream, and take it again"


class Baseline(NamedTuple):
    layout: EegLayout
    measured: Mask  # (columns,): the channels that were good; the others have nothing to be compared with
    calibration: Calibration
    bands: Floats  # (bands, channels, channels): the covariance of the cleaned signal

    def snapshot(self) -> State:
        return {**self._asdict(), "layout": msgspec.to_builtins(self.layout)}

    @classmethod
    def restored(cls, state: State) -> Baseline:
        layout = msgspec.convert(state["layout"], EegLayout)
        return cls(layout, state["measured"], Calibration(*state["calibration"]), state["bands"])


class Span(NamedTuple):
    start: float
    duration_s: float


class BaselineTaker(Stateful):
    STATE = (
        *("seen", "tail", "_problems", "_held", "_good_hops", "_measured", "_calibration"),
        *("_previous", "_spectrum", "_run", "_segments", "_burst_hops", "_bands"),
    )

    def __init__(self, front: FrontEnd) -> None:
        self._front = front
        self._scalp = len(front.layout.channels)
        columns = self._scalp + len(front.layout.eog)
        self.seen = 0  # hops
        self.tail: list[Filtered] = []  # the last of them, which open the first window after the baseline
        self._problems: dict[str, int] = {}
        self._held: list[Floats | None] = []  # the hops that wait for the cleaner; None is one that cannot be used
        self._good_hops = np.zeros(columns, np.int64)
        self._measured: Mask = np.zeros(columns, bool)
        self._calibration: Calibration | None = None
        self._cleaner: Cleaner | None = None
        self._previous: Floats | None = None
        self._spectrum = Spectrum(front.rate_hz, self._scalp, BANDS_HZ)
        self._run = 0  # clean hops in a row
        self._segments = 0
        self._burst_hops = 0
        self._bands = np.zeros((len(BANDS_HZ), self._scalp, self._scalp), np.float32)

    def push(self, hop: Filtered) -> None:
        self.seen += 1
        self.tail = [] if hop.problem else [*self.tail[1 - FILLING_HOPS :], hop]
        if hop.problem:
            cause = TOO_SHORT if hop.problem is SETTLING else hop.problem.detail
            self._problems[cause] = self._problems.get(cause, 0) + 1
            self._held.append(None)
        else:
            self._good_hops += hop.good
            self._held.append(self._filled(hop))
        if self._calibration or self.seen - sum(self._problems.values()) >= CALIBRATION_HOPS:
            self._drain()

    def finish(self, duration_s: float) -> Baseline | str:
        """The baseline, or why it is refused."""
        expected = duration_s / HOP_S
        causes = Counter(self._problems) + Counter({TOO_SHORT: round(expected) - self.seen})
        if expected - causes.total() < MIN_CLEAN_SHARE * expected:
            return causes.most_common(1)[0][0]
        self._drain()
        assert self._calibration is not None
        if not enough(self._measured[: self._scalp]):
            return FEW_CHANNELS.detail
        if self._segments < MIN_CLEAN_SHARE * expected or self._burst_hops > MAX_BURST_SHARE * expected:
            return ARTIFACTS
        bands, measured = self._bands / self._segments, self._measured[: self._scalp]
        total = bands.sum(axis=0, dtype=np.float64)[np.ix_(measured, measured)]
        if np.diag(total).mean() - total.mean() < FLAT_UV**2:  # the power that the average reference leaves
            return ALL_ALIKE
        return Baseline(self._front.layout, self._measured, self._calibration, bands)

    def restore(self, state: State) -> None:
        super().restore(state)
        self.tail = [Filtered(*hop) for hop in self.tail]
        self._calibration = self._calibration and Calibration(*self._calibration)

    def _filled(self, hop: Filtered) -> Floats:
        """The hop with its faulty channels replaced, so that a passing fault costs neither the hop nor the channel."""
        if hop.good.all():
            return hop.samples_uv
        filled = hop.samples_uv * hop.good
        samples, reference = self._front.referencer(hop.good[: self._scalp])(filled[:, : self._scalp])
        filled[:, : self._scalp] = samples + reference[:, None]
        return filled

    def _drain(self) -> None:
        """Pass the held hops through the cleaner, which the first of them calibrate."""
        if self._calibration is None:
            hops = [hop for hop in self._held if hop is not None]
            self._measured = self._good_hops >= min(MIN_GOOD_SHARE * len(hops), self._good_hops[: self._scalp].max())
            self._calibration = calibrate(hops, self._front.rate_hz, self._measured, self._front.places)
        self._cleaner = self._cleaner or Cleaner(self._calibration, self._front.rate_hz, self._measured)
        for hop in self._held:
            cleaned, bursts = (None, 0) if hop is None else self._cleaner(self._previous, hop)
            self._burst_hops += bursts > 0
            self._previous = hop
            self._run = 0 if cleaned is None else self._run + 1
            if cleaned is not None:
                coefficients = self._spectrum.push(cleaned[:, : self._scalp])
                if self._run >= SEGMENT_HOPS:
                    self._bands += self._spectrum.covariances(coefficients)
                    self._segments += 1
        self._held = []
