"""Workload from the pupil and blinks, relative to the operator's baseline."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from edge.estimates.workload.pupil_features import PUPIL_FEATURES, UNDECIDED
from training.evaluation.metrics import mean_auc
from training.models.base import Trained
from training.models.windows import WindowClassifier, Windows
from training.reports.sections import Section, Table
from training.shipped.vr_arithmetic import read_vr_arithmetic

# Effort widens the pupil, but in the public set arithmetic always came last, and pupils were narrower by then.
# Weights fitted there have the wrong sign, so they are set. A pupil a tenth wider than at rest adds 2 to the log-odds.
# One a tenth narrower takes off only 0.5, since pupils also narrow with time on a task.
SET_WEIGHTS = {"dilation": 5.0, "widening": 15.0}


def _candidates(seed: int) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return {
        f"logistic regression, C = {c:g}": make_pipeline(StandardScaler(), LogisticRegression(C=c)) for c in (0.01, 1)
    }


def _shipped_candidates(seed: int) -> dict[str, Any]:
    from training.models.pupil_workload.known_weight import KnownWeights

    weights = [SET_WEIGHTS.get(name, 0.0) for name in PUPIL_FEATURES["names"]]
    return {"logistic regression, with the weights of pupil size set": KnownWeights(weights, UNDECIDED, C=0.01)}


def _explain(fitted: Any, windows: Windows) -> list[Section]:
    scores = [mean_auc(windows.labels, column, windows.people) for column in windows.values.T]
    rows = [(name, f"{auc:.2f}") for name, auc in zip(PUPIL_FEATURES["names"], scores, strict=True)]
    caption = "Above 0.5 the feature rises with workload, and below 0.5 it falls."
    lighting = (
        "The pupil follows brightness more than effort. If the screen was brighter in one condition than in the other, "
        "this model has learnt that, and the daemon cannot tell."
    )
    return [Section("Each feature alone", [Table(("Feature", "AUC"), rows, caption), lighting])]


RECIPE = WindowClassifier(
    kind="pupil-workload",
    signals=("gaze",),
    description="High workload from pupil size and blinks, under lighting like that of the study.",
    features=PUPIL_FEATURES,
    candidates=_candidates,
    explain=_explain,
)


def _shipped(data: Path) -> Trained:
    description = (
        "High workload from pupil size and blinks, for steady lighting only. Fitted on arithmetic as a second task in "
        "a VR headset, where people blinked more; it may miss visual load, under which people blink less. "
        "The weights of pupil size are set, not fitted."
    )
    return replace(RECIPE, description=description, candidates=_shipped_candidates).train(read_vr_arithmetic(data))


SHIPPED = {"pupil-workload": _shipped}
