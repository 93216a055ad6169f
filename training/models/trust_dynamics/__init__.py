"""`opstate-train trust-dynamics`: the population behind `trust`, `self_confidence` and `p_rely`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.estimates.cards import Model
from edge.estimates.trust import trials
from edge.estimates.trust.dynamics import DYNAMICS_FEATURES, PARAMETERS_FILE, TrustDynamics, TrustPopulation
from edge.estimates.trust.scales import ratings_of
from firmware_bridge import UserError
from firmware_bridge.events import Report, Trial
from training.evaluation.scores import Scores
from training.evaluation.splits import Fold, by_people
from training.export import to_json
from training.models.base import Recipe, Trained, option
from training.models.trust_dynamics.beta_trust import fill_in
from training.models.trust_dynamics.filled import beta_rmse, beta_section, write_filled
from training.models.trust_dynamics.fitting import ThinnedReport, fit_population, history_of, thinned
from training.models.trust_dynamics.forecasts import TrustForecasts, forecast, score
from training.parallel import each
from training.reports.scores import score_section
from training.reports.sections import Section, Table
from training.shipped.chong2022 import read_chong2022
from training.studies.study import Study, StudyRecording

DESCRIPTION = (
    "The trust and self-confidence that an operator would report, and whether they will rely on the automation next, "
    "from trials and occasional reports. Until a person has reported, it gives what the study's average person would "
    "say, which may be far off for them or for another task."
)
TITLES = {"trust": "Trust", "self_confidence": "Self-confidence", "reliance": "Reliance at the next choice"}


@dataclass(frozen=True, kw_only=True)
class TrustDynamicsRecipe(Recipe):
    reveal_every: int = option(
        6, "Trials between the reports that forecasts may use; all are scored.", within=(1, 1000)
    )
    filled: str | None = option(
        None, "Also write the filled-in trust of each recording to this new CSV file.", type=str
    )

    def labels(self, study: Study, take: StudyRecording) -> Iterator[str]:
        return ("trust" for _, report in take.timed(Report) if ratings_of(report)[0] is not None)

    def train(self, study: Study) -> Trained:
        if self.filled and Path(self.filled).exists():
            raise UserError(f"{self.filled} exists already; remove it, or give --filled a new file")
        people = self._people(study)
        trajectories = [(take, trajectory) for take in study.recordings if (trajectory := fill_in(take.events))]
        names, histories = list(people), [history_of(events) for events in people.values()]
        split = by_people(names, self.seed)

        def hold_out(fold: Fold) -> dict[str, TrustForecasts]:
            dynamics = TrustDynamics(fit_population([histories[row] for row in fold.train], self.seed))
            return {names[row]: forecast(dynamics, people[names[row]]) for row in fold.test}

        folds = each(hold_out, split.folds(), "Cross-validating")
        protocol = f"{split.description}; one step ahead, with a report revealed every {self.reveal_every} trials"
        scores = score({who: forecasts for fold in folds for who, forecasts in fold.items()}, protocol)
        summary, population = _summary(study, scores), fit_population(histories, self.seed)
        if self.filled:
            write_filled(trajectories, Path(self.filled))
        return Trained(
            description=DESCRIPTION,
            features=DYNAMICS_FEATURES,
            files={PARAMETERS_FILE: to_json(population.as_file())},
            evaluation={**summary, "beta_fit_rmse": round(beta_rmse([c for _, c in trajectories]), 4)},
            data=study.data,
            sections=[
                *(_score_section(name, result) for name, result in scores.items()),
                _population_section(population),
                beta_section(trajectories),
            ],
        )

    def evaluate(self, model: Model, study: Study) -> Mapping[str, Any]:
        dynamics = TrustDynamics.load(model)
        forecasts = {who: forecast(dynamics, events) for who, events in self._people(study).items()}
        return _summary(study, score(forecasts, None))

    def _people(self, study: Study) -> dict[str, list[Trial | ThinnedReport]]:
        return {who: thinned(events, self.reveal_every) for who, events in study.events().items()}


def _summary(study: Study, scores: Mapping[str, Scores]) -> dict[str, Any]:
    if "trust" not in scores:
        raise UserError(
            f"{study.name} has only opening reports of trust; it needs some that follow a trial or a report"
        )
    return {**scores["trust"].summary, **{name: each.summary for name, each in scores.items() if name != "trust"}}


def _score_section(name: str, scores: Scores) -> Section:
    title, parts = score_section(scores, TITLES[name])
    if name == "reliance":
        pooled = ", ".join(f"{key} {value:.3f}" for key, value in scores.summary["pooled_baselines"].items())
        note = (
            "A score within each person leaves out what a forecast knows of their habit. Over everyone's choices "
            f"together the AUC is {scores.summary['pooled_auc']:.3f}; the baselines' are: {pooled}."
        )
    else:
        note = f"The 90% intervals held {scores.summary['interval_coverage']:.0%} of the reports."
    return Section(title, [*parts, note])


def _population_section(population: TrustPopulation) -> Section:
    ratings = population.ratings
    rows = [
        ("Before any trial", *ratings.initial),
        ("Resting level", *ratings.level),
        ("Learning rate", *ratings.learning_rate),
        *((f"Effect of {name}", *pair) for name, pair in zip(trials.CONTRAST_NAMES, ratings.effects.T, strict=True)),
        ("Noise of a report", *ratings.report_noise),
    ]
    caption = "An effect is added to the level where its field is true, and taken from it where it is false."
    return Section("The average person", [Table(("", "Trust", "Self-confidence"), rows, caption)])


RECIPE = TrustDynamicsRecipe(kind="trust-dynamics", needs="`report` events with `trust`")
SHIPPED = {"trust-dynamics": lambda data: RECIPE.train(read_chong2022(data))}
