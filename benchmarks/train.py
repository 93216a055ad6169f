"""Each `opstate-train` model on a simulated study and on one ten times larger, from its files to its report."""

import importlib
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, cpu_seconds
from training.models import MODELS, find_recipe
from training.studies.simulated import record_study
from training.workbench import train

PEOPLE = 3
DURATION_S = 120
STATION = {"channels": 8, "eeg_rate_hz": 125, "gaze_rate_hz": 60}
OPTIONS = {"confidence": {"classifier": "logistic"}}  # trying all eight takes minutes
# Imported ahead, so that the first model does not pay for the others.
LIBRARIES = ("training.reports.page", "sklearn.ensemble", "skl2onnx", "onnxruntime", "statsmodels.api", "mne.stats")


def rows() -> Iterator[Row]:
    logging.disable(logging.WARNING)
    for name in LIBRARIES:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        record_study(small, PEOPLE, DURATION_S, jobs=1, **STATION)
        record_study(large, 10 * PEOPLE, DURATION_S, jobs=1, **STATION)
        for model in MODELS:
            find_recipe(model)
            options = OPTIONS.get(model, {})
            work = " ".join([f"`opstate-train {model}", *(f"--{key} {value}" for key, value in options.items())]) + "`"
            small_s, large_s = (
                cpu_seconds(partial(train, model, study, Path(scratch, model), jobs=1, **options), repeats=1)
                for study in (small, large)
            )
            yield Row(f"{work}, {PEOPLE} people x {DURATION_S} s", small_s, "s")
            yield Row(
                f"{work}, {10 * PEOPLE} people", large_s, "s", "ten times the small study", 10 * small_s, at_least=1
            )
