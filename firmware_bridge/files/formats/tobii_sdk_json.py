"""The gaze dictionaries of Tobii's SDK, saved as JSON or as Python prints them, in a list or one a line."""

from __future__ import annotations

import json
import math
import re
from array import array
from typing import Any

import numpy as np

from firmware_bridge import UserError
from firmware_bridge.files.contents import CUT_OFF, Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.formats.tobii_sdk import CLOCKS, EYES, FLAGS, POINTS, from_fields
from firmware_bridge.files.opening import open_text

_SCALARS = [*CLOCKS, *(f"{eye}_{name}" for eye in EYES for name in ("pupil_diameter", *FLAGS))]
_POINTS = {f"{eye}_{name}": axes for eye in EYES for name, axes in POINTS.items()}
_DICTIONARY = re.compile(r"\{[^{}]*\}")  # finding them one by one also reads a file that was cut off
_PYTHON_TO_JSON = str.maketrans("'()", '"[]')


def recognises(file: File) -> bool:
    return bool(re.search(r"""_gaze_point_on_display_area["']\s*:""", file.text))


def read(file: File, options: Options) -> Contents:
    with open_text(file.path) as lines:
        text = lines.read()
    names = _SCALARS + [f"{name}_{axis}" for name, axes in _POINTS.items() for axis in axes]
    values = array("d")
    for match in _DICTIONARY.finditer(text):
        if "_time_stamp" in match[0]:
            try:
                values.extend(_row(match[0]))
            except (ValueError, TypeError) as error:
                line = text.count("\n", 0, match.start()) + 1
                raise UserError(f"{file.path}, line {line}: this is not one of the SDK's samples ({error})") from None
    fields = dict(zip(names, np.array(values).reshape(-1, len(names)).T, strict=True))
    contents = from_fields(file.path, fields, options, "Tobii SDK (JSON)")
    if text.rfind("{") > text.rfind("}"):
        contents.notes.append(CUT_OFF)
    return contents


def _row(text: str) -> list[float]:
    sample: dict[str, Any] = json.loads(text if '"' in text else _from_python(text))
    row = [sample.get(name) for name in _SCALARS]
    for name, axes in _POINTS.items():
        point = sample.get(name) or [None] * len(axes)
        if len(point) != len(axes):
            raise ValueError(f"{name} needs {len(axes)} numbers")
        row += point
    return [math.nan if value is None else float(value) for value in row]


def _from_python(text: str) -> str:
    return text.translate(_PYTHON_TO_JSON).replace("nan", "NaN").replace("True", "1").replace("False", "0")
