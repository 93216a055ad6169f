"""The gaze dictionaries of Tobii's SDK, saved as JSON or as Python prints them, in a list or one a line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.files.contents import CUT_OFF, Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.formats.tobii_sdk import CLOCKS, EYES, FLAGS, POINTS, from_fields
from firmware_bridge.files.opening import open_text

_SCALARS = [*CLOCKS, *(f"{eye}_{name}" for eye in EYES for name in ("pupil_diameter", *FLAGS))]
_POINTS = {f"{eye}_{name}": axes for eye in EYES for name, axes in POINTS.items()}
_Sample = msgspec.defstruct("_Sample", [(name, Any, None) for name in (*_SCALARS, *_POINTS)], gc=False)
_FROM_PYTHON = {"'": '"', "(": "[", ")": "]", "nan": "null", "None": "null", "True": "1", "False": "0"}


def recognises(file: File) -> bool:
    return bool(re.search(r"""_gaze_point_on_display_area["']\s*:""", file.text))


def read(file: File, options: Options) -> Contents:
    with open_text(file.path) as lines:
        text = lines.read().replace("NaN", "null")
    for python, json in _FROM_PYTHON.items() if "_area'" in file.text else ():
        text = text.replace(python, json)
    try:
        samples = [msgspec.json.decode(each, type=_Sample) for each in _dictionaries(text) if "_time_stamp" in each]
        scalars = np.array(list(map(attrgetter(*_SCALARS), samples)), float).reshape(-1, len(_SCALARS))
        fields = dict(zip(_SCALARS, scalars.T, strict=True))
        for name, axes in _POINTS.items():
            points = np.array([getattr(sample, name) or [None] * len(axes) for sample in samples], float)
            fields |= dict(
                zip((f"{name}_{axis}" for axis in axes), points.reshape(len(samples), len(axes)).T, strict=True)
            )
    except (ValueError, TypeError) as error:
        raise UserError(f"{file.path} has a sample that is not the SDK's ({error}); mend or remove it") from None
    contents = from_fields(file.path, fields, options, "Tobii SDK (JSON)")
    if text.rfind("{") > text.rfind("}"):
        contents.notes.append(CUT_OFF)
    return contents


def _dictionaries(text: str) -> Iterator[str]:
    """The innermost ones. Finding them one by one reads any wrapping, and a file that was cut off."""
    start = 0
    while (end := text.find("}", start)) >= 0:
        if (opening := text.rfind("{", start, end)) >= 0:
            yield text[opening : end + 1]
        start = end + 1
