"""A model's held-out answers beside its naive baselines', and the verdict that its card carries."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from training.evaluation import metrics
from training.evaluation.splits import Split

ALPHA = 0.05
CHANCE = "chance"
UNFITTED = "the whole study, with nothing fitted to it"


class Scores(NamedTuple):
    summary: dict[str, Any]  # the card's `evaluation`
    metric: str  # "auc" or "rmse"
    unit: str  # what the groups are, in the plural
    by_group: dict[str, tuple[float, float]]  # the model's score and the best baseline's
    truth: NDArray[Any]  # (n,)
    answers: Floats  # (n, classes) or (n,)
    baselines: Mapping[str, Floats]  # each like `answers`
    classes: Sequence[str] = ()


def score_classifier(
    labels: ArrayLike,
    probabilities: ArrayLike,
    groups: Split | ArrayLike,
    classes: Sequence[str],
    baselines: Mapping[str, ArrayLike] | None = None,
    *,
    reports: ArrayLike | None = None,
    split: str | None = None,
) -> Scores:
    """Score probabilities, (n, classes) or the (n,) of the second class, against labels that index `classes`.

    `groups` is the Split of a cross-validation, or each row's person where nothing was fitted. Chance is always among
    the baselines. `reports` numbers the labels where one covers many rows. `split` replaces the Split's description.
    """
    truth, columns = np.asarray(labels, dtype=int), metrics.as_columns(probabilities)
    held = _Held.of(groups, split)
    naive = {name: metrics.as_columns(values) for name, values in (baselines or {}).items()}
    naive[CHANCE] = np.full(columns.shape, 1 / len(classes))

    def aucs(answers: Floats) -> Floats:
        return np.array([metrics.auc(truth[rows], answers[rows]) for rows in held.rows.values()])

    ours = aucs(columns)
    if np.isnan(ours).all():
        raise UserError(
            f"none of the {held.unit} has usable data of more than one class, so no score can tell the classes from "
            f"the {held.unit}; record each of them in every condition"
        )
    summary, by_group = _compare("auc", ours, {name: aucs(answers) for name, answers in naive.items()}, held)
    if reports is not None:
        # Doubled, because a fitted model takes whichever direction most people happen to share.
        luck = metrics.shuffle_p_value(truth, columns, held.groups, np.asarray(reports)) * (2 if held.fitted else 1)
        summary |= _verdict(max(summary["p_value"], min(luck, 1.0)))
    agreements = [metrics.agreement(metrics.confusion(truth[rows], columns[rows])) for rows in held.rows.values()]
    for name in agreements[0]:
        summary |= _mean(name, [agreement[name] for agreement in agreements])
    errors = ((columns - np.eye(len(classes))[truth]) ** 2).sum(axis=1) / 2
    forecast, observed, counts = metrics.calibration(truth == len(classes) - 1, columns[:, -1])
    summary |= {
        **_mean("brier", [errors[rows].mean() for rows in held.rows.values()]),
        "calibration_error": _plain(np.average(np.abs(forecast - observed), weights=counts)),
        "pooled_auc": _plain(metrics.auc(truth, columns)),
        "pooled_baselines": {name: _plain(metrics.auc(truth, answers)) for name, answers in naive.items()},
        "classes": list(classes),
        "confusion": metrics.confusion(truth, columns).tolist(),
    }
    return Scores(summary, "auc", held.unit, by_group, truth, columns, naive, classes)


def score_regression(
    targets: ArrayLike,
    predictions: ArrayLike,
    groups: Split | ArrayLike,
    baselines: Mapping[str, ArrayLike],
    *,
    split: str | None = None,
) -> Scores:
    """As `score_classifier`, by the root mean squared error of (n,) predictions."""
    truth, answers = np.asarray(targets, dtype=float), np.asarray(predictions, dtype=float)
    held = _Held.of(groups, split)
    naive = {name: np.asarray(values, dtype=float) for name, values in baselines.items()}

    def rmse(values: Floats, rows: Any = ...) -> float:
        return math.sqrt(np.mean((values[rows] - truth[rows]) ** 2))

    def rmses(values: Floats) -> Floats:
        return np.array([rmse(values, rows) for rows in held.rows.values()])

    summary, by_group = _compare("rmse", rmses(answers), {name: rmses(values) for name, values in naive.items()}, held)
    summary["pooled_rmse"] = _plain(rmse(answers))
    summary["pooled_baselines"] = {name: _plain(rmse(values)) for name, values in naive.items()}
    return Scores(summary, "rmse", held.unit, by_group, truth, answers, naive)


class _Held(NamedTuple):
    groups: NDArray[Any]
    rows: dict[Any, NDArray[np.intp]]
    unit: str
    description: str
    fitted: bool

    @classmethod
    def of(cls, groups: Split | ArrayLike, description: str | None) -> _Held:
        if isinstance(groups, Split):
            rows = metrics.group_rows(groups.groups)
            return cls(groups.groups, rows, groups.unit, description or groups.description, fitted=True)
        return cls(np.asarray(groups), metrics.group_rows(groups), "people", description or UNFITTED, fitted=False)


def _compare(
    metric: str, ours: Floats, baselines: Mapping[str, Floats], held: _Held
) -> tuple[dict[str, Any], dict[str, tuple[float, float]]]:
    sign = 1 if metric == "auc" else -1
    means = {name: metrics.mean_interval(values)[0] for name, values in baselines.items()}
    best = max(means, key=lambda name: sign * means[name])
    gains = sign * (ours - baselines[best])
    summary = {
        "split": held.description,
        **_mean(metric, ours),
        "baseline": best,
        **_mean(f"baseline_{metric}", baselines[best]),
        "baselines": {name: _plain(mean) for name, mean in means.items()},
        **_mean("gain", gains),
        **_verdict(metrics.gain_p_value(gains, shared_training=held.fitted)),
        "scored_over": held.unit,
        "scored": int(np.isfinite(ours).sum()),
        "rows": len(held.groups),
    }
    pairs = zip(held.rows, ours.tolist(), baselines[best].tolist(), strict=True)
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
    **dict.fromkeys(("auc", "balanced_accuracy", "brier"), (0.0, 1.0)),
    **dict.fromkeys(("mcc", "kappa"), (-1.0, 1.0)),
    "rmse": (0.0, math.inf),
}
