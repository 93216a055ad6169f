"""Whether a person will rely on the automation at the next choice.

The log odds are the person's habit, plus a pull from their ratings and from whether the automation or their own
judgement has lately done better. Habits have heavy tails, as some people never rely and some always do, so the belief
about one is kept on a grid. Pairs are (the automation, the person).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edge.estimates.trust import trials
from firmware_bridge.chunks import Floats

# Each point of the grid is a habit, in log odds, and how strongly that person feels the pull.
HABIT, RESPONSE = (axis.ravel() for axis in np.meshgrid(np.linspace(-5, 5, 15), (0.0, 1.0, 2.0)))
TAIL_DEGREES = 2.0  # of the Student distribution of habits


class RelianceParameters(NamedTuple):
    """The population. Each array may have further leading axes, which make a batch of populations."""

    habit: Floats  # (1,): the usual log odds
    spread: Floats  # (1,): their scale between people
    change: Floats  # (1,): the chance, at each choice, that a person takes up a new habit
    pace: Floats  # (1,): the share of the way that a record moves towards an outcome
    heed: Floats  # (1,): how much an outcome of the automation counts when the person did not rely on it
    lead: Floats  # (1,): the pull of the automation's record over the person's own
    weights: Floats  # (2,): the pull of trust and self-confidence, from the middle of their scale


class Habit(NamedTuple):
    chances: Floats  # (populations, people, grid)
    records: Floats  # (populations, people, 2): recent outcomes, from -1 to 1


class Reliance:
    def __init__(self, parameters: RelianceParameters) -> None:
        """`parameters` have one leading axis."""
        habit, spread, change, pace, heed, lead, weights = (array[:, None] for array in parameters)
        density = (1 + ((HABIT - habit) / spread) ** 2 / TAIL_DEGREES) ** (-(TAIL_DEGREES + 1) / 2)
        self.prior = Habit(density / density.sum(axis=-1, keepdims=True), np.zeros_like(weights))
        self._change, self._lead, self._weights = change, lead, weights.mT
        # The result of relying says nothing of the person's own judgement.
        counted = np.where(trials.RELIED[:, None] > 0, (1, 0), np.concatenate([heed, np.ones_like(heed)], axis=-1))
        self._paces = pace * counted * np.abs(trials.OUTCOMES)  # (populations, kinds, 2)

    def forecast(self, habit: Habit, ratings: Floats) -> Floats:
        """(populations, people) probabilities, given (people, 2) ratings."""
        return np.vecdot(habit.chances, self._relying(habit, ratings))

    def after_trial(self, habit: Habit, ratings: Floats, kinds: Any) -> Habit:
        """`ratings` are those from before the trial, and `kinds` indexes the kinds of trial, one for each person."""
        choice = trials.RELIED[kinds, None]
        chances = habit.chances * (0.5 + choice * (self._relying(habit, ratings) - 0.5))
        chances /= chances.sum(axis=-1, keepdims=True)
        chances += self._change * np.abs(choice) * (self.prior.chances - chances)
        return Habit(chances, habit.records + self._paces[:, kinds] * (trials.OUTCOMES[kinds] - habit.records))

    def _relying(self, habit: Habit, ratings: Floats) -> Floats:
        automation, own = habit.records[..., :1], habit.records[..., 1:]
        pull = self._lead * (automation - own) + (ratings - 0.5) @ self._weights
        return 0.5 + 0.5 * np.tanh(0.5 * (HABIT + RESPONSE * pull))
