"""Keeping a Tobii tracker's calibration for one operator."""

from __future__ import annotations

import re
from pathlib import Path

from edge.daemon.store import become_owner, make_private_folder
from edge.engine import ANONYMOUS
from edge.settings import Settings
from firmware_bridge import UserError
from firmware_bridge.devices.tobii import TobiiSettings, calibration_path, retrieve_calibration
from firmware_bridge.events import NAME_PATTERN, NAME_RULE


def save_calibration(settings: Settings, operator: str) -> Path:
    if not re.search(NAME_PATTERN, operator):
        raise UserError(f"{operator!r} cannot be an operator: {NAME_RULE}")
    if operator == ANONYMOUS:
        raise UserError(f"nothing is stored about {ANONYMOUS}; give the operator's pseudonym")
    if not isinstance(settings.gaze, TobiiSettings):
        raise UserError('the settings name no Tobii tracker; give --config a file with [gaze] source = "tobii"')
    calibration = retrieve_calibration(settings.gaze)
    become_owner(settings.state_dir)
    file = calibration_path(settings.state_dir, operator)
    make_private_folder(file.parent)
    draft = file.with_suffix(".draft")
    draft.touch(0o600)
    draft.write_bytes(calibration)
    return draft.replace(file)
