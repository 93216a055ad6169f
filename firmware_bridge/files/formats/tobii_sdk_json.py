"""The gaze dictionaries of Tobii's SDK, saved as JSON or as Python prints them, in a list or one a line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.files.contents import CUT_OFF, Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.formats.tobii_sdk import CLOCKS, EYES, FLAGS, POINTS, Fields, from_fields
from firmware_bridge.files.opening import BLOCK_CHARS, open_text

_SCALARS = [*CLOCKS, *(f"{eye}_{name}" for eye in EYES for name in ("pupil_diameter", *FLAGS))]
_POINTS = {f"{eye}_{name}": axes for eye in EYES for name, axes in POINTS.items()}
_Sample = msgspec.defstruct("_Sample", [(name, Any, None) for name in (*_SCALARS, *_POINTS)], gc=False)
_DECODER = msgspec.json.Decoder(_Sample)
_FROM_PYTHON = {"'": '"', "(": "[", ")": "]", "nan": "null", "None": "null", "True": "1", "False": "0"}


def recognises(file: File) -> bool:
    return bool(re.search(r"""_gaze_point_on_display_area["']\s*:""", file.text))


def read(file: File, options: Options) -> Contents:
    respelt = {"NaN": "null"} | (_FROM_PYTHON if "_area'" in file.text else {})
    rest = ""

    def blocks() -> Iterator[Fields]:
        nonlocal rest
        with open_text(file.path) as stored:
            while more := stored.read(BLOCK_CHARS):
                text, brace, rest = (rest + more).rpartition("}")
                for spelling, json in respelt.items():
                    text = text.replace(spelling, json)
                try:
                    yield _fields(text + brace)
                except (ValueError, TypeError) as error:
                    raise UserError(f"{file.path} has a sample that is not the SDK's ({error}); remove it") from None

    contents = from_fields(file.path, blocks(), options, "Tobii SDK (JSON)")
    if "{" in rest:
        contents.notes.append(CUT_OFF)
    return contents


def _fields(text: str) -> Fields:
    """Taking the innermost dictionaries one by one reads any wrapping, and a file that was cut off."""
    opened = (part.rpartition("{") for part in text.split("}"))
    dictionaries = [f"{{{inside}}}" for _, brace, inside in opened if brace and "_time_stamp" in inside]
    samples = list(map(_DECODER.decode, dictionaries))
    fields = {name: np.fromiter(map(attrgetter(name), samples), float) for name in _SCALARS}
    for name, axes in _POINTS.items():
        lost = [None] * len(axes)
        parts = chain.from_iterable([point or lost for point in map(attrgetter(name), samples)])
        points = np.fromiter(parts, float).reshape(len(samples), len(axes))
        fields |= {f"{name}_{axis}": each for axis, each in zip(axes, points.T, strict=True)}
    return fields
