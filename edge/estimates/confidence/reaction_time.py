"""Confidence from the speed of a decision, relative to the same person's past."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

PARAMETER_FILE = "reaction_time.json"
PAST_DECISIONS = 100  # enough to know a mean to a tenth of the spread, and few enough to follow practice and fatigue
PRIOR_SD = 0.35  # of log reaction times within one person, as is usual in two-choice tasks
PRIOR_DECISIONS = 4  # the weight of that spread against the person's own
MAX_SLOWNESS = 4.0  # beyond this a time says that the person was away, or pressed a key by accident
MAX_DEPARTURE = math.log(4)  # of a past time from the median, so that one interruption does not distort what follows
SLOWNESS_FEATURES = {
    "slowness": "z of the log reaction time among the person's past decisions",
    "past_decisions": PAST_DECISIONS,
}

PAST_REPORTS = 100
MIN_REPORTS = 8
USEFUL_CORRELATION = 0.1  # below this the estimate tells a console next to nothing
STANDARD_ERRORS = 2.0


class ReactionTimeModel(msgspec.Struct, frozen=True, kw_only=True):
    """A logistic curve in slowness."""

    format: int = 1
    intercept: float
    slope: float

    def __call__(self, slowness: float) -> float:
        return 1 / (1 + math.exp(-self.intercept - self.slope * slowness))


class ReactionTimes:
    """One person's recent log reaction times."""

    def __init__(self) -> None:
        self.past: deque[float] = deque(maxlen=PAST_DECISIONS)

    def slowness(self, reaction_time_s: float) -> float:
        """Standard deviations above the person's usual log time; 0 while nothing is known of them."""
        if not self.past:
            return 0.0
        past, n = np.sort(self.past), len(self.past)
        past = past.clip(past[n // 2] - MAX_DEPARTURE, past[n // 2] + MAX_DEPARTURE)
        variance = (n * past.var() + PRIOR_DECISIONS * PRIOR_SD**2) / (n - 1 + PRIOR_DECISIONS)
        z = (math.log(reaction_time_s) - past.mean()) / math.sqrt(variance * (1 + 1 / n))  # the mean is uncertain too
        return float(max(-MAX_SLOWNESS, min(MAX_SLOWNESS, z)))

    def add(self, reaction_time_s: float) -> None:
        self.past.append(math.log(reaction_time_s))


class Agreement:
    """Whether one person's own reports bear out that their quicker decisions are the surer ones."""

    def __init__(self, pairs: Iterable[Sequence[float]] = (), contradicted: bool = False) -> None:
        self.pairs = deque(pairs, maxlen=PAST_REPORTS)  # (slowness, reported confidence)
        self.contradicted = contradicted

    def add(self, slowness: float, reported: float) -> None:
        """Either verdict needs evidence beyond chance, so it does not flicker in between."""
        self.pairs.append((slowness, reported))
        pairs = np.array(self.pairs)
        if len(pairs) < MIN_REPORTS or np.ptp(pairs, axis=0).min() < 1e-9:
            return
        correlation = -np.corrcoef(pairs.T)[0, 1]
        fisher_z = math.atanh(0.999 * correlation)
        margin = STANDARD_ERRORS / math.sqrt(len(pairs) - 3)
        if fisher_z + margin < USEFUL_CORRELATION:
            self.contradicted = True
        elif fisher_z - margin > 0:
            self.contradicted = False
