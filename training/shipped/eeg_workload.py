"""The shipped model: fitted to EEGMAT as several headsets would have seen it, and tried on what it never saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edge.estimates.onnx import OnnxModel
from training.evaluation.metrics import mean_auc
from training.evaluation.splits import by_people
from training.models.base import Trained
from training.models.eeg_workload import logistic_regressions
from training.models.windows import WindowClassifier, Windows, fit_windows
from training.reports.sections import Section, Table
from training.shipped.eegmat import read_eegmat
from training.shipped.headsets import Headset
from training.shipped.seqlearn import read_seqlearn

DESCRIPTION = (
    "The probability of high workload in 4 s of EEG, relative to the operator's resting baseline, for equal priors. "
    "It learnt mental arithmetic against rest, so it tells effort from rest far better than one effort from another, "
    "and it needs electrodes towards the back of the head. Anything else that lowers alpha, such as opening the eyes "
    "after a baseline with them closed, also reads as workload."
)
STRENGTH = 0.0007  # a weaker penalty scores higher on EEGMAT itself, but leans less on alpha, which carries over
TRAINING_HEADSETS = (
    Headset(noisy=True, seed=1),
    Headset(count=range(8, 16), noisy=True, seed=2),
    Headset(count=range(4, 12), seed=3),
)
SHORT_BASELINE_S = 24
TRIALS = {  # none of them was trained on
    "19 channels, noise added": Headset(noisy=True, seed=11),
    "12 channels of Emotiv's 14, noise added": Headset(
        ("Fp1", "F7", "F3", "T7", "P7", "O1", "O2", "P8", "T8", "F4", "F8", "Fp2"), noisy=True, seed=12
    ),
    "OpenBCI's 8 channels": Headset(("Fp1", "Fp2", "C3", "C4", "P7", "P8", "O1", "O2")),
    "Fp1, Fp2, P7 and P8": Headset(("Fp1", "Fp2", "P7", "P8")),
}


def build(general: WindowClassifier, data: Path) -> Trained:
    recipe = replace(general, description=DESCRIPTION, candidates=lambda seed: logistic_regressions(STRENGTH))
    study, short = read_eegmat(data), read_eegmat(data, SHORT_BASELINE_S)
    windows = recipe.windows(study)
    altered = [recipe.windows(study.altered(headset)) for headset in TRAINING_HEADSETS]
    trained = recipe.fit(study, windows, altered)

    trials = {name: recipe.windows(short.altered(headset)) for name, headset in TRIALS.items()}
    (estimator,) = recipe.candidates(recipe.seed).values()
    transfer = _held_out_aucs(estimator, windows, altered, trials)
    seqlearn = read_seqlearn(data)
    muse = recipe.windows(seqlearn)
    probabilities = OnnxModel(trained.files["model.onnx"])(muse.values)
    assert probabilities is not None
    transfer["seqlearn: a real Muse, 7 or 9 letters against 3 or 5"] = mean_auc(muse.labels, probabilities, muse.people)
    transfer["seqlearn, fitted to its own other people instead"] = general.fit(seqlearn, muse).evaluation["auc"]

    caption = f"The first four are EEGMAT's held-out people, altered, with a baseline of {SHORT_BASELINE_S} s."
    return trained._replace(
        evaluation={**trained.evaluation, "transfer_auc": {name: round(auc, 4) for name, auc in transfer.items()}},
        sections=[
            *trained.sections,
            Section("Other headsets", [Table(("Trial", "AUC"), [*transfer.items()], caption)]),
        ],
    )


def _held_out_aucs(
    estimator: Any, windows: Windows, altered: Sequence[Windows], trials: Mapping[str, Windows]
) -> dict[str, float]:
    answers = {name: np.zeros(len(trial.labels)) for name, trial in trials.items()}
    for train, test in by_people(windows.people).folds():
        fitted = fit_windows(estimator, windows, altered, train)
        for name, trial in trials.items():
            rows = np.isin(trial.people, windows.people[test])
            answers[name][rows] = fitted.predict_proba(trial.values[rows])[:, -1]
    return {name: mean_auc(trial.labels, answers[name], trial.people) for name, trial in trials.items()}
