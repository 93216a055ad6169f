"""How a person's trust and self-confidence move with each trial, and what each report tells: a Kalman filter.

After a trial, each rating moves part of the way to the person's own level plus that trial's effect times the person's
own sensitivity. Levels and sensitivities are in the state, so reports teach them. Pairs are (trust, self-confidence).
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from edge.estimates.trust import trials
from edge.estimates.trust.scales import Ratings, fitting_steps, interval
from edge.state import State
from firmware_bridge.chunks import Floats

TRUST, SELF_CONFIDENCE = 0, 1
SPREADS = ("start", "level", "sensitivity", "jitter", "drift")
RATING, LEVEL, SENSITIVITY = np.array([0, 1]), np.array([2, 3]), np.array([4, 5])  # places in the state

# People differ by more than one filter can follow, so several run side by side and each person's reports weigh them.
# A temperament scales the population's (pace, noise) and its (jitter, drift). The values are shares of people.
MANNERS = {(1.0, 1.0): 0.85, (1.0, 0.3): 0.08, (0.3, 0.3): 0.07}
WANDERINGS = {(1.0, 1.0): 0.73, (0.4, 0.4): 0.2, (0.4, 1.5): 0.04, (1.0, 4.0): 0.03}
TEMPERAMENTS = np.array([(*manner, *wandering) for manner, wandering in product(MANNERS, WANDERINGS)])
SHARES = np.outer(list(MANNERS.values()), list(WANDERINGS.values())).ravel()
CREDIT = 0.5  # of a report's log-likelihood: a stray answer is commoner than a normal distribution allows
FIT_MEMORY = 0.9  # of the reports before, at each report, so that no temperament is ever ruled out


class RatingParameters(NamedTuple):
    """The population. Each array may have further leading axes, which make a batch of populations."""

    start: Floats  # (2,): the ratings before any trial
    level: Floats  # (2,): where they rest when trials go well and badly alike
    pace: Floats  # (2,): the share of the way that they move in one trial
    settling: Floats  # (1,): the same for the level, which in the long run brings a rating to the rate of success
    effects: Floats  # (2, 5): of each of `trials.CONTRASTS`
    # Standard deviations: between people of start, level and sensitivity; in one trial of a rating and of its level.
    spreads: Floats  # (5, 2), by SPREADS
    correlations: Floats  # (5,): between the two ratings, by SPREADS
    noise: Floats  # (2,): the standard deviation of a report


class Belief(NamedTuple):
    mean: Floats  # (..., 6)
    covariance: Floats  # (..., 6, 6)


class Dynamics:
    """The filter's matrices for a batch of populations. Beliefs are (populations, people, ...)."""

    def __init__(self, parameters: RatingParameters, shares: Floats) -> None:
        """`parameters` have one leading axis. `shares` says how common each of `trials.COMPLETE` is."""
        start, level, pace, settling, effects, spreads, correlations, noise = parameters
        count, kinds = len(start), len(trials.SIGNS)
        pace, settling = pace[:, None], settling[:, None]
        pairs = spreads[..., :, None] * spreads[..., None, :] * np.where(np.eye(2), 1, correlations[..., None, None])
        own_start, own_level, own_sensitivity, jitter, drift = pairs.swapaxes(0, 1)

        covariance = np.zeros((count, 6, 6))
        covariance[:, :4, :4] = np.tile(own_level, (2, 2))
        covariance[:, :2, :2] += own_start
        covariance[:, 4:, 4:] = own_sensitivity
        self.prior = Belief(np.hstack([start, level, np.ones((count, 2))])[:, None], covariance[:, None])
        self.noise_variance = noise[:, None] ** 2

        # A field that was left out is averaged over, and the doubt about it widens the belief.
        completions = trials.completions(shares)
        complete = trials.CONTRASTS[trials.COMPLETE] @ effects.mT  # (populations, 8, 2)
        effect = completions @ complete  # (populations, kinds, 2)
        doubt = completions @ complete**2 - effect**2
        settled = settling * np.abs(trials.OUTCOMES)

        self._transition = np.tile(np.eye(6), (count, kinds, 1, 1))
        self._transition[..., RATING, RATING] = 1 - pace
        self._transition[..., RATING, LEVEL] = pace
        self._transition[..., RATING, SENSITIVITY] = pace * effect
        self._transition[..., LEVEL, LEVEL] = 1 - settled
        self._push = np.zeros((count, kinds, 6))
        self._push[..., LEVEL] = settled * ((trials.OUTCOMES > 0) - effect)
        self._disturbance = np.zeros((count, kinds, 6, 6))
        self._disturbance[..., :2, :2] = jitter[:, None]
        self._disturbance[..., 2:4, 2:4] = drift[:, None]
        self._disturbance[..., RATING, RATING] += pace**2 * doubt

    def after_trial(self, belief: Belief, kinds: Any) -> Belief:
        """`kinds` indexes the kinds of trial, one for each person."""
        transition = self._transition[:, kinds]
        return Belief(
            (transition @ belief.mean[..., None])[..., 0] + self._push[:, kinds],
            transition @ belief.covariance @ transition.mT + self._disturbance[:, kinds],
        )

    def forecast(self, belief: Belief) -> tuple[Floats, Floats]:
        """The mean and variance of the next report of each rating: (populations, people, 2)."""
        return belief.mean[..., :2], belief.covariance[..., RATING, RATING] + self.noise_variance

    def after_report(self, belief: Belief, rating: int, values: Floats) -> Belief:
        """`values` is (people,), with NaN for those who gave none."""
        column = belief.covariance[..., rating]
        gain = column * (~np.isnan(values) / (column[..., rating] + self.noise_variance[..., rating]))[..., None]
        surprise = np.nan_to_num(values) - belief.mean[..., rating]
        return Belief(
            belief.mean + gain * surprise[..., None], belief.covariance - gain[..., None] * column[..., None, :]
        )


