"""Whose calibration a Tobii tracker holds. It keeps the last that was applied, even through a restart."""

from __future__ import annotations

import contextlib
from pathlib import Path

from firmware_bridge.devices.tobii_child import digest

_CURE = "calibrate, then run `opstate save-calibration`"


def calibration_path(state_dir: Path, operator: str) -> Path:
    return state_dir / "operators" / operator / "tobii.calibration"


class CalibrationGuard:
    """Finds an operator's calibration, and tells when the tracker is left with another person's."""

    def __init__(self, state_dir: Path | None) -> None:
        self.foreign = False
        self.advice: str | None = None
        self._state_dir = state_dir
        self._operator: str | None = None
        self._saved = self._applied = False

    def sign_in(self, operator: str | None) -> bytes:
        """The calibration to apply for this operator; empty if they have none."""
        calibration = _read(calibration_path(self._state_dir, operator)) if self._state_dir and operator else b""
        self._operator, self._saved, self._applied = operator, bool(calibration), False
        return calibration

    def update(self, held: str | None, applied: bool | None) -> None:
        """Learn the hash of what the tracker holds, and after a request whether it took the calibration."""
        self._applied = self._applied or bool(applied and self._saved)
        self.foreign, self.advice = False, None
        if self._operator is None or self._state_dir is None:
            return
        # A hash with no name, so that a calibration is still known for a person's after they are forgotten.
        last_applied = self._state_dir / "tobii.applied"
        if self._applied:
            if applied and held:
                with contextlib.suppress(OSError):
                    last_applied.write_text(held)
            return
        saved = self._state_dir.glob(str(calibration_path(Path(), "*")))
        personal = {_read(last_applied).decode(errors="replace"), *(digest(_read(file)) for file in saved)}
        self.foreign = held in personal
        own = _read(calibration_path(self._state_dir, self._operator))
        if own and held == digest(own):
            self.foreign = False
        elif self._saved:
            self.advice = f"the tracker refused the calibration of {self._operator}; {_CURE}"
        elif self._operator != "anonymous" or self.foreign:
            self.advice = f"{self._operator} has no saved calibration; {_CURE}"
        if self.foreign:
            self.advice = f"{self.advice}. The tracker holds another person's, so only the pupil is used"


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""
