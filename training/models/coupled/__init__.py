"""`opstate-train coupled`: the model of Williams, Yuh & Jain (2023), for any set of discrete actions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from edge.estimates.cards import Model
from edge.estimates.trust.coupled import FILE, CoupledModel, CoupledParameters, Factor
from edge.estimates.trust.scales import ratings_of
from firmware_bridge import UserError
from firmware_bridge.events import Report, Trial
from training.evaluation.splits import Fold, by_people
from training.export import to_json
from training.models.base import Recipe, Trained, option
from training.models.coupled import report
from training.models.coupled.fitting import STARTS, TrialsAndReports, actions_of, fit_coupled, with_best_spread
from training.models.coupled.forecasts import forecast, score, summary_of
from training.parallel import each
from training.shipped import williams2023
from training.shipped.chong2022 import read_chong2022
from training.studies.study import Study, StudyRecording

GENERAL: tuple[Factor, ...] = ("automation_correct", "correct")
FOLD_SHARE = 4  # the ten fits of the cross-validation each take this fraction of the starts


@dataclass(frozen=True, kw_only=True)
class CoupledRecipe(Recipe):
    actions: str | None = option(
        None,
        f"The trial fields that make up an action, with commas between, from {', '.join(get_args(Factor))}. "
        "By default the outcomes or the paper's three, whichever the study holds and AIC prefers.",
        type=str,
    )
    trust_reports: bool = option(
        True, "Observe reports of trust too, and let people differ. Without, it is the paper's model."
    )
    starts: int = option(STARTS, "Random starts of the fit.", within=(1, 1000))

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self._named_factors) - set(get_args(Factor)):
            raise UserError(f"`{min(unknown)}` cannot be an action; choose among {', '.join(get_args(Factor))}")

    def labels(self, study: Study, take: StudyRecording) -> list[str]:
        return [self.classes[trial.relied] for _, trial in take.timed(Trial) if trial.relied is not None]

    def shortfall(self, study: Study) -> str | None:
        people = list(people_of(study).values())
        if high_from(study, people, "self_confidence") is None:
            return "its reports of `self_confidence` are missing, or all high or all low; record ratings that differ"
        if absent := [factor for factor in self._named_factors if not _is_held(factor, people)]:
            return f"no trial has `{absent[0]}`; leave it out of --actions"
        if not self._candidates(people):
            return (
                "no trial has an outcome; add `automation_correct`, `correct`, `errors`, `duration_s` or `assistance`"
            )
        return None

    def train(self, study: Study) -> Trained:
        named = people_of(study)
        people = list(named.values())
        own_from, trust_from = high_from(study, people, "self_confidence"), high_from(study, people, "trust")
        assert own_from is not None  # see `shortfall`
        observed_from = trust_from if self.trust_reports else None
        candidates = self._candidates(people)

        def fit(chosen: Sequence[TrialsAndReports], starts: int) -> CoupledParameters:
            fits = [fit_coupled(chosen, f, own_from, observed_from, seed=self.seed, starts=starts) for f in candidates]
            best = min(fits, key=lambda each: each.aic).parameters
            return with_best_spread(best, chosen) if self.trust_reports else best

        def hold_out(fold: Fold) -> CoupledModel:
            return CoupledModel(fit([people[row] for row in fold.train], max(self.starts // FOLD_SHARE, 1)))

        folds = by_people(list(named), self.seed).five_by_two()
        models = each(hold_out, folds, "Cross-validating")
        held_out = [
            {row: forecast(model, people[row]) for row in fold.test} for fold, model in zip(folds, models, strict=True)
        ]
        repeats = [[half[row] for half in held_out if row in half] for row in range(len(people))]
        scores = score(
            named, [np.mean([one.chances for one in five], axis=0) for five in repeats], own_from, trust_from, True
        )
        likelihoods = [sum(one.log_likelihood for one in half.values()) / len(half) for half in held_out]
        parameters = fit(people, self.starts)
        return Trained(
            description=(
                "The chances that trust and self-confidence are high, moved by each trial's "
                f"{', '.join(parameters.factors)}. It learns no habit of relying, so take its forecast of reliance "
                "only as a hint."
            ),
            features={"factors": parameters.factors},
            files={FILE: to_json(parameters)},
            evaluation={
                **summary_of(scores),
                "log_likelihood_per_person": round(float(np.mean(likelihoods)), 3),
                "log_likelihood_per_person_sd": round(float(np.std(likelihoods, ddof=1)), 3),
            },
            data=study.data,
            sections=report.sections(parameters, named, scores, likelihoods),
        )

    def evaluate(self, model: Model, study: Study) -> Mapping[str, Any]:
        built, named = CoupledModel.load(model), people_of(study)
        people, parameters = list(named.values()), built.parameters
        if not any(any(actions_of(person, parameters.factors)) for person in people):
            raise UserError(
                f"{model.card.name} reads {', '.join(parameters.factors)}, which no trial in {study.name} has; "
                "choose another model"
            )
        trust_from = parameters.trust.high_from if parameters.trust else high_from(study, people, "trust")
        chances = [forecast(built, person).chances for person in people]
        return summary_of(score(named, chances, parameters.self_confidence.high_from, trust_from, False))

    @property
    def _named_factors(self) -> tuple[Factor, ...]:
        names = (self.actions or "").replace(",", " ").lower().split()
        return cast("tuple[Factor, ...]", tuple(dict.fromkeys(names)))

    def _candidates(self, people: Sequence[TrialsAndReports]) -> list[tuple[Factor, ...]]:
        offered = [self._named_factors] if self._named_factors else [GENERAL, williams2023.PARAMETERS.factors]
        held = [tuple(factor for factor in factors if _is_held(factor, people)) for factors in offered]
        return [factors for factors in held if factors]


def people_of(study: Study) -> dict[str, TrialsAndReports]:
    """The trials and ratings of each person who has any, with the 12-item scale scored."""
    people: dict[str, list[Trial | Report]] = {}
    for who, events in study.events().items():
        for event in events:
            if isinstance(event, Trial):
                people.setdefault(who, []).append(event)
            elif isinstance(event, Report) and (ratings := ratings_of(event)) != (None, None):
                people.setdefault(who, []).append(Report(trust=ratings[0], self_confidence=ratings[1]))
    return dict(people)


def high_from(study: Study, people: Sequence[TrialsAndReports], rating: str) -> float | None:
    """The study's threshold, or else the pooled median, raised if no report lies below it. None if it parts none."""
    reports = (event for person in people for event in person if isinstance(event, Report))
    values = np.array([value for each in reports if (value := getattr(each, rating)) is not None])
    above_least = values[values > values.min(initial=1)]
    if not len(above_least):
        return None
    threshold = study.high_from.get(rating, float(max(np.median(values), above_least.min())))
    return threshold if values.min() < threshold <= values.max() else None


def _is_held(factor: Factor, people: Sequence[TrialsAndReports]) -> bool:
    return any(isinstance(event, Trial) and getattr(event, factor) is not None for person in people for event in person)


def _williams2023(data: Path) -> Trained:
    return Trained(
        description=(
            "Coupled trust and self-confidence, with the published parameters. They come from one obstacle game and "
            "need each trial's assistance, errors and duration_s. The authors' data was not available to score them."
        ),
        features={"factors": williams2023.PARAMETERS.factors},
        files={FILE: to_json(williams2023.PARAMETERS)},
        evaluation={"split": "none", "auc": None, "baseline_auc": None, "beats_baseline": False},
        data=williams2023.DATA,
    )


RECIPE = CoupledRecipe(
    kind="coupled",
    needs="`trial` events with `relied`, and `report` events with `self_confidence`",
    classes=("did not rely", "relied"),
)
SHIPPED = {"coupled": lambda data: RECIPE.train(read_chong2022(data)), "williams2023": _williams2023}
