"""The workload model's inputs: the same numbers from any montage, all relative to the operator's baseline.

Two views of each band are given. Regional power is the log of each channel's power over its baseline, pooled by
distance to fixed points of the scalp. The tangent vector (Barachant et al. 2012) is the matrix logarithm of the
covariance at fixed sites, which splines estimate from whatever electrodes there are, whitened by its baseline.
Neither changes with the amplifier's gain or reference.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edge.signals.eeg.montage import Mask, per_mask, positions
from edge.signals.eeg.spectra import SEGMENT_HOPS, SEGMENT_S, Spectrum, Window
from edge.signals.eeg.stateful import Stateful
from firmware_bridge.chunks import Floats

KIND = "eeg-workload"
WINDOW_S = 4.0
BANDS_HZ = ((2, 4), (4, 8), (8, 11), (11, 14), (14, 20), (20, 30), (30, 45))
REGIONS = {"frontal": ("AFz",), "central": ("Cz",), "temporal": ("T7", "T8"), "posterior": ("POz",)}
REGION_FOCUS = 5.0  # a channel 45 degrees from a region's centre weighs a quarter of one at it
MIN_PLACED = 3
BEHIND_Y = -0.2  # the CP and TP rows and all behind them
MIN_SEGMENTS = 5  # of the 13 in a window

WORKLOAD_FEATURES: dict[str, Any] = {
    "version": 1,
    "window_s": WINDOW_S,
    "segment_s": SEGMENT_S,
    "bands_hz": BANDS_HZ,
    "names": [f"{region} {low}-{high} Hz" for low, high in BANDS_HZ for region in REGIONS],
}


def supports_workload(places: Floats) -> bool:
    """Whether electrodes at these places will do. The model rests mostly on rhythms from the back of the head."""
    return bool(np.isfinite(places[:, 0]).sum() >= MIN_PLACED and (places[:, 1] < BEHIND_Y).any())


class Projection:
    """How to read the features from one set of channels, and what the baseline was, seen through the same set."""

    def __init__(self, places: Floats, used: Mask, baseline: Floats) -> None:
        """`baseline` is the (bands, channels, channels) covariance at rest."""
        self.used = used
        self.reference = ((np.eye(len(used)) - used[:, None] / used.sum()) * used).astype(np.float32)
        power = np.einsum("bij,ij->bj", baseline @ self.reference, self.reference)
        self.per_baseline = np.divide(1, power, out=np.zeros_like(power), where=used & (power > 0))
        nearness = [(places[used] @ positions(centres).T).max(axis=1) for centres in REGIONS.values()]
        weights = np.exp(REGION_FOCUS * np.array(nearness).T)
        self.pooling = (weights / weights.sum(axis=0)).astype(np.float32)  # (used, regions)


class WorkloadFeatures(Stateful):
    STATE = ("_spectrum", "_window", "_recent")

    def __init__(self, places: Floats, rate_hz: float, baseline: Floats) -> None:
        self._places = places
        self._placed = np.isfinite(places[:, 0])
        self._spectrum = Spectrum(rate_hz, len(places), BANDS_HZ)
        self._window = Window(WINDOW_S, (len(BANDS_HZ) + 1, len(places)))
        self._recent = np.zeros(len(places), np.int64)  # for how many hops each channel has been good
        self._projection = per_mask(
            lambda used: Projection(places, used, baseline) if supports_workload(places[used]) else None
        )

    def clear(self) -> None:
        self._window.clear()
        self._recent[:] = 0

    def push(self, samples_uv: Floats, good: Mask) -> Floats | None:
        """The features of the window that ends with this hop, or None if too little of it is good."""
        coefficients = self._spectrum.push(samples_uv)
        self._recent = (self._recent + 1) * (good & self._placed)
        projection = self._projection(self._recent >= SEGMENT_HOPS)
        if projection is None:
            total = self._window.push(0.0)
        else:
            ratios = self._spectrum.powers(coefficients @ projection.reference) * projection.per_baseline
            total = self._window.push(np.vstack((ratios, projection.used)))
        projection = self._projection(total[-1] >= MIN_SEGMENTS)
        if projection is None:
            return None
        total = total[:, projection.used]
        return (np.log(total[:-1] / total[-1] + 1e-6) @ projection.pooling).ravel()
