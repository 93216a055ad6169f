"""The confidence figures on the public data sets: `python -m training.shipped.confidence_figures DATA`."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from edge.assembly import build_engine
from edge.messages import Confidence
from edge.settings import load_settings
from firmware_bridge.events import Report
from training.evaluation.metrics import auc, mean_auc
from training.evaluation.scores import score_classifier
from training.evaluation.splits import by_people
from training.models.confidence import RECIPE, classifiers
from training.models.confidence.joint import Contest
from training.models.confidence.labels import CLASSES, REPORT
from training.models.confidence.learners import behaviour_learners, table_learner
from training.models.confidence.site import baselines
from training.models.confidence.table import code_behaviour, collect_decisions
from training.shipped import desender
from training.shipped.muse_p300 import read_muse_p300
from training.studies.study import StudyRecording


def desender2021(data: Path) -> dict[str, float]:
    """The shipped model in the daemon's engine, from each person's first decision on."""
    trials = desender.read_desender2021(data)
    takes = desender.as_study(trials).recordings
    messages = [message for take in takes for message in _play(take, reports=False)]
    values, people = np.array([message.value for message in messages]), trials["sub"].to_numpy()
    figures = {}
    own = trials.groupby("sub")["rating"]
    highs = {
        "the person's upper half": own.transform(_upper_half),
        "the person's median or above": trials["rating"] >= own.transform("median"),
        "5 or 6": trials["rating"] >= desender.HIGH_RATING,
    }
    for name, high in highs.items():
        figures[f"{name}: pooled AUC"] = auc(high, values)
        figures[f"{name}: pooled AUC of raw time"] = auc(high, -trials["rt"])
        figures[f"{name}: mean AUC of people"] = mean_auc(high, values, people)
    flagged = pd.Series([message.review for message in messages]).groupby(people).mean()
    withdrawn = [not all(message.valid for message in _play(take, reports=True)) for take in takes]
    return figures | {"least flagged": flagged.min(), "most flagged": flagged.max(), "withdrawn from": sum(withdrawn)}


def desender2025(data: Path) -> dict[str, object]:
    """The set holds ERP amplitudes and no raw EEG, so they take the place of the epochs' features."""
    trials = desender.read_desender2025(data)
    decisions = collect_decisions(desender.as_study(trials), REPORT)
    labels, split = decisions.labels, by_people(decisions.people)
    amplitudes = trials[desender.AMPLITUDES].to_numpy(np.float32) * 1e6
    fits = {"logistic": classifiers.logistic, "forest": classifiers.forest}
    eeg = {name: table_learner(fit, amplitudes, labels, 0) for name, fit in fits.items()}
    behaviour = behaviour_learners(decisions.behaviour_table(code_behaviour(decisions)), labels, 0)
    result = Contest(behaviour, eeg, labels, split).validate()
    summary = score_classifier(labels, result.joined, split, CLASSES, baselines(decisions, result.parts)).summary
    kept = ("rows", "auc", "baselines", "gain", "gain_interval", "p_value", "beats_baseline")
    return {name: summary[name] for name in kept} | {"EEG alone": mean_auc(labels, result.parts[:, 1], split.groups)}


def muse_p300(data: Path) -> dict[str, object]:
    """The whole recipe with its defaults."""
    evaluation = RECIPE.train(read_muse_p300(data)).evaluation
    return {name: evaluation[name] for name in ("rows", "auc", "auc_interval", "baseline_auc", "chosen", "eeg")}


def _play(take: StudyRecording, *, reports: bool) -> list[Confidence]:
    events = [arrival for arrival in take.events if reports or not isinstance(arrival.event, Report)]
    return [each for each in build_engine(load_settings(None), ()).play(events) if isinstance(each, Confidence)]


def _upper_half(ratings: pd.Series) -> pd.Series:
    """Cut at the rating that comes nearest to halving one person's decisions."""
    return min((ratings >= cut for cut in range(2, 7)), key=lambda high: abs(high.mean() - 0.5))


if __name__ == "__main__":
    for score in (desender2021, desender2025, muse_p300):
        for name, figure in score(Path(sys.argv[1])).items():
            print(f"{score.__name__}: {name}: {round(figure, 4) if isinstance(figure, float) else figure}", flush=True)
