"""Live sources. A driver is one file, whose settings know how to open it, and its name in one of the unions below."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from firmware_bridge.devices import cgx, cyton, lsl, tobii, trigger
from firmware_bridge.devices.base import Device, Station
from firmware_bridge.triggers import Triggers

EegSource = lsl.LslEegSettings | cyton.CytonSettings | cgx.CgxSettings
GazeSource = tobii.TobiiSettings | lsl.LslGazeSettings
MarkerSource = lsl.LslMarkerSettings | trigger.TriggerBoxSettings

DEFAULT_SOURCES = {"eeg": "lsl", "gaze": "tobii", "markers": "lsl"}


def open_device(
    settings: EegSource | GazeSource | MarkerSource,
    wake: Callable[[], None],
    triggers: Triggers,
    state_dir: Path | None,
) -> Device:
    """Returns at once. Open every device before reading any: liblsl takes the hosts of all of them at its first use."""
    return settings.open(Station(wake, triggers, state_dir))
