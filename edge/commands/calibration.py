"""Keeping a Tobii tracker's calibration for one operator."""

from __future__ import annotations

from pathlib import Path

from edge.daemon.store import become_owner, replace_privately
from edge.engine import ANONYMOUS
from edge.settings import Settings
from firmware_bridge import UserError
from firmware_bridge.devices.tobii import TobiiSettings, retrieve_calibration
from firmware_bridge.devices.tobii_calibration import calibration_path
from firmware_bridge.events import operator_name


def save_calibration(settings: Settings, operator: str) -> Path:
    operator = operator_name(operator)
    if operator == ANONYMOUS:
        raise UserError(f"nothing is stored about {ANONYMOUS}; give the operator's pseudonym")
    if not isinstance(settings.gaze, TobiiSettings):
        raise UserError('the settings name no Tobii tracker; give --config a file with [gaze] source = "tobii"')
    calibration = retrieve_calibration(settings.gaze)
    become_owner(settings.state_dir)
    file = calibration_path(settings.state_dir, operator)
    replace_privately(file, calibration)
    return file
