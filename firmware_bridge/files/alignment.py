"""Putting two signal files on one clock by the markers that both hold."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from firmware_bridge.chunks import Floats
from firmware_bridge.events import Marker
from firmware_bridge.triggers import code_in

TOLERANCE_S = 0.05  # between two programs' stamps of one marker, after the drift of an hour or so
_TRIED = 8  # each of this many first markers is paired with every one like it in the other file

# Each recorder writes these by itself, at moments that have nothing to do with the other's.
_AUTOMATIC = re.compile(r"(recording|segment)\W*(start|end|stop)\w*|new segment|boundary|sync on")


def shift_between(reference: Iterable[Marker], other: Iterable[Marker]) -> float | None:
    """What to add to the other file's times to put its markers on the reference's; None unless one shift does it."""
    ours, theirs = _by_label(reference), _by_label(other)
    pairs = [(ours[label], theirs[label]) for label in ours if label in theirs]
    if not pairs:
        return None
    here, there = min(pairs, key=lambda pair: len(pair[0]) * len(pair[1]))
    shifts = np.concatenate([(here[:_TRIED, None] - there).ravel(), (here[:, None] - there[:_TRIED]).ravel()])
    shifts = np.unique(shifts.round(3))
    matched = np.array([len(_misses(pairs, shift)) for shift in shifts])
    best = shifts[matched.argmax()]
    rival = matched[abs(shifts - best) > 2 * TOLERANCE_S].max(initial=0)
    if matched.max() <= max(rival, sum(min(map(len, pair)) for pair in pairs) / 2):
        return None
    return float(best + np.median(_misses(pairs, best)))


def _misses(pairs: list[tuple[Floats, Floats]], shift: float) -> Floats:
    """For each marker that a shift brings near one like it, by how much it misses."""
    found = []
    for here, there in pairs:
        nearest = here.searchsorted(there + shift - TOLERANCE_S).clip(max=len(here) - 1)
        miss = here[nearest] - there - shift
        found.append(miss[abs(miss) <= TOLERANCE_S])
    return np.concatenate(found)


def _by_label(markers: Iterable[Marker]) -> dict[str, Floats]:
    times = defaultdict(list)
    for marker in markers:
        label = " ".join(marker.text.casefold().split())
        if label and not _AUTOMATIC.fullmatch(label):
            times[code_in(label) or label].append(marker.time)
    return {label: np.sort(each) for label, each in times.items()}
