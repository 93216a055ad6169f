"""The spellings of units that devices and files use."""

from __future__ import annotations

import re

MICROVOLTS = {"nV": 1e-3, "uV": 1.0, "mV": 1e3, "V": 1e6}

_PREFIXES = {"n": "nV", "nano": "nV", "u": "uV", "μ": "uV", "micro": "uV", "m": "mV", "milli": "mV", "": "V"}
_VOLTS = re.compile(rf"({'|'.join(_PREFIXES)})[ -]?v(?:olts?)?")
_POWERS_OF_TEN = {"-9": "nV", "-6": "uV", "-3": "mV", "0": "V"}  # as MNE-LSL writes them
_GAZE_UNITS = {
    "deg": r"deg(rees?)?|°|dva",
    "px": r"px|pix(els?)?",
    "mm": r"mm|millimet(er|re)s?",
    "normalized": r"norm(ali[sz]ed)?|relative|fractions?|screencoords",  # the last is from Tobii's LSL connector
}


def microvolts_per(unit: str) -> float | None:
    """The microvolts in one `unit`, or None where it is no unit of voltage."""
    text = unit.strip().casefold()  # which also turns the micro sign into the Greek letter
    match = _VOLTS.fullmatch(text)
    return MICROVOLTS.get(_PREFIXES[match[1]] if match else _POWERS_OF_TEN.get(text, ""))


def gaze_unit(unit: str) -> str | None:
    """Our name for a unit of gaze position or pupil size, or None."""
    return next((name for name, spelling in _GAZE_UNITS.items() if re.fullmatch(spelling, unit.strip().lower())), None)
