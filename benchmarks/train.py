"""Each `opstate-train` model on a simulated study and on one ten times larger, from its files to its report."""

import importlib
import logging
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, cpu_seconds
from training.models import MODELS, find_recipe
from training.studies.simulated import record_study
from training.workbench import features, train

PEOPLE = 3
DURATION_S = 120
STATION = {"channels": 8, "eeg_rate_hz": 125, "gaze_rate_hz": 60}
# Imported ahead, so that the first model does not pay for the others.
LIBRARIES = ("training.reports.page", "sklearn.ensemble", "skl2onnx", "onnxruntime", "statsmodels.api", "mne.stats")
LIBRARIES += ("pyriemann",)


def rows() -> Iterator[Row]:
    logging.disable(logging.WARNING)
    for name in LIBRARIES:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OPSTATE_CACHE"] = "off"
        yield _default_confidence(Path(scratch))
        small, large = Path(scratch, "small"), Path(scratch, "large")
        record_study(small, PEOPLE, DURATION_S, jobs=1, **STATION)
        record_study(large, 10 * PEOPLE, DURATION_S, jobs=1, **STATION)
        for model in MODELS:
            find_recipe(model)
            work = f"`opstate-train {model}`"
            small_s, large_s = (
                cpu_seconds(partial(train, model, study, Path(scratch, model), jobs=1), repeats=1)
                for study in (small, large)
            )
            yield Row(f"{work}, {PEOPLE} people x {DURATION_S} s", small_s, "s")
            yield Row(
                f"{work}, {10 * PEOPLE} people", large_s, "s", "ten times the small study", 10 * small_s, at_least=1
            )
        os.environ["OPSTATE_CACHE"] = str(Path(scratch, "cache"))
        first_s, again_s = (cpu_seconds(partial(features, "eeg-workload", large, jobs=1), repeats=1) for _ in range(2))
        yield Row(f"EEG features of {10 * PEOPLE} people, from the cache", again_s, "s", "computing them", first_s)


def _default_confidence(scratch: Path) -> Row:
    """The whole command, imports included, on what `opstate-train simulate` records by default."""
    record_study(scratch / "six", jobs=1)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "training", "confidence", "six", "--out", "model"]
    subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    spent_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Row("`opstate-train confidence`, six people x 300 s of 19 channels", spent_s, "s", at_most=15)
