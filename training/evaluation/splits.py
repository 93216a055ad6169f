"""Which rows are held out together, and the choice among candidate models inside the folds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from training.evaluation.metrics import MIN_GROUPS, group_rows, mean_auc
from training.parallel import each

Rows = NDArray[np.intp]
Candidate = Callable[[Rows, Rows], Floats]  # fits on the first rows, and gives probabilities for the second

OUTER_FOLDS = 10  # each model sees nine tenths of the people, and the cost grows only with the rows
INNER_FOLDS = 3
BLOCKS = 6  # of each person
BLOCKS_OF_TIME = "blocks of time"


class Fold(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True)
class Split:
    groups: NDArray[Any]  # (n,): the person, recording or block of time that each row belongs to
    unit: str = "people"  # what the groups are, in the plural
    seed: int = 0
    clock: Floats | None = None  # (n,) seconds, where rows of different groups can overlap in time
    gap_s: float = 0.0
    most_folds: int = OUTER_FOLDS

    @property
    def description(self) -> str:
        count = len(np.unique(self.groups))
        gap = f", with a gap of {self.gap_s:g} s" if self.clock is not None else ""
        return f"{self.unit} held out: {count}, in {min(count, self.most_folds)} folds{gap}"

    def folds(self, rows: Rows | None = None, count: int | None = None, repeat: int = 0) -> list[Fold]:
        """Hold out each group once. For tuning, `rows` are the training rows of an outer fold."""
        rows = np.arange(len(self.groups)) if rows is None else rows
        names, group = np.unique(self.groups[rows], return_inverse=True)
        count = min(count or self.most_folds, len(names))
        fold = np.random.default_rng([self.seed, repeat]).permutation(len(names))[group] % count
        return [Fold(self._apart(rows[fold != k], rows[fold == k]), rows[fold == k]) for k in range(count)]

    def five_by_two(self) -> list[Fold]:
        """Five random halvings, each used both ways (Dietterich 1998)."""
        return [fold for repeat in range(5) for fold in self.folds(count=2, repeat=repeat)]

    def _apart(self, train: Rows, test: Rows) -> Rows:
        if self.clock is None:
            return train
        held, times = np.sort(self.clock[test]), self.clock[train]
        near = np.searchsorted(held, times + self.gap_s) > np.searchsorted(held, times - self.gap_s, side="right")
        return train[~near]


def by_people(people: ArrayLike, seed: int = 0) -> Split:
    count = len(np.unique(people))
    if count < MIN_GROUPS:
        raise UserError(f"holding people out takes {MIN_GROUPS} or more, and {count} have usable data; record more")
    return Split(np.asarray(people), seed=seed)


def hold_out(
    people: ArrayLike,
    takes: ArrayLike,
    times: ArrayLike,
    labels: ArrayLike,
    *,
    gap_s: float,
    reports: ArrayLike | None = None,
    seed: int = 0,
) -> Split:
    """Hold out people or, where there are too few, blocks of time. Every argument is (n,), in order of time.

    `takes` numbers the recordings, and `reports` the labels where one covers many rows: a block never cuts a report.
    """
    if not 0 < len(np.unique(people)) < MIN_GROUPS:
        return by_people(people, seed)
    labels, takes, times = np.asarray(labels), np.asarray(takes), np.asarray(times, dtype=float)
    reports = np.arange(len(labels)) if reports is None else np.asarray(reports)
    blocks = np.zeros(len(labels), dtype=np.intp)
    for person, rows in group_rows(people).items():
        blocks[rows] = blocks.max() + 1 + _blocks(person, reports[rows], labels[rows])
    return Split(blocks, BLOCKS_OF_TIME, seed, times + takes * (np.ptp(times) + 2 * gap_s + 1), gap_s)


def _blocks(person: str, reports: NDArray[Any], labels: NDArray[Any]) -> Rows:
    for blocks in _cuts(np.unique(reports, return_inverse=True)[1], labels):
        if sum(len(np.unique(labels[rows])) > 1 for rows in group_rows(blocks).values()) >= MIN_GROUPS:
            return blocks
    raise UserError(
        f"a model of one or two people is tested on blocks of time, which takes {MIN_GROUPS} or more labels of each "
        f"class, and {person} has fewer that are usable; record more, or train on {MIN_GROUPS} or more people"
    )


def _cuts(report: Rows, labels: NDArray[Any]) -> list[Rows]:
    """Ways to make blocks, best first: unbroken stretches, then the same stretch of each class's reports."""
    unbroken = report * BLOCKS // (report.max() + 1)
    by_class = np.zeros_like(report)
    ranks = [(rows, np.unique(report[rows], return_inverse=True)[1]) for rows in group_rows(labels).values()]
    count = min(BLOCKS, *(rank.max() + 1 for _, rank in ranks))
    for rows, rank in ranks:
        by_class[rows] = rank * count // (rank.max() + 1)
    return [unbroken, by_class]


class Nested(NamedTuple):
    probabilities: Floats  # (n, classes), each row from a model that neither saw its group nor was chosen on it
    chosen: Counter[str]  # how many outer folds chose each candidate
    winner: str  # the choice on all rows: the one to fit and export


def cross_predict(candidate: Candidate, split: Split, folds: list[Fold] | None = None) -> Floats:
    """The held-out answer for every row."""
    folds = split.folds() if folds is None else folds
    return _gather(folds, each(lambda fold: candidate(*fold), folds, "Cross-validating"))


def nested(candidates: Mapping[str, Candidate], labels: ArrayLike, split: Split) -> Nested:
    """Cross-validate the whole procedure of choosing a candidate by its AUC and fitting it."""
    folds = split.folds()
    choose = partial(_choose, candidates, np.asarray(labels), split)

    def run(fold: Fold) -> tuple[str, Floats]:
        name = choose(fold.train)
        return name, candidates[name](*fold)

    names, answers = zip(*each(run, folds, "Cross-validating"), strict=True)
    return Nested(_gather(folds, list(answers)), Counter(names), choose(np.arange(len(split.groups))))


def _choose(candidates: Mapping[str, Candidate], labels: NDArray[Any], split: Split, rows: Rows) -> str:
    """The first candidate wins a tie, and where the rows cannot tell them apart."""
    folds = [fold for fold in split.folds(rows, INNER_FOLDS) if len(np.unique(labels[fold.train])) > 1]
    if len(candidates) == 1 or not folds:
        return next(iter(candidates))
    tested = np.sort(np.concatenate([fold.test for fold in folds]))

    def merit(name: str) -> float:
        auc = mean_auc(labels[tested], cross_predict(candidates[name], split, folds), split.groups[tested])
        return float(np.nan_to_num(auc))

    return max(candidates, key=merit)


def _gather(folds: list[Fold], answers: list[Floats]) -> Floats:
    return np.concatenate(answers)[np.argsort(np.concatenate([fold.test for fold in folds]))]
