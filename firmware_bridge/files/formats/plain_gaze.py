"""Plain gaze: `time_s`, then `x_deg` and `y_deg` or `x_px` and `y_px`, and perhaps `pupil_mm` and `marker`."""

from __future__ import annotations

import numpy as np

from firmware_bridge import UserError
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cell_markers, gaze_stream, rows_where

_SIGNAL = ("x_deg", "y_deg", "x_px", "y_px", "pupil_mm")
HEADINGS = ("time_s", *_SIGNAL)


def recognises(file: File) -> bool:
    keys = set(file.table.keys)
    return not keys.isdisjoint(_SIGNAL) or {"time_s", "x", "y"} <= keys


def read(file: File, options: Options) -> Contents:
    table = file.table
    unit = "px" if {"x_px", "y_px"} & set(table.keys) and not {"x_deg", "y_deg"} <= set(table.keys) else "deg"
    time, x, y, pupil = map(table.place, ("time_s", f"x_{unit}", f"y_{unit}", "pupil_mm"))
    if time is None or (x is None) != (y is None) or (x is None and (pupil is None or "x" in table.keys)):
        raise UserError(
            f"{file.path} has the columns {', '.join(table.header)[:200]}; a table of gaze needs time_s, and "
            "x_deg and y_deg or x_px and y_px, so that the units are known"
        )
    marker = table.place("marker")
    places = [place for place in (time, x, y, pupil) if place is not None]
    values, texts = table.columns(places, [] if marker is None else [marker])
    timed = np.isfinite(values[:, 0])
    untimed = np.count_nonzero(np.isfinite(values[~timed]).any(axis=1))
    rows = rows_where(timed)
    values, texts = values[rows], texts[rows]
    absent = np.broadcast_to(np.nan, (len(values), 2))
    position, sizes = absent if x is None else values[:, 1:3], absent if pupil is None else values
    stream = gaze_stream(
        file.path, values[:, 0], position[:, None], sizes[:, -1:], options.gaze, eyes=("both",), unit=unit
    )
    notes = [f"{untimed} rows have no time, and are left out"] if untimed else []
    markers = [] if marker is None else cell_markers(values[:, 0], texts[:, 0], "marker")
    return Contents(format="gaze (table)", streams=[stream], markers=markers, start_s=stream.start_s, notes=notes)
