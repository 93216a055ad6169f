"""Training and scoring from Python. `opstate-train` is a thin layer over these."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import joblib

from edge.estimates.cards import Card, read_model
from firmware_bridge import UserError
from firmware_bridge.files.recording import SIGNALS
from training.check import count_windows, describe_study
from training.folder import CARD, require_replaceable, site_name, write_model
from training.models import find_recipe
from training.studies.folders import open_study
from training.studies.labels import require_labels
from training.studies.study import Study

log = logging.getLogger(__name__)

Place = str | PathLike[str]
ALL_CORES = -1


def train(
    model: str,
    study: Study | Place,
    out: Place,
    *,
    operators: Collection[str] = (),
    jobs: int = ALL_CORES,
    **options: Any,
) -> Card:
    """Score, fit and export one MODEL into the folder `out`. `options` are `seed` and the recipe's own."""
    recipe, folder = dataclasses.replace(find_recipe(model), **options), Path(out)
    require_replaceable(folder)
    with joblib.parallel_config(n_jobs=jobs):
        study = require_labels(recipe, _open(study, operators, recipe.reads), training=True)
        log.info("training %s; people: %d, recordings: %d", model, len(study.people), len(study.recordings))
        trained = recipe.train(study)
    trained = trained._replace(evaluation={**trained.evaluation, "seed": recipe.seed})
    return write_model(trained, model, site_name(folder), folder)


def evaluate(
    model: Place, study: Study | Place, *, operators: Collection[str] = (), jobs: int = ALL_CORES
) -> dict[str, Any]:
    """Score a model's folder, or a shipped model by its name, on a study."""
    loaded = read_model(Path(model) if Path(model, CARD).is_file() else str(model))
    recipe = find_recipe(loaded.card.kind)
    with joblib.parallel_config(n_jobs=jobs):
        study = require_labels(recipe, _open(study, operators, recipe.reads), training=False)
        return {"model": loaded.label, **recipe.evaluate(loaded, study)}


def check(
    study: Study | Place, *, operators: Collection[str] = (), jobs: int = ALL_CORES, quick: bool = False
) -> Iterator[str]:
    """An account of a study, a paragraph at a time. It ends with a UserError if the study can train nothing."""
    with joblib.parallel_config(n_jobs=jobs):
        study = _open(study, operators, SIGNALS)
        windows = {} if quick else count_windows(study)
    return describe_study(study, windows)


def _open(given: Study | Place, operators: Collection[str], signals: Collection[str]) -> Study:
    study = given if isinstance(given, Study) else open_study(Path(given), signals)
    if unknown := set(operators) - set(study.people):
        raise UserError(f"{study.name} has nobody called {min(unknown)}; its people are {', '.join(study.people)}")
    return study.only(operators) if operators else study
