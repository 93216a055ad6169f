"""The candidates for a site's model: each is a classifier, and the inputs that it reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from edge.estimates.confidence.features import WAVE_SAMPLES, Lock
from edge.estimates.confidence.site import EegCoding, Input, TangentSpace, shape_of
from firmware_bridge.chunks import Floats
from training.evaluation.splits import Rows
from training.export import sklearn_to_onnx
from training.models.confidence import classifiers, spatial
from training.models.confidence.classifiers import Labels

Fit = Callable[[Floats, Labels, int], Any]  # (table, labels, seed) -> something with `predict_proba`


class Fitted(NamedTuple):
    classifier: Any
    table: Callable[[Rows], Floats]
    coding: EegCoding | None = None

    def predict(self, rows: Rows) -> Floats:
        probabilities: Floats = self.classifier.predict_proba(self.table(rows))
        return probabilities[:, -1]

    def onnx(self, rows: Rows) -> bytes:
        export = getattr(self.classifier, "onnx", partial(sklearn_to_onnx, self.classifier))
        return bytes(export(self.table(rows)))


Learner = Callable[[Rows], Fitted]  # fits on these rows of the study


def _conv_lstm(table: Floats, labels: Labels, seed: int) -> Any:
    from training.models.confidence.deep import ConvLstm

    return ConvLstm(table, labels, seed, WAVE_SAMPLES)


class _Candidate(NamedTuple):
    fit: Fit
    inputs: tuple[Input, ...]
    space: Callable[[Floats, Labels, Lock], TangentSpace] | None = None


def _candidates(locks: Sequence[Lock]) -> dict[str, _Candidate]:
    return {
        "logistic-power": _Candidate(classifiers.eliminating_logistic, ("power",)),
        "logistic": _Candidate(classifiers.eliminating_logistic, ("power", "erp")),
        "lda": _Candidate(classifiers.eliminating_lda, ("power", "erp")),
        "lda-erp": _Candidate(partial(spatial.evoked_lda, locks=locks), ("wave",)),
        "tangent-erp": _Candidate(classifiers.logistic, ("tangent",), spatial.evoked_space),
        "tangent-alpha": _Candidate(classifiers.logistic, ("tangent",), spatial.alpha_space),
        "forest": _Candidate(classifiers.forest, ("power", "erp")),
        "dense": _Candidate(classifiers.dense, ("power", "erp")),
        "conv-lstm": _Candidate(_conv_lstm, ("wave",)),
    }


def table_learner(fit: Fit, table: Floats, labels: Labels, seed: int) -> Learner:
    return lambda rows: Fitted(fit(table[rows], labels[rows], seed), table.__getitem__)


def behaviour_learners(table: Floats, labels: Labels, seed: int) -> dict[str, Learner]:
    """The forest is there so that EEG gets no credit for what `context` says in a way that is not linear."""
    return {
        "logistic": table_learner(partial(classifiers.logistic, c=0.3), table, labels, seed),
        "forest": table_learner(classifiers.forest, table, labels, seed),
    }


def eeg_learner(name: str, power: Floats, wave: Floats, locks: Sequence[Lock], labels: Labels, seed: int) -> Learner:
    fit, inputs, space = _candidates(locks)[name]

    def learn(rows: Rows) -> Fitted:
        spaces = [space(shape_of(wave[rows, i]), labels[rows], lock) for i, lock in enumerate(locks) if space]
        coding = EegCoding(inputs=inputs, spaces=tuple(spaces))

        def table(rows: Rows) -> Floats:
            return coding.table(power[rows], wave[rows])

        return Fitted(fit(table(rows), labels[rows], seed), table, coding)

    return learn
