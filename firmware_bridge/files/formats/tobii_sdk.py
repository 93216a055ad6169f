"""The gaze dictionaries of Tobii's SDK, saved as a table: a point is one cell, or a column for each axis."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cells_where, gaze_stream
from firmware_bridge.files.timing import to_seconds

EYES = ("left", "right")
CLOCKS = ("device_time_stamp", "system_time_stamp")  # the tracker's first: scripts often round the computer's
POINTS = {"gaze_point_on_display_area": "xy", "gaze_origin_in_user_coordinate_system": "xyz"}
FLAGS = ("gaze_point_validity", "pupil_validity", "gaze_point_valid", "pupil_valid")
HEADINGS = CLOCKS

_SIGNAL = re.compile(r"(left|right)_(gaze_point_on_display_area|pupil_diameter)")


def recognises(file: File) -> bool:
    keys = file.table.keys
    return any("gaze_point_on_display_area" in key for key in keys) or (
        any(map(_SIGNAL.match, keys)) and not set(keys).isdisjoint(CLOCKS)
    )


def read(file: File, options: Options) -> Contents:
    table = file.table
    clock = [name for name in (*CLOCKS, "timestamp", "time_stamp", "time") if name in table.keys][:1]
    split = [f"{point}_{axis}" for point, axes in POINTS.items() for axis in axes]
    numbers = clock + [name for name in _of_each_eye("pupil_diameter", *split) if name in table.keys]
    texts = [name for name in _of_each_eye(*POINTS, *FLAGS) if name in table.keys]
    values, cells = table.columns([table.keys.index(name) for name in numbers], [table.keys.index(n) for n in texts])
    fields: dict[str, Floats] = dict(zip([CLOCKS[0]] * len(clock) + numbers[len(clock) :], values.T, strict=True))
    for name, column in zip(texts, cells.T, strict=True):
        axes = POINTS.get(name.partition("_")[2])
        if axes:
            points = _points(file.path, name, column, len(axes))
            fields |= {f"{name}_{axis}": each for axis, each in zip(axes, points.T, strict=True)}
        else:
            fields[name] = 1.0 - cells_where(column, lambda cell: cell.startswith(("0", "f")))
    return from_fields(file.path, fields, options, "Tobii SDK (table)")


def from_fields(path: Path, fields: Mapping[str, Floats], options: Options, format: str) -> Contents:
    """`fields` has the SDK's keys, with `_x`, `_y` and `_z` for the parts of a point."""
    stamps = next((fields[name] for name in CLOCKS if name in fields and np.isfinite(fields[name]).any()), None)
    if stamps is None:
        raise UserError(f"{path} has no samples with a {' or '.join(CLOCKS)}; save the SDK's dictionaries whole")
    timed = np.isfinite(stamps)

    def of_eyes(name: str, *flags: str) -> Floats:
        """(n, eyes), and NaN where the SDK's flag is 0."""
        values = np.column_stack([fields.get(key, np.full(len(stamps), np.nan)) for key in _of_each_eye(name)])
        for flag in flags:
            values[of_eyes(flag) == 0] = np.nan
        return values

    position = [of_eyes(f"gaze_point_on_display_area_{axis}", *FLAGS[0::2]) for axis in "xy"]
    stream = gaze_stream(
        path,
        to_seconds(stamps[timed]),
        np.stack(position, axis=2)[timed],
        of_eyes("pupil_diameter", *FLAGS[1::2])[timed],
        options.gaze,
        eyes=EYES,
        unit="normalized",
        distance_mm=of_eyes("gaze_origin_in_user_coordinate_system_z"),
    )
    return Contents(format=format, streams=[stream], start_s=stream.start_s)


def _of_each_eye(*names: str) -> list[str]:
    return [f"{eye}_{name}" for name in names for eye in EYES]


def _points(path: Path, name: str, cells: NDArray[Any], axes: int) -> Floats:
    """From such cells as `(0.13, 0.63)`, `[0.13 0.63]` and `(nan, nan)`."""
    lost = "nan " * axes
    text = "\n".join([cell if len(cell) > len("None") else lost for cell in cells] + [lost])
    for noise in ("np.float64", *"()[],;"):
        text = text.replace(noise, " ")
    try:
        return np.loadtxt(text.replace("None", "nan").split("\n"), usecols=range(axes), ndmin=2)[:-1]
    except ValueError as error:
        raise UserError(f"{path}, column {name}: each cell must hold {axes} numbers ({error})") from None
