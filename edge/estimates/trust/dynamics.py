"""The `trust-dynamics` model: a population's parameters, and one person followed through trials and reports."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from edge.estimates.cards import Model
from edge.estimates.trust import trials
from edge.estimates.trust.ratings import SPREADS, Dynamics, RatingFilter, RatingParameters, temperaments
from edge.estimates.trust.reliance import Habit, Reliance, RelianceParameters
from edge.estimates.trust.scales import Ratings
from edge.state import State
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Trial

P = TypeVar("P", RatingParameters, RelianceParameters)

PARAMETERS_FILE = "model.json"
DYNAMICS_FEATURES = {
    "version": 1,
    "ratings": ("trust", "self_confidence"),
    "rating_effects": trials.CONTRAST_NAMES,
    "rating_spreads": SPREADS,
    "reliance": RelianceParameters._fields,
}


class Population(NamedTuple):
    trial_shares: Floats  # (8,): how common each of `trials.COMPLETE` is
    ratings: RatingParameters
    reliance: RelianceParameters
    likert: tuple[bool, bool]  # whether each rating was given on a Likert scale

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "ratings": self.ratings._asdict(), "reliance": self.reliance._asdict()}


class _Stored(msgspec.Struct):
    trial_shares: list[float]
    ratings: dict[str, list[Any]]
    reliance: dict[str, list[float]]
    likert: tuple[bool, bool]


class TrustDynamics:
    def __init__(self, population: Population) -> None:
        self.population = population
        self.ratings = Dynamics(temperaments(population.ratings), population.trial_shares)
        self.reliance = Reliance(RelianceParameters(*(array[None] for array in population.reliance)))

    @classmethod
    def load(cls, model: Model) -> TrustDynamics:
        model.require_features(DYNAMICS_FEATURES)
        stored = msgspec.json.decode(model.files[PARAMETERS_FILE], type=_Stored)
        ratings, reliance = _arrays(RatingParameters, stored.ratings), _arrays(RelianceParameters, stored.reliance)
        return cls(Population(np.array(stored.trial_shares), ratings, reliance, stored.likert))


def _arrays(kind: type[P], lists: dict[str, list[Any]]) -> P:
    return kind(*(np.array(lists[name], dtype=float) for name in kind._fields))


class Person:
    """What the dynamics believe of one person. Nothing in a snapshot depends on the population."""

    def __init__(self, dynamics: TrustDynamics) -> None:
        self._reliance = dynamics.reliance
        self._ratings = RatingFilter(dynamics.ratings, dynamics.population.likert)
        self._habit = dynamics.reliance.prior
        self.forecasts = self._ratings.forecasts()

    @property
    def p_rely(self) -> float:
        return float(self._reliance.forecast(self._habit, self._values())[0, 0])

    def on_trial(self, trial: Trial) -> None:
        kind = trials.kind_of(trial)
        self._habit = self._reliance.after_trial(self._habit, self._values(), slice(kind, kind + 1))
        self._ratings.on_trial(kind)
        self.forecasts = self._ratings.forecasts()

    def on_report(self, values: Ratings) -> None:
        self._ratings.on_report(values)
        self.forecasts = self._ratings.forecasts()

    def snapshot(self) -> State:
        return {"ratings": self._ratings.snapshot(), "habit": self._habit._asdict()}

    def restore(self, state: State) -> None:
        self._ratings.restore(state["ratings"])
        self._habit = Habit(**state["habit"])
        self.forecasts = self._ratings.forecasts()

    def _values(self) -> Floats:
        return np.array([[forecast.value for forecast in self.forecasts]])
