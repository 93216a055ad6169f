"""The gaze dictionaries of Tobii's SDK, saved as a table: a point is one cell, or a column for each axis."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.files.blocks import parse_numbers
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cells_where, gaze_stream, rows_where
from firmware_bridge.files.timing import to_seconds

EYES = ("left", "right")
CLOCKS = ("device_time_stamp", "system_time_stamp")  # the tracker's first: scripts often round the computer's
POINTS = {"gaze_point_on_display_area": "xy", "gaze_origin_in_user_coordinate_system": "xyz"}
FLAGS = ("gaze_point_validity", "pupil_validity", "gaze_point_valid", "pupil_valid")
HEADINGS = CLOCKS

_SIGNAL = re.compile(r"(left|right)_(gaze_point_on_display_area|pupil_diameter)")
_MEASURED = {
    "gaze_point_on_display_area_x": FLAGS[0::2],
    "gaze_point_on_display_area_y": FLAGS[0::2],
    "pupil_diameter": FLAGS[1::2],
    "gaze_origin_in_user_coordinate_system_z": (),
}
_NOISE = str.maketrans("()[],;", "      ")

Fields = dict[str, Floats]  # some samples, under the SDK's keys, with `_x`, `_y` and `_z` for the parts of a point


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
    places = [[table.keys.index(name) for name in names] for names in (numbers, texts)]

    def fields(values: Floats, cells: NDArray[Any]) -> Fields:
        found = dict(zip([CLOCKS[0]] * len(clock) + numbers[len(clock) :], values.T, strict=True))
        for name, column in zip(texts, cells.T, strict=True):
            if axes := POINTS.get(name.partition("_")[2]):
                points = _points(file.path, name, column, len(axes))
                found |= {f"{name}_{axis}": each for axis, each in zip(axes, points.T, strict=True)}
            else:
                found[name] = 1.0 - cells_where(column, lambda cell: cell.startswith(("0", "f")))
        return found

    return from_fields(file.path, starmap(fields, table.column_blocks(*places)), options, "Tobii SDK (table)")


def from_fields(path: Path, blocks: Iterable[Fields], options: Options, format: str) -> Contents:
    stored = bytearray()
    for fields in blocks:
        stored += _samples(fields).tobytes()
    samples = np.frombuffer(stored).reshape(-1, len(CLOCKS) + 4 * len(EYES))
    stamps = next((column for column in samples.T[: len(CLOCKS)] if np.isfinite(column).any()), None)
    if stamps is None:
        raise UserError(f"{path} has no samples with a {' or '.join(CLOCKS)}; save the SDK's dictionaries whole")
    timed = rows_where(np.isfinite(stamps))
    measured = samples[timed, len(CLOCKS) :].reshape(-1, len(EYES), 4)
    stream = gaze_stream(
        path,
        to_seconds(stamps[timed]),
        measured[:, :, :2],
        measured[:, :, 2],
        options.gaze,
        eyes=EYES,
        unit="normalized",
        distance_mm=measured[:, :, 3],
    )
    return Contents(format=format, streams=[stream], start_s=stream.start_s)


def _samples(fields: Fields) -> Floats:
    """(n, 10): the clocks, then each eye's x, y, pupil and distance, with NaN where the SDK's flag is 0."""
    absent = np.full(max(map(len, fields.values()), default=0), np.nan)
    columns = [fields.get(name, absent) for name in CLOCKS]
    for eye in EYES:
        for name, flags in _MEASURED.items():
            flagged = np.any([fields.get(f"{eye}_{flag}", absent) == 0 for flag in flags], axis=0)
            columns.append(np.where(flagged, np.nan, fields.get(f"{eye}_{name}", absent)))
    return np.column_stack(columns)


def _of_each_eye(*names: str) -> list[str]:
    return [f"{eye}_{name}" for name in names for eye in EYES]


def _points(path: Path, name: str, cells: NDArray[Any], axes: int) -> Floats:
    """From such cells as `(0.13, 0.63)`, `[0.13 0.63]` and `(nan, nan)`."""
    lost = "nan " * axes
    text = " ".join([cell if len(cell) > len("None") else lost for cell in cells])
    listed = ",".join(text.replace("np.float64", "").translate(_NOISE).split())
    try:
        return parse_numbers(listed.encode(), len(cells) * axes).reshape(-1, axes)
    except ValueError as error:
        raise UserError(f"{path}, column {name}: each cell must hold {axes} numbers ({error})") from None
