"""The recipe of any classifier that reads one frame and says whether workload is high."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.estimates.cards import Model
from edge.estimates.onnx import OnnxModel
from edge.estimates.workload.sensors import current_features
from edge.signals.base import HOP_S
from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from training.evaluation.metrics import mean_auc
from training.evaluation.scores import score_classifier
from training.evaluation.splits import Rows, hold_out, nested
from training.export import sklearn_to_onnx
from training.models.base import Recipe, Trained, answered
from training.reports.scores import score_section
from training.reports.sections import Section, Table
from training.studies.features import Extractor, FeatureSeries, collect_windows
from training.studies.spans import workload_spans
from training.studies.study import Alteration, Study, StudyRecording

log = logging.getLogger(__name__)

STRIDE_S = 1.0  # windows a hop apart are near copies, so one a second is kept
GAP_S = 30.0  # longer than a window and the smoothing behind it
DRIFT_AUC = 0.25  # how far from chance the time alone may score before the report warns of it
_DRIFT = "the model may have learnt fatigue or drift as well as workload."


class Windows(NamedTuple):
    """The labelled frames of a study, in order of time within each person."""

    values: Floats  # (n, features)
    labels: NDArray[np.intp]  # (n,): 1 for high
    people: NDArray[np.str_]
    recordings: Rows
    times: Floats
    reports: Rows  # which report labelled each


@dataclass(frozen=True, kw_only=True)
class WindowClassifier(Recipe):
    description: str
    features: Mapping[str, Any]
    # Name -> unfitted scikit-learn classifier or pipeline, for a seed. Its last step takes `sample_weight`.
    candidates: Callable[[int], Mapping[str, Any]]
    alterations: Sequence[Alteration] = ()  # each replays the study once more, for training only
    explain: Callable[[Any, Windows], Sequence[Section]] | None = None  # more to report on the fitted winner
    needs: str = "`report` events with `workload`"
    classes: tuple[str, ...] = ("normal", "high")
    one_person: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "extractor", self.extractor or current_features(self.signals[0]))

    def labels(self, study: Study, take: StudyRecording) -> Iterator[str]:
        return (self.classes[span.high] for span in workload_spans(study, take))

    def shortfall(self, study: Study) -> str | None:
        if any(recording.has_baseline for recording in study.recordings):
            return None
        return "no recording has a baseline; add `baseline` events, or name the rest under [baseline] in study.toml"

    def windows(self, study: Study) -> Windows:
        frames = collect_windows(study, self.extractor)
        windows = label_frames(study, frames)
        for take_frames in frames:
            if not len(take_frames.times) and workload_spans(study, take_frames.take):
                log.warning("%s gives no usable window (%s)", take_frames.take.place, _commonest([take_frames]))
        missing = [name for label, name in enumerate(self.classes) if label not in windows.labels]
        if missing:
            raise UserError(
                f"{study.name} has no usable window of {' or '.join(missing)} workload ({_commonest(frames)}); "
                "`opstate-train check` shows each recording"
            )
        return windows

    def train(self, study: Study) -> Trained:
        windows = self.windows(study)
        replays = (collect_windows(study.altered(alter), self.extractor) for alter in self.alterations)
        return self.fit(study, windows, [label_frames(study, frames) for frames in replays])

    def fit(self, study: Study, windows: Windows, altered: Sequence[Windows] = ()) -> Trained:
        labels, reports = windows.labels, windows.reports
        split = hold_out(
            windows.people, windows.recordings, windows.times, labels, gap_s=GAP_S, reports=reports, seed=self.seed
        )
        estimators = self.candidates(self.seed)
        candidates = {name: partial(_predict, each, windows, altered) for name, each in estimators.items()}
        result = nested(candidates, labels, split)
        scores = score_classifier(labels, result.probabilities, split, self.classes, reports=reports)
        winner = fit_windows(estimators[result.winner], windows, altered, np.arange(len(labels)))
        return Trained(
            description=self.description,
            features=self.features,
            files={"model.onnx": sklearn_to_onnx(winner, windows.values)},
            evaluation={**scores.summary, "chosen": result.winner},
            data=study.data,
            signals=self.signals,
            sections=[
                score_section(scores),
                _method_section(windows, {name: result.chosen[name] for name in estimators}, result.winner),
                *(self.explain(winner, windows) if self.explain else ()),
            ],
        )

    def evaluate(self, model: Model, study: Study) -> Mapping[str, Any]:
        model.require_features(self.features)
        classifier = OnnxModel(model.files["model.onnx"])
        windows = self.windows(study)
        probabilities = answered(classifier(windows.values), model, study)
        return score_classifier(
            windows.labels, probabilities, windows.people, self.classes, reports=windows.reports
        ).summary


def label_frames(study: Study, frames: Sequence[FeatureSeries]) -> Windows:
    """Keep the windows that lie wholly inside a rated span. Where spans overlap, the shortest rating holds."""
    parts, numbered = [], 0
    for index, (take, times, window_s, values, _) in enumerate(frames):
        spans = workload_spans(study, take)
        span_of = np.full(len(times), -1)
        for number, span in sorted(enumerate(spans), key=lambda pair: pair[1].start - pair[1].end):
            first, last = np.searchsorted(times, [span.start, span.end + HOP_S / 2])
            inside = times[first:last] - window_s[first:last] >= span.start - HOP_S / 2
            span_of[first:last][inside] = number
        rated = np.flatnonzero(span_of >= 0)
        kept = rated[np.unique(times[rated] // STRIDE_S, return_index=True)[1]]
        if len(kept):
            labels = np.array([span.high for span in spans], dtype=np.intp)[span_of[kept]]
            who, where = np.full(len(kept), take.operator), np.full(len(kept), index)
            parts.append((values[kept], labels, who, where, times[kept], span_of[kept] + numbered))
        numbered += len(spans)
    columns = zip(*parts, strict=True) if parts else [[np.empty(0)]] * len(Windows._fields)
    return Windows(*map(np.concatenate, columns))


def fit_windows(estimator: Any, windows: Windows, altered: Sequence[Windows], rows: Rows) -> Any:
    """Fit to these rows and to the altered windows of the same moments, so that none comes from a held-out one."""
    from sklearn.base import clone
    from sklearn.utils.class_weight import compute_sample_weight

    moments = _moments(windows)[rows]
    copies = [(each, np.flatnonzero(np.isin(_moments(each), moments))) for each in altered if len(each.labels)]
    picks = [(windows, rows), *copies]
    values = np.concatenate([each.values[picked] for each, picked in picks])
    labels = np.concatenate([each.labels[picked] for each, picked in picks])
    people = np.concatenate([each.people[picked] for each, picked in picks])
    if len(np.unique(labels)) < 2:
        raise UserError("one of the classes comes from too few people to hold them out; record it in more people")
    # A long recording is no more evidence of what holds for everyone, and a station's base rate is not the study's.
    weights = compute_sample_weight("balanced", np.unique(people, return_inverse=True)[1] * 2 + labels)
    weights *= (len(labels) / 2 / np.bincount(labels, weights))[labels]
    keyword = f"{estimator.steps[-1][0]}__sample_weight" if hasattr(estimator, "steps") else "sample_weight"
    return clone(estimator).fit(values, labels, **{keyword: weights})


def _predict(estimator: Any, windows: Windows, altered: Sequence[Windows], train: Rows, test: Rows) -> Floats:
    probabilities: Floats = fit_windows(estimator, windows, altered, train).predict_proba(windows.values[test])
    return probabilities


def _moments(windows: Windows) -> NDArray[np.int64]:
    return (windows.recordings.astype(np.int64) << 32) + (windows.times // STRIDE_S).astype(np.int64)


def _commonest(frames: Sequence[FeatureSeries]) -> str:
    reasons = sum(
        (Counter({why: len(times) for why, times in each.withheld.items()}) for each in frames), Counter[str]()
    )
    return reasons.most_common(1)[0][0] if reasons else "no whole window of signal lies in what the reports cover"


def _method_section(windows: Windows, chosen: Mapping[str, int], winner: str) -> Section:
    parts: list[str | Table] = [
        f"The engine computed {windows.values.shape[1]} features for each window, as the daemon does. One window a "
        f"second was kept where a report covers all of it: {len(windows.labels):,} windows under "
        f"{len(np.unique(windows.reports)):,} reports, {windows.labels.mean():.0%} of them high. People and classes "
        f"were weighted alike. The exported model is: {winner}."
    ]
    if len(chosen) > 1:
        caption = "Each fold chose on its own training data, so the choice does not flatter the scores."
        parts.append(Table(("Candidate", "Folds that chose it"), list(chosen.items()), caption))
    drift_auc = mean_auc(windows.labels, windows.times, windows.recordings)
    if np.isnan(drift_auc):
        parts.append(f"Each recording holds one class. If they came in the same order for everyone, {_DRIFT}")
    elif abs(drift_auc - 0.5) > DRIFT_AUC:
        parts.append(f"The time into a recording alone gives AUC {max(drift_auc, 1 - drift_auc):.2f}, so {_DRIFT}")
    return Section("What was fitted", parts)
