"""What EEG and the pupil each say about workload: a classifier's log-odds, averaged over the last seconds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import msgspec

from edge.estimates.cards import Model, read_model
from edge.estimates.models import ModelKind, ModelRegistry
from edge.estimates.onnx import OnnxModel
from edge.estimates.workload.pupil_features import PupilFeatures
from edge.messages import Reason
from edge.signals.windows import FeatureExtractor, FeatureWindow

SILENT_S = 1.0  # without a window for this long, a signal has dropped out
MEMORY_S = 3.0  # the time constant of the average, which then lags like a plain mean over 6 s
_MIN_CHANCE = 0.005  # bounds one window's log-odds, so that an artefact cannot outweigh the seconds around it
_LIGHTING = (
    "pupils follow brightness, so the shipped pupil model is off; "
    "set steady_lighting = true under [gaze] if the screen and the room keep theirs"
)


class Classifier(NamedTuple):
    graph: OnnxModel
    label: str
    features: type[FeatureExtractor]
    needs_steady_lighting: bool = False


def _build_eeg(model: Model) -> Classifier:
    from edge.estimates.workload.eeg_features import EegFeatures  # a station without EEG starts sooner without it

    model.require_features(EegFeatures.definition)
    return Classifier(OnnxModel(model.files["model.onnx"]), model.label, EegFeatures)


def _build_pupil(model: Model) -> Classifier:
    """A site's own model was scored under the site's own lighting; ours, under any name, was not."""
    model.require_features(PupilFeatures.definition)
    is_shipped = PUPIL.default is not None and model.card.files == read_model(PUPIL.default).card.files
    return Classifier(OnnxModel(model.files["model.onnx"]), model.label, PupilFeatures, is_shipped)


EEG = ModelKind("eeg-workload", "eeg-workload", _build_eeg, "eeg")
PUPIL = ModelKind("pupil-workload", "pupil-workload", _build_pupil, "gaze")


class Fault(NamedTuple):
    reason: Reason
    detail: str | None


class Reading(msgspec.Struct):
    """A sensor's whole state."""

    time: float | None = None  # of the last window
    fault: Fault | None = None  # of the last window
    total: float = 0.0  # of the fading log-odds
    weight: float = 0.0  # of the fading windows


class Sensor:
    """One signal's evidence.

    Windows overlap, and a classifier's errors last far longer than a window. So the log-odds are averaged, never
    summed: however many windows agree, together they are as sure as one.
    """

    def __init__(self, name: str, kind: ModelKind[Classifier], registry: ModelRegistry, steady_lighting: bool) -> None:
        self.name = name  # in `evidence`
        self.reading = Reading()
        self._silent = Fault(
            "no_signal", f"no {kind.signal} samples are arriving; check the device with opstate doctor"
        )
        self._classifier = registry.get(kind)
        self._unusable = Fault("no_model", registry.withheld.get(kind.name))
        if self._classifier and self._classifier.needs_steady_lighting and not steady_lighting:
            self._classifier, self._unusable = None, Fault("no_model", _LIGHTING)
        self.label = self._classifier.label if self._classifier else ""
        self._features = self._classifier.features() if self._classifier else None

    @property
    def log_odds(self) -> float:
        """Only where `fault` gives None."""
        return self.reading.total / self.reading.weight

    def fault(self, now: float) -> Fault | None:
        """Why it has nothing to say about this moment."""
        if self.reading.time is None or abs(now - self.reading.time) >= SILENT_S:
            return self._silent
        return self.reading.fault

    def window(self, block: Any) -> FeatureWindow | None:
        """The features that end with a block. Without a model, none are computed."""
        return self._features.push(block) if self._features else FeatureWindow(block.time, 0.0, None)

    def take(self, window: FeatureWindow) -> None:
        reading = self.reading
        fading = 0.0 if reading.time is None else math.exp(-abs(window.time - reading.time) / MEMORY_S)
        reading.time = window.time
        reading.total *= fading
        reading.weight *= fading
        verdict = self._classify(window)
        if isinstance(verdict, Fault):
            reading.fault = verdict
        else:
            reading.fault = None
            reading.total += verdict
            reading.weight += 1

    def _classify(self, window: FeatureWindow) -> float | Fault:
        if self._classifier is None:
            return self._unusable
        if window.values is None:
            return Fault(window.reason or "poor_signal", window.detail)
        chances = self._classifier.graph(window.values[None])
        if chances is None:
            return Fault("poor_signal", f"the {self.name} features are beyond what the model can read")
        p_high = min(max(float(chances[0, -1]), 0.0), 1.0)
        return math.log((p_high + _MIN_CHANCE) / (1 - p_high + _MIN_CHANCE))
