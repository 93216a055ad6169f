"""How well cleaning works beside meegkit's ASR: simulated artifacts added to real EEG. It needs OPSTATE_DATA.

Both calibrate on the same first 20 s, artifacts included, and then get a hop at a time. What is left is the power of
the difference from the signal before the artifacts were added, so EEG that is taken out counts against the cleaner.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.eeg import BASELINE_S, meegkit_cleaner
from benchmarks.harness import Row
from edge.signals.base import HOP_S
from tests.support.eeg import CAP_19, band_powers, eegmat_rest, run_eeg
from training.fitting.eeg_artifacts import blinks, bursts

RATE_HZ, DURATION_S = 125, 78
PEOPLE = [number for number in range(36) if number % 6 in (3, 5)]  # none was looked at in setting the thresholds
CUTOFFS = (5, 20)  # meegkit's default, and the one that is usually advised
SPLIT = round(BASELINE_S / HOP_S)


def rows() -> Iterator[Row]:
    if "OPSTATE_DATA" not in os.environ:
        return
    results = np.array([_person(eeg) for eeg in eegmat_rest(Path(os.environ["OPSTATE_DATA"]), PEOPLE, DURATION_S)])
    means = 100 * results.mean(axis=0)  # (measures, cleaners)
    measures = {"power of added blinks left": 20, "power of added bursts left": 20}
    table = [*zip(measures.items(), means, strict=False), (("change in clean EEG, worst band", 5), means[2:].max(0))]
    for (work, limit), (ours, *peers) in table:
        for cutoff, theirs in zip(CUTOFFS, peers, strict=True):
            yield Row(f"EEG cleaning: {work}", ours, "%", f"meegkit ASR, cutoff {cutoff}", theirs, at_most=limit)


def _person(eeg: np.ndarray) -> list[list[float]]:
    """For each cleaner: the share of blinks left, that of bursts, and each band's change when nothing was added."""
    truth, *cleaned = _versions(eeg)
    changes = [np.abs(band_powers(each, RATE_HZ) / band_powers(truth, RATE_HZ) - 1) for each in cleaned]
    left = []
    for artifact in (blinks, bursts):
        dirty, *cleaned = _versions(eeg + artifact(CAP_19, RATE_HZ, len(eeg)))
        left.append([np.sum((each - truth) ** 2) / np.sum((dirty - truth) ** 2) for each in cleaned])
    return [*left, *np.transpose(changes)]


def _versions(eeg: np.ndarray) -> list[np.ndarray]:
    """What follows the baseline: only filtered, cleaned by us, and cleaned by meegkit at each cutoff."""
    plain, ours = (
        [block.samples_uv + block.reference_uv[:, None] for block in run_eeg(eeg, CAP_19, RATE_HZ, baseline_s=s).blocks]
        for s in (0, BASELINE_S)
    )
    peers = [meegkit_cleaner(np.concatenate(plain[4:SPLIT]), RATE_HZ, cutoff) for cutoff in CUTOFFS]
    cleaned = [[clean(hop) for hop in plain[SPLIT:]] for clean in peers]
    return [np.concatenate(hops) for hops in (plain[SPLIT:], ours[SPLIT:], *cleaned)]
