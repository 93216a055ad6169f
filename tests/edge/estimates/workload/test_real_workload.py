"""The published workload on real EEG, beside the classifier's own answers. Run with -s to see the figures."""

import numpy as np

from edge.engine import Engine
from edge.estimates.base import Estimator
from edge.estimates.models import ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.estimates.workload.eeg_features import EegFeatures
from edge.estimates.workload.estimator import MODEL_KINDS, WorkloadEstimator
from edge.estimates.workload.sensors import EEG
from edge.signals.eeg import EegSignal
from firmware_bridge.chunks import EegChunk
from firmware_bridge.events import Arrival, Baseline
from firmware_bridge.files import open_recording
from training.evaluation.metrics import auc
from training.shipped.eegmat import BASELINE_S, FLAT_END_S


class Frames(Estimator):
    name = "frames"

    def __init__(self):
        self.seen, self.features = [], EegFeatures()

    def on_block(self, block):
        self.seen.append(self.features.push(block))
        return ()


def rest_then_sums(rest, registry):
    """Rows of (seconds since the sums began, the classifier's answer, the published value)."""
    parts = []
    for path in (rest, rest.with_name(rest.name.replace("_1.", "_2."))):
        chunks = [item for item in open_recording(path).items() if isinstance(item, EegChunk)]
        layout = chunks[0].layout
        parts.append(np.concatenate([chunk.samples_uv for chunk in chunks])[: -round(FLAT_END_S * layout.rate_hz)])
    samples, frames = np.concatenate(parts), Frames()
    engine = Engine(
        {"eeg": EegSignal}, lambda: [frames, WorkloadEstimator(registry, EstimateOptions(signals=("eeg",)))]
    )
    engine.apply(Arrival.at(0, Baseline(duration_s=BASELINE_S)))
    messages = engine.push(EegChunk(layout, np.arange(len(samples)) / layout.rate_hz, samples))
    classify, change_s = registry.get(EEG).graph, len(parts[0]) / layout.rate_hz
    pairs = zip(frames.seen, messages, strict=True)
    return np.array(
        [(m.time - change_s, classify(frame.values[None])[0, -1], m.value) for frame, m in pairs if m.valid]
    )


def test_the_belief_improves_on_the_classifier_and_follows_a_change_within_seconds(data):
    registry, aucs, briers, lags_s = ModelRegistry(MODEL_KINDS, {}, (), ["eeg"]), [], [], []
    for rest in sorted((data / "eeg" / "eegmat").glob("*_1.edf"))[:8]:
        time, raw, published = rest_then_sums(rest, registry).T
        busy, unmixed = time > 0, (time <= 0) | (time > 4)
        aucs.append([auc(busy[unmixed], values[unmixed]) for values in (raw, published)])
        briers.append([(np.mean(v[~busy] ** 2) + np.mean((1 - v[busy & unmixed]) ** 2)) / 2 for v in (raw, published)])
        halfway = (published[~busy].mean() + published[busy].mean()) / 2
        lags_s.append(time[busy & (published > halfway)][0])
        assert np.isin(published, [0.01, 0.99]).mean() < 0.1
    aucs, briers = np.mean(aucs, axis=0), np.mean(briers, axis=0)
    print(f"classifier, published: AUC {aucs.round(3)}, Brier {briers.round(3)}; median lag {np.median(lags_s):.1f} s")
    assert aucs[1] >= aucs[0]
    assert briers[1] <= briers[0]
    assert np.median(lags_s) < 7
