"""A model's held-out answers beside its naive comparators', and the verdict that its card carries.

On a card a comparator is called `baseline`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, confusion_matrix, matthews_corrcoef

from firmware_bridge.chunks import Floats
from training.evaluation import metrics
from training.evaluation.splits import BLOCKS, BLOCKS_OF_TIME, Split, require_contrast

ALPHA = 0.05
CHANCE, TIME = "chance", "time since the baseline"
UNFITTED = "the whole study, with nothing fitted to it"
AGREEMENTS = {"balanced_accuracy": balanced_accuracy_score, "mcc": matthews_corrcoef, "kappa": cohen_kappa_score}


class Scores(NamedTuple):
    """The answers on one target, and their summary."""

    summary: dict[str, Any]  # the card's `evaluation`
    metric: str  # "auc" or "rmse"
    unit: str  # what the groups are, in the plural
    by_group: dict[str, tuple[float, float]]  # the model's score and the best comparator's
    truth: NDArray[Any]  # (n,)
    answers: Floats  # (n, classes) or (n,)
    comparators: Mapping[str, Floats]  # each like `answers`
    folds: NDArray[np.intp]  # (n,)
    classes: Sequence[str] = ()

    def predictions(self, table: pd.DataFrame) -> pd.DataFrame:
        """A `Study.table` of the same rows, with their `fold`, `label` and `prediction` and the comparators' answers.

        Of two classes the prediction is the probability of the second. Of more it is the likeliest, and `p_0`, `p_1`
        and so on follow.
        """
        columns = {"fold": table.get("fold", self.folds), "label": self.truth}
        if len(self.classes) > 2:
            columns["prediction"] = self.answers.argmax(axis=1)
            columns |= {f"p_{number}": column for number, column in enumerate(self.answers.T)}
        else:
            named = {f"comparator: {name}": each for name, each in self.comparators.items() if name != CHANCE}
            for name, answers in {"prediction": self.answers, **named}.items():
                columns[name] = answers[:, -1] if self.classes else answers
        return table[["operator", "recording", "time_s"]].assign(**columns)


def score_classifier(
    labels: ArrayLike,
    probabilities: ArrayLike,
    groups: Split | ArrayLike,
    classes: Sequence[str],
    comparators: Mapping[str, ArrayLike] | None = None,
    *,
    reports: ArrayLike | None = None,
    elapsed: Floats | None = None,
    split: str | None = None,
) -> Scores:
    """Score probabilities, (n, classes) or the (n,) of the second class, against labels that index `classes`.

    `groups` is the Split of a cross-validation, or each row's person where nothing was fitted. Chance is always among
    the comparators. `reports` numbers the labels where one covers many rows. `split` replaces the Split's description.
    `elapsed` is each row's time since the baseline, which a model of two classes must then beat too.
    """
    truth, columns = np.asarray(labels, dtype=int), metrics.as_columns(probabilities)
    held = _ScoredGroups.of(groups, split)
    naive = {name: metrics.as_columns(values) for name, values in (comparators or {}).items()}
    naive[CHANCE] = np.full(columns.shape, 1 / len(classes))

    def aucs(answers: Floats) -> Floats:
        return np.array([metrics.auc(truth[rows], answers[rows]) for rows in held.rows.values()])

    def briers(answers: Floats) -> list[float]:
        errors = ((answers - np.eye(len(classes))[truth]) ** 2).sum(axis=1) / 2
        return [errors[rows].mean() for rows in held.rows.values()]

    require_contrast(truth, held.groups, held.unit)
    ours, theirs = aucs(columns), {name: aucs(each) for name, each in naive.items()}
    gains: dict[str, Floats] = {name: ours - each for name, each in theirs.items()}
    if elapsed is not None:
        naive[TIME], time_auc, gains[TIME] = _against_time(truth, columns[:, 1], elapsed, held)
        theirs[TIME] = np.where(np.isnan(ours), math.nan, time_auc)
    summary, by_group = _compare("auc", ours, theirs, gains, held)
    if reports is not None:
        # Doubled, because a fitted model takes whichever direction most people happen to share.
        luck = metrics.shuffle_p_value(truth, columns, held.groups, np.asarray(reports)) * (2 if held.fitted else 1)
        summary |= _verdict(max(summary["p_value"], min(luck, 1.0)))
    calls = [(truth[rows], columns[rows].argmax(axis=1)) for rows in held.rows.values() if np.ptp(truth[rows])]
    with warnings.catch_warnings(), sklearn.config_context(skip_parameter_validation=True):
        warnings.filterwarnings("ignore", "y_pred contains classes not in y_true")
        for name, measure in AGREEMENTS.items():
            summary |= _mean(name, [measure(*pair) for pair in calls])
    forecast, observed, counts = metrics.calibration(truth == len(classes) - 1, columns[:, -1])
    summary |= {
        **_mean("brier", briers(columns)),
        **_mean("constant_brier", briers(np.bincount(truth, minlength=len(classes)) / len(truth))),
        "chance_brier": _plain(np.mean(briers(naive[CHANCE]))),
        "calibration_error": _plain(np.average(np.abs(forecast - observed), weights=counts)),
        "pooled_auc": _plain(metrics.auc(truth, columns)),
        "pooled_baselines": {name: _plain(metrics.auc(truth, answers)) for name, answers in naive.items()},
        "classes": list(classes),
        "confusion": confusion_matrix(truth, columns.argmax(axis=1), labels=range(len(classes))).tolist(),
    }
    return Scores(summary, "auc", held.unit, by_group, truth, columns, naive, held.folds, classes)


def score_regression(
    targets: ArrayLike,
    predictions: ArrayLike,
    groups: Split | ArrayLike,
    comparators: Mapping[str, ArrayLike],
    *,
    split: str | None = None,
) -> Scores:
    """As `score_classifier`, by the root mean squared error of (n,) predictions."""
    truth, answers = np.asarray(targets, dtype=float), np.asarray(predictions, dtype=float)
    held = _ScoredGroups.of(groups, split)
    naive = {name: np.asarray(values, dtype=float) for name, values in comparators.items()}

    def rmse(values: Floats, rows: Any = ...) -> float:
        return math.sqrt(np.mean((values[rows] - truth[rows]) ** 2))

    def rmses(values: Floats) -> Floats:
        return np.array([rmse(values, rows) for rows in held.rows.values()])

    ours, theirs = rmses(answers), {name: rmses(values) for name, values in naive.items()}
    summary, by_group = _compare("rmse", ours, theirs, {name: each - ours for name, each in theirs.items()}, held)
    summary["pooled_rmse"] = _plain(rmse(answers))
    summary["pooled_baselines"] = {name: _plain(rmse(values)) for name, values in naive.items()}
    return Scores(summary, "rmse", held.unit, by_group, truth, answers, naive, held.folds)


class _ScoredGroups(NamedTuple):
    """The groups that scores are averaged over."""

    groups: NDArray[Any]
    rows: dict[Any, NDArray[np.intp]]
    unit: str
    description: str
    fitted: bool
    folds: NDArray[np.intp]

    @classmethod
    def of(cls, groups: Split | ArrayLike, description: str | None) -> _ScoredGroups:
        if isinstance(groups, Split):
            rows = metrics.group_rows(groups.groups)
            return cls(groups.groups, rows, groups.unit, description or groups.description, True, groups.fold_numbers())
        people = np.asarray(groups)
        return cls(
            people, metrics.group_rows(people), "people", description or UNFITTED, False, np.zeros(len(people), int)
        )


def _against_time(
    truth: NDArray[Any], answers: Floats, elapsed: Floats, held: _ScoredGroups
) -> tuple[Floats, float, Floats]:
    """Time as a classifier, in the direction that serves it better; its mean AUC; and each group's gain over that.

    Its AUC in one person follows from their order of conditions, and is 0 or 1 even in a counterbalanced design, so
    the mean is what must be beaten. A block of time is ranked against all of its person's rows: within the block
    alone, drift would be perfect wherever the same class comes first.
    """
    people = held.groups // BLOCKS if held.unit == BLOCKS_OF_TIME else held.groups
    share = elapsed / max(elapsed.max(), 1.0)
    rising = metrics.mean_auc(truth, share, people)
    placed = np.empty(len(truth))
    for rows in metrics.group_rows(people).values():
        placed[rows] = metrics.placements(truth[rows], answers[rows])
    aucs = [
        np.mean([placed[rows][truth[rows] == label].mean() for label in (0, 1)]) if np.ptp(truth[rows]) else math.nan
        for rows in held.rows.values()
    ]
    time_auc = max(rising, 1 - rising)
    return metrics.as_columns(share if rising >= 0.5 else 1 - share), time_auc, np.array(aucs) - time_auc


def _compare(
    metric: str, ours: Floats, comparators: Mapping[str, Floats], gains: Mapping[str, Floats], held: _ScoredGroups
) -> tuple[dict[str, Any], dict[str, tuple[float, float]]]:
    sign = 1 if metric == "auc" else -1
    means = {name: metrics.mean_interval(values)[0] for name, values in comparators.items()}
    best = max(means, key=lambda name: sign * means[name])
    summary = {
        "split": held.description,
        **_mean(metric, ours),
        "baseline": best,
        **_mean(f"baseline_{metric}", comparators[best]),
        "baselines": {name: _plain(mean) for name, mean in means.items()},
        **_mean("gain", gains[best]),
        **_verdict(max(metrics.gain_p_value(each, shared_training=held.fitted) for each in gains.values())),
        "scored_over": held.unit,
        "scored": int(np.isfinite(ours).sum()),
        "rows": len(held.groups),
    }
    pairs = zip(held.rows, ours.tolist(), comparators[best].tolist(), strict=True)
    return summary, {str(name): (own, naive) for name, own, naive in pairs if not math.isnan(own)}


def _verdict(p_value: float) -> dict[str, Any]:
    return {"p_value": float(f"{p_value:.2g}"), "beats_baseline": p_value <= ALPHA}


def _mean(name: str, values: ArrayLike) -> dict[str, Any]:
    mean, low, high = metrics.mean_interval(values)
    least, most = _RANGES.get(name.removeprefix("baseline_"), (-math.inf, math.inf))
    interval = None if math.isnan(low) else [_plain(max(low, least)), _plain(min(high, most))]
    return {name: _plain(mean), f"{name}_interval": interval}


def _plain(value: Any) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)


_RANGES = {
    **dict.fromkeys(("auc", "balanced_accuracy", "brier", "constant_brier"), (0.0, 1.0)),
    **dict.fromkeys(("mcc", "kappa"), (-1.0, 1.0)),
    "rmse": (0.0, math.inf),
}
