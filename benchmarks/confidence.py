"""Morlet band power beside MNE's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, cpu_seconds
from edge.signals.epochs.morlet import MorletPower
from tests.support.decisions import mne_band_power
from tests.support.eeg import CAP_64, simulated_eeg

RATE_HZ = 250


def rows() -> Iterator[Row]:
    epoch = np.ascontiguousarray(simulated_eeg(CAP_64, RATE_HZ, 3, offset_uv=0).T)
    power = MorletPower(RATE_HZ, epoch.shape[1])
    ours, theirs = cpu_seconds(lambda: power(epoch), 50), cpu_seconds(lambda: mne_band_power(epoch, RATE_HZ), 5)
    yield Row("Morlet band power, 64 channels x 3 s", ours * 1e3, "ms", "MNE", theirs * 1e3, at_least=50)
    error = np.abs(power(epoch) / mne_band_power(epoch, RATE_HZ) - 1).max()
    yield Row("Morlet band power, largest difference from MNE's", error * 100, "%", at_most=0.1)
    yield Row("Morlet band power, set-up", cpu_seconds(lambda: MorletPower(RATE_HZ, epoch.shape[1])) * 1e3, "ms")
