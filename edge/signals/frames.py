"""Frames for the callers that have yet to read blocks. It goes with the last of them."""

from importlib import import_module
from typing import Any

from edge.signals.base import Frame

EXTRACTORS = {
    "eeg-workload": ("workload.eeg_features", "EegFeatures"),
    "pupil-workload": ("workload.pupil_features", "PupilFeatures"),
    "gaze-trust": ("trust.gaze_features", "GazeFeatures"),
}


def with_frames(signal: Any, blocks: list[Any], kinds: list[str]) -> list[Any]:
    if not hasattr(signal, "extractors"):
        signal.extractors = {
            kind: getattr(import_module(f"edge.estimates.{EXTRACTORS[kind][0]}"), EXTRACTORS[kind][1])()
            for kind in kinds
        }
    outputs = []
    for block in blocks:
        outputs.append(block)
        outputs += [Frame(kind, *window) for kind, each in signal.extractors.items() if (window := each.push(block))]
    return outputs