def temperaments(parameters: RatingParameters) -> RatingParameters:
    """One population as a batch of its TEMPERAMENTS."""
    batch = RatingParameters(*(np.repeat(array[None], len(TEMPERAMENTS), axis=0) for array in parameters))
    batch.pace[:] *= TEMPERAMENTS[:, :1]
    batch.noise[:] *= TEMPERAMENTS[:, 1:2]
    batch.spreads[:, SPREADS.index("jitter") :] *= TEMPERAMENTS[:, 2:, None]
    return batch


class Forecast(NamedTuple):
    value: float  # 0 to 1
    variance: float  # of the rating itself
    report_variance: float  # of its next report
    steps: int | None  # of the Likert scale that the person answers on

    def interval(self, value: float) -> tuple[float, float]:
        """Around `self.value`, or around a correction of it."""
        return interval(value, self.report_variance, self.steps)


class RatingFilter:
    """One person's ratings."""

    def __init__(self, dynamics: Dynamics, likert: Sequence[bool]) -> None:
        """`dynamics` holds one population's temperaments, and `likert` says which ratings it gave on a Likert scale."""
        self._dynamics, self._likert = dynamics, likert
        self._belief = dynamics.prior
        self._fits = np.zeros((len(TEMPERAMENTS), 2))  # how well each has forecast each rating, in log-likelihood
        self._scales: list[list[int] | None] = [None, None]  # the Likert scales that fit each rating's reports
        self._reported = [False, False]  # since the last trial

    def on_trial(self, kind: int) -> None:
        self._belief = self._after(kind)
        self._reported = [False, False]

    def on_report(self, values: Ratings) -> None:
        given = [(rating, value) for rating, value in enumerate(values) if value is not None]
        if any(self._reported[rating] for rating, _ in given):
            self.on_trial(trials.UNSEEN)  # whatever happened between two reports was not sent
        for rating, value in given:
            mean, variance = (array[:, 0, rating] for array in self._dynamics.forecast(self._belief))
            log_likelihood = -0.5 * ((value - mean) ** 2 / variance + np.log(variance))
            self._fits[:, rating] = FIT_MEMORY * self._fits[:, rating] + CREDIT * log_likelihood
            self._belief = self._dynamics.after_report(self._belief, rating, np.array([value]))
            self._scales[rating] = fitting_steps(self._scales[rating], value)
            self._reported[rating] = True

    def forecasts(self) -> list[Forecast]:
        weights = self._weights()
        value = (weights * self._belief.mean[:, 0, RATING]).sum(axis=0)

        def variance_about_value(belief: Belief) -> Floats:
            means, variances = belief.mean[:, 0, RATING], belief.covariance[:, 0, RATING, RATING]
            return (weights * (variances + (means - value) ** 2)).sum(axis=0)

        variance = ahead = variance_about_value(self._belief)
        if any(self._reported):  # the next report of such a rating follows a trial, seen or not
            ahead = np.where(self._reported, variance_about_value(self._after(trials.UNSEEN)), variance)
        noise = (weights * self._dynamics.noise_variance[:, 0]).sum(axis=0)
        steps = [scales[0] if scales else None for scales in self._scales]
        return list(map(Forecast, value.clip(0, 1).tolist(), variance.tolist(), (ahead + noise).tolist(), steps))

    def snapshot(self) -> State:
        memory = {"fits": self._fits.copy(), "scales": list(self._scales), "reported": list(self._reported)}
        return {**self._belief._asdict(), **memory}

    def restore(self, state: State) -> None:
        self._belief = Belief(state["mean"], state["covariance"])
        self._fits, self._scales, self._reported = state["fits"].copy(), list(state["scales"]), list(state["reported"])

    def _after(self, kind: int) -> Belief:
        return self._dynamics.after_trial(self._belief, slice(kind, kind + 1))

    def _weights(self) -> Floats:
        """(temperaments, 2): how well each describes this person."""
        # Answers on a finer scale than the population's are often far steadier, so there no temperament is favoured.
        finer = [likert and scales == [] for likert, scales in zip(self._likert, self._scales, strict=True)]
        weights = np.where(finer, 1.0, SHARES[:, None]) * np.exp(self._fits - self._fits.max(axis=0))
        return weights / weights.sum(axis=0)
