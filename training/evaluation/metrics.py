"""Scores of one person's rows, and what can be said of their mean over people."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from firmware_bridge.chunks import Floats

MIN_GROUPS = 3  # with fewer, the spread between people says next to nothing
COVERAGE = 0.95
CALIBRATION_BINS = 10
SHUFFLES = 2000


def group_rows(groups: ArrayLike) -> dict[Any, NDArray[np.intp]]:
    """The rows of each group, in one pass however many groups there are."""
    names, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return dict(zip(names.tolist(), np.split(np.argsort(group, kind="stable"), np.cumsum(counts)[:-1]), strict=True))


def as_columns(probabilities: ArrayLike) -> Floats:
    """(n, classes), from that or from the (n,) probabilities of the second class of two."""
    values = np.asarray(probabilities, dtype=float)
    return np.column_stack([1 - values, values]) if values.ndim == 1 else values


def auc(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """The area under the ROC curve: the mean of each class against the rest. NaN where there is only one class."""
    labels, columns = np.asarray(labels, dtype=int), as_columns(probabilities)
    present = np.unique(labels)
    if len(present) < 2:
        return math.nan
    areas = [_area(_ranks(columns[:, k])[labels == k].sum(), (labels == k).sum(), len(labels)) for k in present]
    return float(np.mean(areas))


def mean_auc(labels: ArrayLike, probabilities: ArrayLike, groups: ArrayLike) -> float:
    """The mean over the groups that hold more than one class."""
    labels, probabilities = np.asarray(labels), np.asarray(probabilities)
    return mean_interval([auc(labels[rows], probabilities[rows]) for rows in group_rows(groups).values()])[0]


def confusion(labels: NDArray[Any], columns: Floats) -> NDArray[np.intp]:
    """(true class, likeliest class) counts."""
    size = columns.shape[1]
    return np.bincount(labels * size + columns.argmax(axis=1), minlength=size * size).reshape(size, size)


def agreement(counts: NDArray[np.intp]) -> dict[str, float]:
    """Balanced accuracy, Matthews' correlation and Cohen's kappa of a confusion matrix; NaN for one true class."""
    shares = counts / counts.sum()
    true, said = shares.sum(axis=1), shares.sum(axis=0)
    if np.count_nonzero(true) < 2:
        return dict.fromkeys(("balanced_accuracy", "mcc", "kappa"), math.nan)
    above_chance = np.trace(shares) - true @ said
    spread = (1 - true @ true) * (1 - said @ said)
    return {
        "balanced_accuracy": float(np.mean(np.diag(shares)[true > 0] / true[true > 0])),
        "mcc": float(above_chance / math.sqrt(spread)) if np.count_nonzero(said) > 1 else 0.0,
        "kappa": float(above_chance / (1 - true @ said)),
    }


def calibration(happened: NDArray[np.bool_], probability: Floats) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """For each tenth of the probability scale that was used: the mean forecast, how often it came true, the rows."""
    bins = np.clip((probability * CALIBRATION_BINS).astype(int), 0, CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        np.bincount(bins, probability)[used] / counts[used],
        np.bincount(bins, happened)[used] / counts[used],
        counts[used],
    )


def mean_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean of the values that are not NaN, and the ends of its 95% t interval."""
    known = _known(values)
    if len(known) < 2:
        return (float(known[0]) if len(known) else math.nan), math.nan, math.nan
    mean, margin = known.mean(), stdtrit(len(known) - 1, (1 + COVERAGE) / 2) * known.std(ddof=1) / math.sqrt(len(known))
    return float(mean), float(mean - margin), float(mean + margin)


def gain_p_value(gains: ArrayLike, *, shared_training: bool) -> float:
    """One-sided t-test that the mean of the people's gains is above zero.

    In cross-validation each person helps to train the others' models, so their gains rise and fall together. Nadeau
    and Bengio (2003) allow for that by adding the ratio of test to training size to the variance's 1 / n.
    """
    known = _known(gains)
    count = len(known)
    if count < MIN_GROUPS:
        return 1.0
    error = known.std(ddof=1) * math.sqrt(1 / count + shared_training / (count - 1))
    return float(stdtr(count - 1, -known.mean() / max(error, 1e-12)))


def shuffle_p_value(labels: NDArray[Any], columns: Floats, groups: NDArray[Any], reports: NDArray[Any]) -> float:
    """How often these forecasts score as well when each person's reports are dealt out anew among themselves.

    A few people with one report of each class can all be right by luck, however many windows each report covers, and
    then have no spread for a t-test to see.
    """
    random = np.random.default_rng(0)
    totals = np.zeros(SHUFFLES + 1)  # the first is the true deal
    for rows in group_rows(groups).values():
        _, first, report, sizes = np.unique(reports[rows], return_index=True, return_inverse=True, return_counts=True)
        told, present = labels[rows][first], np.unique(labels[rows])
        if len(np.unique(told)) < max(2, len(present)):
            continue
        deals = np.vstack([told, random.permuted(np.tile(told, (SHUFFLES, 1)), axis=1)])
        for k in present:
            chosen = deals == k
            rank_sums = np.bincount(report, _ranks(columns[rows, k]))
            totals += _area(chosen @ rank_sums, chosen @ sizes, len(rows)) / len(present)
    return float(np.mean(totals >= totals[0] - 1e-9))


def _area(rank_sum: Any, positives: Any, count: int) -> Any:
    """The Mann-Whitney form of the AUC."""
    return (rank_sum - positives * (positives + 1) / 2) / (positives * (count - positives))


def _ranks(values: Floats) -> Floats:
    """From 1, with ties sharing their mean. Importing scipy.stats for this would cost every worker a second."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[index]
    return ranks


def _known(values: ArrayLike) -> Floats:
    array = np.asarray(values, dtype=float)
    return array[~np.isnan(array)]
