"""Causal pupil cleaning, after Kret & Sjak-Shie 2019, and the statistics of pupils and blinks."""

from __future__ import annotations

from math import log
from typing import Any, NamedTuple

import numpy as np

from edge.signals.base import HOP_S
from edge.signals.gaze.events import BLINK_S
from edge.signals.gaze.grid import CELL_HZ, HOP, Cells
from firmware_bridge.chunks import Floats

WAVE_HOPS = round(3 / HOP_S)  # half a period of the pupil's slow waves

STRIDE = 5  # the pupil is slow, so it is cleaned at one point in 10 ms
BEFORE, AFTER = 5, 10  # the points spoiled on either side of a fault; the lid opens more slowly than it shuts
JUMP_LAG = 2
JUMP = 0.02  # in log diameter over JUMP_LAG points, faster than the light reflex
JUMP_MEDIANS = 6  # added to it for the tracker's noise
LEAST_POINTS = 5
STEADY = 0.002  # in log diameter; added to each spread, so that a pupil reported in coarse steps has a logarithm

# The columns of a hop's row. The rest hold each eye's log diameter, NaN where none of it was clean.
BLINKS, BLINK_SECONDS, OPEN_SECONDS = range(3)
SIZES = slice(3, None)


class Unrest(NamedTuple):
    """How restless the eyes were over some hops."""

    roughness: float  # the log of the pupil's quick changes over its slow ones
    blink_share: float  # of the time
    blink_rate_hz: float


class PupilCleaner:
    """Turns each hop into one row. The eyes stay apart, since they differ in size and either may drop out."""

    def __init__(self, eyes: int) -> None:
        self._tail: Floats = np.full((eyes, JUMP_LAG + AFTER + BEFORE), np.nan)
        self._shut_cells = round(BLINK_S[1] * CELL_HZ)  # what is shut at the start may have been so for long

    def row(self, hop: Cells) -> Floats:
        return np.concatenate((self._blinks(hop), self._sizes(hop)))

    def _sizes(self, hop: Cells) -> Floats:
        points = np.concatenate((self._tail, np.log(hop.pupil[:, ::STRIDE])), axis=1)
        self._tail = points[:, HOP // STRIDE :]
        jumps = np.abs(points[:, JUMP_LAG:] - points[:, :-JUMP_LAG])
        median = np.sort(jumps, axis=1)[np.arange(len(jumps)), np.isfinite(jumps).sum(axis=1) // 2]
        sound = (jumps <= JUMP + JUMP_MEDIANS * median[:, None]).cumsum(axis=1)
        clean = sound[:, AFTER + BEFORE :] - sound[:, : -AFTER - BEFORE] == AFTER + BEFORE
        counts = clean.sum(axis=1)
        totals = points[:, JUMP_LAG + AFTER : -BEFORE].sum(axis=1, where=clean)
        return totals / np.where(counts >= LEAST_POINTS, counts, np.nan)

    def _blinks(self, hop: Cells) -> tuple[int, float, float]:
        """The blinks that ended in this hop, their length, and the time for which an eye was open."""
        opened = np.flatnonzero((np.isfinite(hop.pupil) | np.isfinite(hop.position)).any(axis=0))
        if len(opened) == HOP and not self._shut_cells:
            return 0, 0.0, HOP_S
        shut = np.diff(opened, prepend=-1 - self._shut_cells, append=HOP) - 1
        self._shut_cells = int(shut[-1])
        ended_s = shut[:-1] / CELL_HZ
        blinks_s = ended_s[(ended_s >= BLINK_S[0]) & (ended_s < BLINK_S[1])]
        return len(blinks_s), blinks_s.sum(), len(opened) / CELL_HZ


def dilation(rows: Floats, levels: Floats) -> Floats:
    """For each hop, the mean over the eyes of the log diameter above that eye's level; NaN where there is none."""
    relative = rows[:, SIZES] - levels
    seen = np.isfinite(relative)
    counts = seen.sum(axis=1)
    return relative.sum(axis=1, where=seen) / np.where(counts, counts, np.nan)


def unrest(rows: Floats, known: Floats) -> Unrest:
    """The `Unrest` of some hops. `known` are the dilations of two or more of them."""
    quick = np.abs(known[1:] - known[:-1]).sum() / (len(known) - 1)
    lag = min(WAVE_HOPS, len(known) // 2)
    changes = np.sort(np.abs(known[lag:] - known[:-lag]))
    slow = changes[len(changes) // 2]  # the median, so that a step to another size is not taken for waves
    blinks, blink_s, open_s = rows[:, : SIZES.start].sum(axis=0).tolist()
    watched_s = blink_s + open_s
    return Unrest(log((quick + STEADY) / (slow + STEADY)), blink_s / watched_s, blinks / watched_s)


def __getattr__(name: str) -> Any:
    return getattr(__import__("importlib").import_module("edge.estimates.workload.pupil_features"), name)
