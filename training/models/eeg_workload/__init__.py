"""`eeg-workload`: whether a window of EEG shows high workload, relative to the operator's baseline."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edge.estimates.workload.eeg_features import BANDS_HZ, REGION_SCALES, REGIONS, WORKLOAD_FEATURES
from training.evaluation.metrics import mean_auc
from training.models.base import Trained
from training.models.windows import WindowClassifier, Windows
from training.reports.sections import Plot, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STRENGTHS = (0.003, 0.0003, 0.03)  # scikit-learn's C; the first wins ties


def logistic_regressions(*strengths: float) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression

    return {f"logistic regression, C = {c:g}": LogisticRegression(C=c, max_iter=300) for c in strengths}


def _explain(_: Any, windows: Windows) -> list[Section]:
    from scipy.special import expit

    def draw(figure: Figure) -> None:
        regional = expit(windows.values[:, : REGION_SCALES.size].T)
        aucs = np.reshape([mean_auc(windows.labels, each, windows.people) for each in regional], REGION_SCALES.shape)
        axes = figure.subplots()
        figure.colorbar(axes.imshow(aucs.T, cmap="RdBu_r", vmin=0.1, vmax=0.9, aspect="auto"), label="AUC alone")
        axes.set_xticks(range(len(BANDS_HZ)), [f"{low}-{high} Hz" for low, high in BANDS_HZ])
        axes.set_yticks(range(len(REGIONS)), list(REGIONS))
        axes.grid(False)

    caption = (
        "Blue: less power under high workload; red: more. Effort usually lowers alpha at the back of the head. "
        "Red only at the front below 4 Hz, or above 30 Hz, suggests eyes or muscle instead."
    )
    return [Section("What changes with workload", [Plot(draw, caption)])]


def _shipped(data: Path) -> Trained:
    from training.shipped.eeg_workload import build

    return build(RECIPE, data)


RECIPE = WindowClassifier(
    kind="eeg-workload",
    signals=("eeg",),
    description="The probability of high workload in 4 s of EEG, relative to the operator's resting baseline.",
    features=WORKLOAD_FEATURES,
    candidates=lambda seed: logistic_regressions(*STRENGTHS),
    explain=_explain,
)
SHIPPED = {"eeg-workload": _shipped}
