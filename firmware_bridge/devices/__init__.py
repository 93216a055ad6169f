"""Live sources. A driver is one file, whose settings know how to open it, and its name in one of the unions below."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from firmware_bridge.devices import brainflow, cgx, cyton, lsl, lsl_markers, tobii, trigger
from firmware_bridge.devices.base import Device, DeviceContext
from firmware_bridge.triggers import Triggers

EegSource = lsl.LslEegSettings | cyton.CytonSettings | cgx.CgxSettings | brainflow.BrainFlowSettings
GazeSource = tobii.TobiiSettings | lsl.LslGazeSettings
MarkerSource = lsl_markers.LslMarkerSettings | trigger.TriggerBoxSettings

DEFAULT_SOURCES = {"eeg": "lsl", "gaze": "tobii", "markers": "lsl"}


def open_device(
    settings: EegSource | GazeSource | MarkerSource,
    wake: Callable[[], None],
    triggers: Triggers,
    state_dir: Path | None,
) -> Device:
    """Returns at once. Open every device before reading any: liblsl takes the hosts of all of them at its first use."""
    return settings.open(DeviceContext(wake, triggers, state_dir))
