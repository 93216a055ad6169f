"""What the filter expects before each choice and report, scored beside what needs no model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edge.estimates.trust.coupled import CoupledFilter, CoupledModel
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Report
from training.evaluation.metrics import mean_auc
from training.evaluation.scores import Scores, score_classifier
from training.evaluation.splits import Split
from training.models.coupled.fitting import TrialsAndReports
from training.models.naive_reliance import DIFFERENCE, RELIANCE_BASELINES, NaiveReliance

TARGETS = ("relied", "trust", "self_confidence")
FIVE_BY_TWO = "people held out: 5x2 cross-validation, each person's five forecasts averaged"


class CoupledForecast(NamedTuple):
    chances: Floats  # (events, targets): of relying, high trust and high self-confidence, before each event was seen
    log_likelihood: float


def forecast(model: CoupledModel, person: TrialsAndReports) -> CoupledForecast:
    belief, chances = CoupledFilter(model), []
    for event in person:
        chances.append((belief.p_rely, belief.p_trust_high, belief.p_self_confidence_high))
        belief.on_event(event)
    return CoupledForecast(np.array(chances), belief.log_likelihood)


def score(
    people: Mapping[str, TrialsAndReports],
    chances: Sequence[Floats],
    own_from: float,
    trust_from: float | None,
    fitted: bool,
) -> dict[str, Scores]:
    """The scores of reliance, and of each rating that was both high and low for someone."""
    events = [event for person in people.values() for event in person]
    who = np.repeat(list(people), [len(person) for person in people.values()])
    answers = np.concatenate(chances)
    trust, own, *guesses = np.array([row for person in people.values() for row in _so_far(person)]).T
    baselines = {
        "relied": dict(zip(RELIANCE_BASELINES, guesses, strict=True)),
        "trust": {"last report": trust},
        "self_confidence": {"last report": own},
    }
    if trust_from is None:
        del baselines["relied"][DIFFERENCE]
    scores = {}
    for column, (target, least) in enumerate(zip(TARGETS, (1, trust_from, own_from), strict=True)):
        values = np.array([getattr(event, target, None) for event in events], dtype=float)
        rows = np.flatnonzero(~np.isnan(values))
        if least is None or not len(rows):
            continue
        labels, ours = values[rows] >= least, answers[rows, column]
        if target == "relied" or not math.isnan(mean_auc(labels, ours, who[rows])):
            scores[target] = score_classifier(
                labels,
                ours,
                Split(who[rows]) if fitted else who[rows],
                ("did not rely", "relied") if target == "relied" else ("low", "high"),
                {name: naive[rows] for name, naive in baselines[target].items()},
                split=FIVE_BY_TWO if fitted else None,
            )
    return scores


def summary_of(scores: Mapping[str, Scores]) -> dict[str, Any]:
    """A card's `evaluation`: reliance, as in the paper, with the ratings under their names."""
    summaries = {target: each.summary for target, each in scores.items()}
    return {"target": "relied", **summaries.pop("relied"), **summaries}


def _so_far(person: TrialsAndReports) -> Iterator[tuple[float, ...]]:
    """Before each event: the last trust and self-confidence, then RELIANCE_BASELINES."""
    trust = own = 0.5
    habit = NaiveReliance()
    for event in person:
        yield trust, own, *habit.forecasts(trust, own)
        if isinstance(event, Report):
            trust = trust if event.trust is None else event.trust
            own = own if event.self_confidence is None else event.self_confidence
        elif event.relied is not None:
            habit.on_choice(event.relied)
