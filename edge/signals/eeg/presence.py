"""Whether the electrodes are on a head, from the shape of the signal alone: its size may be anything."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from edge.signals.eeg.filters import LOW_PASS_HZ
from edge.signals.eeg.spectra import cosines
from firmware_bridge.chunks import Floats

SLOW_HZ = 13.0
MIN_SLOW_EXCESS = 1.3  # the share of power under SLOW_HZ, over the share that white noise has
SHARED_HZ = 45.0
MIN_CORRELATION = 0.1  # RMS over pairs of channels: unrelated noise gives 0.05, a headband 0.3 and a cap 0.5
MAX_REMEMBERED = 0.3  # of that correlation, so that it fades within 3 s however high it was
MAX_COMPARED = 12  # channels; more would only cost time
SMOOTHING = 0.1  # a memory of some 2.5 s


class OnHeadDetector:
    """A brain puts most of its power in slow waves, and each of its sources reaches several electrodes.

    An electrode in the air gives white noise once the hum is gone, or a drift that is all its own.
    """

    def __init__(self, channels: int, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._white_share = (SLOW_HZ + 1) / min(rate_hz / 2, LOW_PASS_HZ)  # a hop's coarse bins reach past the edge
        self._compared = slice(0, channels, -(-channels // MAX_COMPARED))
        count = len(range(channels)[self._compared])
        self._pairs = ((1 - np.eye(count)) / np.sqrt(count * (count - 1))).astype(np.float32)
        self._correlations = np.zeros_like(self._pairs)  # scaled by `_pairs`, so that its norm is their RMS
        self._correlation = 0.0
        self._slow_excess = 0.0
        self._hops = 0

    @property
    def slow(self) -> bool:
        return self._slow_excess >= MIN_SLOW_EXCESS

    @property
    def shared(self) -> bool:
        return self._correlation >= MIN_CORRELATION

    def push(self, filtered_uv: Floats, slow_share: float) -> None:
        """`slow_share` is the median channel's share of power under SLOW_HZ in this (n, columns) hop."""
        self._hops += 1
        weight = max(SMOOTHING, 1 / self._hops)
        self._slow_excess += weight * (slow_share / self._white_share - self._slow_excess)
        waves = _flattener(len(filtered_uv), self._rate_hz) @ filtered_uv[:, self._compared]
        waves /= np.sqrt(np.vecdot(waves.T, waves.T) + 1e-30)
        self._correlations *= (1 - weight) * MAX_REMEMBERED / max(self._correlation, MAX_REMEMBERED)
        self._correlations += weight * self._pairs * (waves.T @ waves)
        self._correlation = math.sqrt(np.vdot(self._correlations, self._correlations))


@lru_cache(maxsize=4)
def _flattener(length: int, rate_hz: float) -> Floats:
    """Undoes a 1/f slope. A few slow waves would correlate by chance; many waves of like size do not."""
    rows, hz = cosines(length, rate_hz, SHARED_HZ)
    return (rows * np.sqrt(hz)[:, None]).astype(np.float32)
