"""Welch's method, one new segment a hop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge.signals.base import HOP_S
from edge.signals.eeg.stateful import Stateful
from firmware_bridge.chunks import Floats

SEGMENT_S = 1.0  # so the bins are whole hertz
SEGMENT_HOPS = round(SEGMENT_S / HOP_S)

Bands = Sequence[tuple[int, int]]  # in hertz, adjoining; each includes its lower edge and not its upper


class Spectrum(Stateful):
    """The Fourier coefficients of the last second under a Hann window, for just the bins that the bands hold."""

    STATE = ("_segment",)

    def __init__(self, rate_hz: float, channels: int, bands: Bands) -> None:
        length, lowest = round(rate_hz * SEGMENT_S), bands[0][0]
        self._transform = _transform(length, lowest, bands[-1][1])
        self._segment = np.zeros((length, channels), np.float32)
        hz = lowest + np.arange(len(self._transform)) // 2
        self._membership = np.array([(low <= hz) & (hz < high) for low, high in bands], np.float32)  # (bands, rows)

    def push(self, samples_uv: Floats) -> Floats:
        """(rows, channels): a cosine and a sine row for each bin, scaled so that squares are µV²."""
        self._segment = np.concatenate((self._segment[len(samples_uv) :], samples_uv))
        return self._transform @ self._segment

    def powers(self, coefficients: Floats) -> Floats:
        """(bands, channels) in µV²."""
        return self._membership @ (coefficients * coefficients)

    def covariances(self, coefficients: Floats, bands: slice = slice(None)) -> Floats:
        """(bands, channels, channels) in µV²."""
        return (np.ascontiguousarray(coefficients.T) * self._membership[bands, None, :]) @ coefficients


class Window(Stateful):
    """The sum of one array over the segments that lie wholly within a window."""

    STATE = ("_segments", "_next")

    def __init__(self, window_s: float, shape: tuple[int, ...]) -> None:
        self.length = round(window_s / HOP_S) - SEGMENT_HOPS + 1
        self._segments = np.zeros((self.length, *shape), np.float32)
        self._next = 0

    def push(self, values: Floats | float) -> Floats:
        self._segments[self._next] = values
        self._next = (self._next + 1) % self.length
        total: Floats = np.add.reduce(self._segments)
        return total

    def clear(self) -> None:
        self._segments[:] = 0


@lru_cache(maxsize=4)
def _transform(length: int, low_hz: int, high_hz: int) -> Floats:
    phase = 2 * np.pi * np.arange(length) / length
    hann = 0.5 - 0.5 * np.cos(phase)
    angles = np.outer(np.arange(low_hz, high_hz), phase)
    waves = np.stack((np.cos(angles), np.sin(angles)), axis=1).reshape(-1, length)
    return (waves * hann * np.sqrt(2 / (length * (hann @ hann)))).astype(np.float32)


@lru_cache(maxsize=8)
def cosines(length: int, rate_hz: float, below_hz: float) -> tuple[Floats, Floats]:
    """The orthonormal DCT of a short stretch as (rows, length), up to a frequency, and each row's frequency."""
    hz = np.arange(length) * rate_hz / (2 * length)
    orders = np.flatnonzero(hz < below_hz)
    rows = np.cos(np.pi * np.outer(orders, np.arange(length) + 0.5) / length)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32), hz[orders]
