"""What the daemon would have published before each report and each choice, beside the naive forecasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edge.estimates.trust.dynamics import DynamicsFilter, TrustDynamics
from edge.estimates.trust.kalman import SELF_CONFIDENCE, TRUST
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Trial
from training.evaluation.scores import Scores, score_classifier, score_regression
from training.evaluation.splits import Split
from training.models.naive_reliance import RELIANCE_BASELINES, NaiveReliance
from training.models.trust_dynamics.beta_trust import BetaTrust, fit_beta
from training.models.trust_dynamics.fitting import ThinnedReport

RATING_BASELINES = ("last report", "own mean", "Beta model, fitted to the person")
REFIT_GROWTH = 1.2  # the Beta baseline is fitted again when the reports have grown this much, which keeps it linear
FEWEST_TO_FIT = 2


class TrustForecasts(NamedTuple):
    """One person's. A rating's columns are the report, the forecast, its interval's ends, then RATING_BASELINES."""

    trust: Floats
    self_confidence: Floats
    reliance: Floats  # the choice, the forecast, then RELIANCE_BASELINES


class _NaiveRating:
    """The baselines of one rating, from the revealed reports."""

    def __init__(self) -> None:
        self.counts = np.zeros(2)  # successes and failures
        self._seen: list[tuple[float, float, float]] = []  # the counts and the report
        self._total, self._fitted_to = 0.0, 0
        self._beta: BetaTrust | None = None

    @property
    def last(self) -> float:
        return self._seen[-1][2] if self._seen else 0.5

    def reveal(self, value: float) -> None:
        self._seen.append((self.counts[0], self.counts[1], value))
        self._total += value
        if len(self._seen) >= max(REFIT_GROWTH * self._fitted_to, FEWEST_TO_FIT):
            seen = np.array(self._seen)
            self._beta, self._fitted_to = fit_beta(seen[:, :2], seen[:, 2]), len(seen)

    def forecasts(self) -> tuple[float, float, float]:
        mean = self._total / len(self._seen) if self._seen else 0.5
        return self.last, mean, self._beta.mean(self.counts[None])[0] if self._beta else self.last


def forecast(dynamics: TrustDynamics, events: Sequence[Trial | ThinnedReport]) -> TrustForecasts:
    """A report that opens the recording forecasts nothing, and is not scored."""
    person, naive, habit = DynamicsFilter(dynamics), (_NaiveRating(), _NaiveRating()), NaiveReliance()
    ratings: tuple[list[Any], list[Any]] = ([], [])
    choices: list[Any] = []
    for index, event in enumerate(events):
        if isinstance(event, Trial):
            if event.relied is not None:
                guesses = habit.forecasts(naive[TRUST].last, naive[SELF_CONFIDENCE].last)
                choices.append((event.relied, person.p_rely, *guesses))
                habit.on_choice(event.relied)
            person.on_trial(event)
            for baselines, outcome in zip(naive, (event.automation_correct, event.correct), strict=True):
                baselines.counts += (outcome is True, outcome is False)
            continue
        for rating, (value, revealed) in enumerate(zip(*event, strict=True)):
            if index and not np.isnan(value):
                expected = person.forecasts[rating]
                row = (value, expected.value, *expected.interval, *naive[rating].forecasts())
                ratings[rating].append(row)
            if not np.isnan(revealed):
                naive[rating].reveal(revealed)
        trust, own = (None if np.isnan(value) else float(value) for value in event.revealed)
        person.on_report((trust, own))
    trust_rows, own_rows = (np.reshape(rows, (-1, 4 + len(RATING_BASELINES))) for rows in ratings)
    return TrustForecasts(trust_rows, own_rows, np.reshape(choices, (-1, 2 + len(RELIANCE_BASELINES))))


def score(people: Mapping[str, TrustForecasts], split: str | None) -> dict[str, Scores]:
    """The scores of each target that the study has data for. `split` is None where nothing was fitted."""
    scores = {}
    for name, parts in zip(TrustForecasts._fields, zip(*people.values(), strict=True), strict=True):
        who = np.repeat(list(people), [len(part) for part in parts])
        groups = Split(who) if split else who
        truth, answers, *others = np.concatenate(parts).T
        if name != "reliance" and len(truth):
            low, high, *naive = others
            baselines = dict(zip(RATING_BASELINES, naive, strict=True))
            baselines["everyone's mean"] = np.full(len(truth), truth.mean())  # the best where reports are only noise
            scores[name] = result = score_regression(truth, answers, groups, baselines, split=split)
            result.summary["interval_coverage"] = round(float(np.mean((low <= truth) & (truth <= high))), 4)
        elif any(len(np.unique(part[:, 0])) > 1 for part in parts):
            baselines = dict(zip(RELIANCE_BASELINES, others, strict=True))
            scores[name] = score_classifier(truth, answers, groups, ("own way", "relied"), baselines, split=split)
    return scores
