"""The forecast of reliance: a logistic regression with random effects, whose posterior is kept on a grid.

The log odds of relying are the person's intercept, plus their gain times a term in their ratings and in whether the
automation or their own judgement has lately done better. Intercepts have heavy tails, as some people never rely and
some always do. Pairs are (the automation, the person).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge.estimates.trust import trials
from edge.estimates.trust.grid import GridPosterior
from firmware_bridge.chunks import Floats

AXES = (np.array([0.0, 1.0, 2.0]), np.linspace(-5, 5, 15))  # of the grid: the gain, and the intercept in log odds
GAIN, INTERCEPT = (axis.ravel() for axis in np.meshgrid(*AXES, indexing="ij"))
DEGREES_OF_FREEDOM = 2.0  # of the intercepts' Student distribution


class RelianceParameters(NamedTuple):
    """The population's parameters. Each array may have further leading axes, which make a batch of populations."""

    intercept: Floats  # (1,): the usual log odds
    intercept_scale: Floats  # (1,): its scale between people
    hazard: Floats  # (1,): the chance, at each choice, that a person's random effects are drawn anew
    learning_rate: Floats  # (1,): the share of the way that a record moves towards an outcome
    discount: Floats  # (1,): how much an outcome of the automation counts when the person did not rely on it
    record_weight: Floats  # (1,): of the automation's record minus the person's own
    rating_weights: Floats  # (2,): of trust and self-confidence, from the middle of their scale


class RelianceProfile(msgspec.Struct):
    """The stored form of one person's RelianceBelief."""

    random_effects: GridPosterior
    records: list[float]


class RelianceBelief(NamedTuple):
    """What is believed of each person, under each population."""

    posterior: Floats  # (populations, people, grid)
    records: Floats  # (populations, people, 2): moving averages of the outcomes, from -1 to 1

    def profile(self) -> RelianceProfile:
        return RelianceProfile(GridPosterior.of(AXES, self.posterior), self.records.ravel().tolist())

    @classmethod
    def resumed(cls, profile: RelianceProfile) -> RelianceBelief:
        return cls(profile.random_effects.on(AXES).reshape(1, 1, -1), np.array([[profile.records]]))


class RelianceModel:
    """The forecast and the update, for a batch of populations."""

    def __init__(self, parameters: RelianceParameters) -> None:
        """`parameters` have one leading axis."""
        intercept, scale, hazard, rate, discount, record_weight, weights = (array[:, None] for array in parameters)
        density = (1 + ((INTERCEPT - intercept) / scale) ** 2 / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
        self.prior = RelianceBelief(density / density.sum(axis=-1, keepdims=True), np.zeros_like(weights))
        self._hazard, self._record_weight, self._rating_weights = hazard, record_weight, weights.mT
        # The result of relying says nothing of the person's own judgement.
        without_relying = np.concatenate([discount, np.ones_like(discount)], axis=-1)
        counted = np.where(trials.RELIED[:, None] > 0, (1, 0), without_relying)
        self._learning_rates = rate * counted * np.abs(trials.OUTCOMES)  # (populations, kinds, 2)

    def forecast(self, belief: RelianceBelief, ratings: Floats) -> Floats:
        """(populations, people) probabilities, given (people, 2) ratings."""
        return np.vecdot(belief.posterior, self._p_rely(belief, ratings))

    def update(self, belief: RelianceBelief, ratings: Floats, kinds: Any) -> RelianceBelief:
        """`ratings` are those from before the trial, and `kinds` indexes the kinds of trial, one for each person."""
        choice = trials.RELIED[kinds, None]
        posterior = belief.posterior * (0.5 + choice * (self._p_rely(belief, ratings) - 0.5))
        posterior /= posterior.sum(axis=-1, keepdims=True)
        posterior += self._hazard * np.abs(choice) * (self.prior.posterior - posterior)
        records = belief.records + self._learning_rates[:, kinds] * (trials.OUTCOMES[kinds] - belief.records)
        return RelianceBelief(posterior, records)

    def _p_rely(self, belief: RelianceBelief, ratings: Floats) -> Floats:
        automation, own = belief.records[..., :1], belief.records[..., 1:]
        term = self._record_weight * (automation - own) + (ratings - 0.5) @ self._rating_weights
        return 0.5 + 0.5 * np.tanh(0.5 * (INTERCEPT + GAIN * term))
