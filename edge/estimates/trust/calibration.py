"""The automation's reliability, and whether trust lies under it, at it or over it (Wang et al. 2024)."""

from __future__ import annotations

import math
from typing import Literal, get_args

import msgspec
import numpy as np

from edge.estimates.trust.grid import GridPosterior
from firmware_bridge.chunks import Floats

Call = Literal["under", "calibrated", "over"]
CALLS: tuple[Call, ...] = get_args(Call)
BAND = 0.05  # of the reliability, either side of it

# Even steps of the angle are Jeffreys' prior. No rate is above 99%, so that one failure is never taken for a breakdown.
RATES = 0.01 + 0.98 * np.sin(np.linspace(0, np.pi / 2, 48)) ** 2
DRIFT = 0.03  # the chance, at each trial, that the reliability has moved to a given neighbour among RATES
JUMP = 0.0003  # and that it has jumped to any other
_NEIGHBOURS = np.eye(len(RATES), k=1) + np.eye(len(RATES), k=-1)
TRANSITION = DRIFT * _NEIGHBOURS + JUMP / len(RATES) + np.diag(1 - JUMP - DRIFT * _NEIGHBOURS.sum(axis=1))
HOPELESS = 0.05  # trust cannot be too low in automation that is right more rarely than this
FEWEST_OUTCOMES = 10  # for any call
ENOUGH_OUTCOMES = 20  # for a call that the doubt about the reliability could still overturn
CUSUM_THRESHOLD = 0.3  # how much trust outside the present call's range, summed over updates, ends that call
RETURN = 0.03  # added at each update on the way back to calibrated, since trust inside the band is never far outside


def call(trust: float, reliability: float) -> Call:
    """The paper's rule."""
    if trust < (1 - BAND) * reliability:
        return "under"
    return "over" if trust > (1 + BAND) * reliability else "calibrated"


class ReliabilityProfile(msgspec.Struct):
    posterior: GridPosterior
    outcomes: int


class Reliability:
    """The share of trials that the automation gets right at present.

    A fixed window is either too short to judge a 5% band or too long to notice a breakdown. This belief rests on some
    sixty trials while the rate holds, and lets go of them when a run of outcomes contradicts it.
    """

    def __init__(self) -> None:
        self._adopt(np.full(len(RATES), 1 / len(RATES)), 0)

    def on_outcome(self, correct: bool) -> None:
        chances = (self.chances @ TRANSITION) * (RATES if correct else 1 - RATES)
        self._adopt(chances / chances.sum(), self.outcomes + 1)

    def profile(self) -> ReliabilityProfile:
        return ReliabilityProfile(GridPosterior.of([RATES], self.chances), self.outcomes)

    def resume(self, profile: ReliabilityProfile) -> None:
        self._adopt(profile.posterior.on([RATES]), profile.outcomes)

    def _adopt(self, chances: Floats, outcomes: int) -> None:
        self.chances, self.outcomes = chances, outcomes
        self.value = float(chances @ RATES)
        self.deviation = math.sqrt(chances @ (RATES - self.value) ** 2)


class Calibration(msgspec.Struct):
    """The paper's rule, held steady by a CUSUM."""

    call: Call | None = None
    cusum: float = 0.0

    def update(self, trust: float, reliability: Reliability, weight: float = 1.0) -> None:
        rate, doubt = reliability.value, reliability.deviation
        trust = max(trust, min(rate, HOPELESS))
        if self.call is None:
            clear = call(trust, rate - doubt) == call(trust, rate + doubt)
            if reliability.outcomes >= (FEWEST_OUTCOMES if clear else ENOUGH_OUTCOMES):
                self.call = call(trust, rate)
            return
        below, above = (1 - BAND) * rate - trust, trust - (1 + BAND) * rate
        outside = {"under": -below, "calibrated": max(below, above) - doubt / 2, "over": -above}[self.call]
        if self.call != "calibrated" and outside > 0:
            outside += RETURN
        self.cusum = max(self.cusum + weight * outside, 0.0)
        if self.cusum > CUSUM_THRESHOLD:
            self.call, self.cusum = call(trust, rate), 0.0
