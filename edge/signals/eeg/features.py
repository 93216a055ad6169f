"""The workload model's inputs: the same numbers from any montage, all relative to the operator's baseline.

There are two views. Regional power is the log of each channel's band power over its baseline, pooled by nearness to
fixed points of the scalp. The tangent vector (Barachant et al. 2012) is the matrix logarithm of a band's covariance,
whitened by its baseline, at fixed sites that splines estimate from whatever electrodes there are.
Neither changes with the amplifier's gain or reference.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edge.signals.eeg.montage import Mask, per_mask, positions, spline
from edge.signals.eeg.spectra import SEGMENT_HOPS, SEGMENT_S, Spectrum, Window
from edge.signals.eeg.stateful import Stateful
from firmware_bridge.chunks import Floats

KIND = "eeg-workload"
WINDOW_S = 4.0
MIN_SEGMENTS = 5  # of the 13 in a window
FILLING_HOPS = SEGMENT_HOPS + MIN_SEGMENTS - 1
MIN_LOG_POWER = -2.0  # a seventh of the baseline in all bands and regions is lost contact, not effort
MIN_PLACED = 3
BEHIND_Y = -0.2  # the CP and TP rows and all behind them

BANDS_HZ = ((2, 4), (4, 8), (8, 11), (11, 14), (14, 30), (30, 45))
REGIONS = {
    "prefrontal": ("Fpz",),
    "frontocentral": ("FCz",),
    "temporal": ("T7", "T8"),
    "parietal": ("Pz",),
    "occipital": ("Oz",),
}
REGION_FOCUS = 8.0  # a channel 35 degrees from a region's centre weighs a quarter of one at it

# Under one ridge penalty, a feature's scale is how far it is trusted beforehand. Posterior alpha falls with effort on
# any headset, while the lowest and highest bands hold as much eye and muscle as brain.
REGION_SCALES = np.ones((len(BANDS_HZ), len(REGIONS)), np.float32)
REGION_SCALES[[0, -1]] = 0.5
REGION_SCALES[BANDS_HZ.index((8, 11)), -2:] = 4.0

TANGENT_BANDS = slice(1, -1)
SITES = ("Fp1", "Fp2", "Fz", "T7", "C3", "C4", "T8", "P7", "Pz", "P8", "O1", "O2")
RIDGE = 0.1  # of the mean site's power: directions that a montage cannot see, or that hold only noise, then give zero
_IDENTITY = np.eye(len(SITES), dtype=np.float32)
_ROWS, _COLUMNS = np.triu_indices(len(SITES))
_PAIRS = _ROWS * len(SITES) + _COLUMNS
_PAIR_SCALES = np.where(_ROWS == _COLUMNS, 1, 2**0.5).astype(np.float32)

WORKLOAD_FEATURES: dict[str, Any] = {
    "version": 1,
    "window_s": WINDOW_S,
    "segment_s": SEGMENT_S,
    "regional_power": {"bands_hz": BANDS_HZ, "regions": REGIONS, "focus": REGION_FOCUS},
    "tangent": {"bands_hz": BANDS_HZ[TANGENT_BANDS], "sites": SITES, "ridge": RIDGE},
    "count": REGION_SCALES.size + len(BANDS_HZ[TANGENT_BANDS]) * len(_PAIRS),
}


def supports_workload(places: Floats) -> bool:
    """Whether electrodes at these places will do. The model rests mostly on rhythms from the back of the head."""
    return bool(np.isfinite(places[:, 0]).sum() >= MIN_PLACED and (places[:, 1] < BEHIND_Y).any())


class Projection:
    """How to read the features from one set of channels.

    The baseline is seen through the same set, so losing an electrode does not look like a change in the operator.
    """

    def __init__(self, places: Floats, used: Mask, baseline: Floats) -> None:
        """`baseline` is the (bands, channels, channels) covariance at rest."""
        average = used[:, None] / used.sum()
        to_sites = np.zeros((len(used), len(SITES)))
        to_sites[used] = spline(places[used], positions(SITES))
        to_sites -= to_sites.mean(axis=1, keepdims=True)
        self.used = used[None].astype(np.float32)
        self.average = average.astype(np.float32)  # (channels, 1)
        self.to_sites = to_sites.astype(np.float32)  # (channels, sites)

        reference = (np.eye(len(used)) - average) * used
        power = np.einsum("bij,ij->bj", baseline @ reference, reference)
        self.per_baseline = np.divide(1, power, out=np.zeros_like(power), where=power > 0).astype(np.float32)
        nearness = np.array([(places[used] @ positions(centres).T).max(axis=1) for centres in REGIONS.values()])
        self.pooling = np.zeros((len(used), len(REGIONS)), np.float32)
        self.pooling[used] = np.exp(REGION_FOCUS * nearness.T)
        self.pooling /= self.pooling.sum(axis=0)

        at_rest = to_sites.T @ baseline[TANGENT_BANDS] @ to_sites
        ridge = RIDGE * np.einsum("bii->b", at_rest)[:, None, None] / len(SITES) * _IDENTITY
        self.ridge = ridge.astype(np.float32)
        self.whiten = _inverse_root(at_rest + ridge).astype(np.float32)


class WorkloadFeatures(Stateful):
    STATE = ("_spectrum", "_powers", "_covariances", "_segments", "_good_hops")

    def __init__(self, places: Floats, rate_hz: float, baseline: Floats) -> None:
        self._placed = np.isfinite(places[:, 0])
        self._spectrum = Spectrum(rate_hz, len(places), BANDS_HZ)
        self._powers = Window(WINDOW_S, (len(BANDS_HZ) + 1, len(places)))  # the last row counts each one's segments
        self._covariances = Window(WINDOW_S, (len(BANDS_HZ[TANGENT_BANDS]), len(SITES), len(SITES)))
        self._segments = Window(WINDOW_S, ())
        self._good_hops = np.zeros(len(places), np.int64)  # in a row, for each channel
        self._projection = per_mask(
            lambda used: Projection(places, used, baseline) if supports_workload(places[used]) else None
        )

    def clear(self) -> None:
        for window in (self._powers, self._covariances, self._segments):
            window.clear()
        self._good_hops[:] = 0

    def push(self, samples_uv: Floats, good: Mask) -> Floats | None:
        """The features of the window that ends with this hop, or None if too little of it is good."""
        coefficients = self._spectrum.push(samples_uv)
        self._good_hops = (self._good_hops + 1) * (good & self._placed)
        view = self._projection(self._good_hops >= SEGMENT_HOPS)
        segment = self._relative(coefficients, view) if view else (0.0, 0.0)
        powers, covariances = self._powers.push(segment[0]), self._covariances.push(segment[1])
        segments = self._segments.push(view is not None)

        view = self._projection(powers[-1] >= MIN_SEGMENTS)
        if view is None:
            return None
        regional = np.log((powers[:-1] + 1e-6) / (powers[-1] + 1e-6)) @ view.pooling
        if regional.sum() < regional.size * MIN_LOG_POWER:
            return None
        return np.concatenate((regional * REGION_SCALES, tangent_vectors(covariances / segments)), axis=None)

    def _relative(self, coefficients: Floats, view: Projection) -> tuple[Floats, Floats]:
        """One segment over the baseline: the channels' band powers, and the sites' covariances."""
        ratios = self._spectrum.powers(coefficients - coefficients @ view.average) * view.per_baseline
        covariances = self._spectrum.covariances(coefficients @ view.to_sites, TANGENT_BANDS)
        return np.concatenate((ratios, view.used)), view.whiten @ (covariances + view.ridge) @ view.whiten


def _inverse_root(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors / np.sqrt(values)[:, None, :]) @ vectors.mT


def tangent_vectors(covariances: Floats) -> Floats:
    """(bands, pairs of sites) from whitened covariances, with the logarithm's first Padé approximant.

    That is 2 (A - I) / (A + I), within 4% for eigenvalues from a half to two. It needs no eigendecomposition, and it
    levels off at 2, so no artifact can weigh without limit.
    """
    logarithms = 2 * _IDENTITY - 4 * np.linalg.inv(covariances + _IDENTITY)
    return logarithms.reshape(len(logarithms), -1).take(_PAIRS, axis=1) * _PAIR_SCALES
