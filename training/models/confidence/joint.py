"""Choosing the classifiers and joining them, and the cross-validation of that whole procedure.

Behaviour and EEG get a classifier each, so that a reaction time is not lost among two thousand features of EEG. Their
answers are joined with weights fitted on held-out answers, so EEG that says nothing gets next to no weight.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from edge.estimates.confidence.site import Weights, log_odds
from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from training.evaluation.metrics import mean_auc
from training.evaluation.splits import INNER_FOLDS, Fold, Rows, Split
from training.models.confidence.classifiers import ELIMINATION_FOLDS, Labels
from training.models.confidence.learners import Fitted, Learner
from training.parallel import each

CHOICE_ROWS = 1200  # candidates are compared on at most this many training rows; the winner is fitted on all
FINALISTS = 3  # inside an outer fold, only this many classifiers of EEG go on from the first inner fold
WEIGHT_PENALTY = 0.5  # keeps the weights finite where a classifier is never wrong


class Choice(NamedTuple):
    names: tuple[str, ...]  # of the classifier of behaviour and, where there is EEG, of that of EEG
    weights: Weights
    merits: dict[str, tuple[float, float]]  # each classifier of EEG's held-out AUC: alone, and joined


class Validated(NamedTuple):
    joined: Floats  # (n,), each from models that neither saw its group nor were chosen on it
    parts: Floats  # (n, classifiers), likewise
    chosen: Counter[str]  # how many outer folds chose each classifier of EEG
    choice: Choice  # on all rows: the one to export


@dataclass(frozen=True)
class Contest:
    behaviour: Mapping[str, Learner]
    eeg: Mapping[str, Learner]  # empty for a study without EEG
    labels: Labels
    split: Split

    def validate(self) -> Validated:
        folds = self.split.folds()
        everything = np.arange(len(self.labels))
        *outer, (choice, _) = each(self._run, [*folds, Fold(everything, everything[:0])], "Cross-validating")
        joined, parts = np.empty(len(everything)), np.empty((len(everything), len(choice.names)))
        for fold, (own, answers) in zip(folds, outer, strict=True):
            joined[fold.test], parts[fold.test] = own.weights.join(answers), answers
        return Validated(joined, parts, Counter(name for own, _ in outer for name in own.names[1:]), choice)

    def fit(self, choice: Choice, rows: Rows) -> list[Fitted]:
        return [pool[name](rows) for pool, name in zip((self.behaviour, self.eeg), choice.names, strict=False)]

    def _run(self, fold: Fold) -> tuple[Choice, Floats]:
        if not len(fold.test):  # the report lists every candidate's score
            return self._choose(fold.train, len(self.eeg)), np.empty(0)
        choice = self._choose(fold.train, FINALISTS)
        return choice, np.column_stack([fitted.predict(fold.test) for fitted in self.fit(choice, fold.train)])

    def _choose(self, rows: Rows, finalists: int) -> Choice:
        folds = trainable(self.split.folds(rows, INNER_FOLDS), self.labels)
        tested = np.concatenate([fold.test for fold in folds])
        truth, groups = self.labels[tested], self.split.groups[tested]

        def merit(probabilities: Floats) -> float:
            """Of the answers for the first folds, or for all."""
            answered = slice(len(probabilities))
            return float(np.nan_to_num(mean_auc(truth[answered], probabilities, groups[answered]), nan=0.5))

        naive = {name: held_out(learner, folds) for name, learner in self.behaviour.items()}
        baseline = max(naive, key=lambda name: merit(naive[name]))
        if not self.eeg:
            return Choice((baseline,), fit_weights(naive[baseline][:, None], truth), {})
        thinned = [Fold(self._thin(fold.train), fold.test) for fold in folds]
        first = {name: held_out(learner, thinned[:1]) for name, learner in self.eeg.items()}
        ahead = sorted(first, key=lambda name: -merit(first[name]))[:finalists]
        weights, merits = {}, {}
        for name in (name for name in self.eeg if name in ahead):
            later = (held_out(self.eeg[name], [fold]) for fold in thinned[1:])
            parts = np.column_stack([naive[baseline], np.concatenate([first[name], *later])])
            weights[name] = fit_weights(parts, truth)
            merits[name] = (merit(parts[:, 1]), merit(weights[name].join(parts)))
        winner = max(merits, key=lambda name: merits[name][1])
        return Choice((baseline, winner), weights[winner], merits)

    def _thin(self, rows: Rows) -> Rows:
        """Evenly through each class, so that a rare one keeps all its rows."""
        classes = sorted((rows[self.labels[rows] == label] for label in (0, 1)), key=len)
        rare = min(len(classes[0]), CHOICE_ROWS // 2)
        counts = (rare, min(len(classes[1]), CHOICE_ROWS - rare))
        kept = [own[np.arange(count) * len(own) // count] for own, count in zip(classes, counts, strict=True)]
        return np.sort(np.concatenate(kept))


def trainable(folds: list[Fold], labels: Labels) -> list[Fold]:
    """The folds that leave enough of both classes to fit on."""
    kept = [fold for fold in folds if np.bincount(labels[fold.train], minlength=2).min() >= ELIMINATION_FOLDS]
    if not kept:
        raise UserError(
            "with some people or blocks of time held out, too few decisions of one class are left to train on; "
            "record more confident and unconfident decisions from everyone"
        )
    return kept


def held_out(learner: Learner, folds: list[Fold]) -> Floats:
    """The answers for each fold's test rows, one fold after another."""
    return np.concatenate([learner(fold.train).predict(fold.test) for fold in folds])


def fit_weights(parts: Floats, labels: Labels) -> Weights:
    """No slope is negative: a classifier that is wrong more often than right on held-out rows is so by chance."""
    design = np.column_stack([np.ones(len(parts)), log_odds(parts)])

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights
        value = np.sum(np.logaddexp(0, odds) - labels * odds) + WEIGHT_PENALTY * weights @ weights / 2
        return float(value), design.T @ (expit(odds) - labels) + WEIGHT_PENALTY * weights

    bounds = [(None, None)] + [(0, None)] * parts.shape[1]
    intercept, *slopes = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x.tolist()
    return Weights(intercept, tuple(slopes))
