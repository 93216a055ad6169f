"""Tables of EEG or gaze samples, in any of the layouts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.files.contents import Contents, Options, SettingNeeded
from firmware_bridge.files.formats import File
from firmware_bridge.files.formats.eeg_rows import read_eeg
from firmware_bridge.files.formats.gaze_rows import LABELS, read_gaze
from firmware_bridge.files.formats.headless import name_columns
from firmware_bridge.files.formats.layouts import TableLayout, own_layouts, shipped_layouts, squeezed
from firmware_bridge.files.table import Fields, Table

_POINTS = {"point": {"x": 0, "y": 1}, "origin": {"distance": 2}}  # a cell of several numbers -> the roles in it
_BRACKETS = str.maketrans("()[],;", "      ")
_TIME_OF_DAY = r"(\d\d?):(\d\d):(\d\d)(?:[.,:](\d+))?"
_DAY_S = 86_400


def recognises(file: File) -> bool:
    return _layout(file) is not None


def _layout(file: File) -> TableLayout | None:
    if not file.table.headed and (layout := name_columns(file.table)):
        return layout
    return next((each for each in (*own_layouts(file.options), *shipped_layouts()) if each.fits(file.table)), None)


def read(file: File, options: Options) -> Contents:
    table, layout = file.table, _layout(file)
    assert layout is not None
    if layout.kind == "refused":
        raise UserError(f"{file.path} has the columns {', '.join(table.header)[:200]}; {layout.refusal}")
    if layout.unnamed and not layout.places(table).get("marker"):
        table.rename([*table.header, layout.unnamed])
    places, headings = layout.places(table), squeezed(table)
    others = [place for place, heading in enumerate(headings) if re.fullmatch(layout.channels, heading)]
    others = [place for place in others if place not in places.values() and not table.holds_text(place)]
    if layout.numbered:
        others.sort(key=lambda place: int(re.sub(r"\D", "", headings[place])))
    second = 0.0
    if "time" in places:
        units = (unit for pattern, unit in layout.seconds.items() if re.fullmatch(pattern, headings[places["time"]]))
        second = 1.0 if _holds_dates(table, places["time"]) else next(units, 0.0)
    if layout.kind == "eeg":
        blocks = _blocks(table, layout, places | {str(place): place for place in others})
        rate_hz = options.eeg.rate_hz or (layout.states(table, "rate_hz") or [layout.rate_hz])[0]
        channels = {str(place): table.header[place] for place in others}
        if layout.numbered:
            channels = {key: layout.numbered.format(re.sub(r"\D", "", label)) for key, label in channels.items()}
        return read_eeg(file.path, blocks, channels, layout, options.eeg, rate_hz, second)
    if "time" not in places:
        raise SettingNeeded(f"{file.path} has no sample times; save it with them, or name them in [gaze] table", "gaze")
    stated: dict[str, Any] = {name: layout.states(table, name) for name in ("screen_px", "screen_mm", "distance_mm")}
    stated["distance_mm"] = next(iter(stated["distance_mm"]), None)
    unset = {name: value for name, value in stated.items() if value and not getattr(options.gaze, name)}
    settings = msgspec.structs.replace(options.gaze, **unset)
    return read_gaze(file.path, _blocks(table, layout, places), layout, settings, second)


def _holds_dates(table: Table, place: int) -> bool:
    return any(re.search(_TIME_OF_DAY, cell) for cell in table.filled(place))


def _blocks(table: Table, layout: TableLayout, places: dict[str, int]) -> Iterator[Fields]:
    """Blocks of rows by role, with dates as seconds and points as their parts."""
    dated = "time" in places and _holds_dates(table, places["time"])
    texts = LABELS + "|.*_valid" * bool(layout.lost)
    labels = {role: place for role, place in places.items() if re.fullmatch(texts, role)}
    strings = {role: place for role, place in places.items() if role.partition("_")[2] in _POINTS}
    strings |= {"time": places["time"]} if dated else {}
    numbers = {role: place for role, place in places.items() if role not in labels and role not in strings}
    latest = np.nan
    for fields in table.blocks(numbers, labels, strings):
        for role in strings.keys() - {"time"}:
            eye, _, form = role.partition("_")
            parts = _POINTS[form]
            values = _points(table.path, table.header[places[role]], fields.pop(role), 1 + max(parts.values()))
            fields |= {f"{eye}_{part}": values[:, axis] for part, axis in parts.items()}
        if dated:
            fields["time"] = _seconds(fields["time"], latest)
            latest = np.fmax.reduce(fields["time"], initial=latest)
        yield fields


def _seconds(cells: Any, latest: float) -> Floats:
    """Dates or times of day, as seconds. A time of day follows `latest` across midnight."""
    import pandas

    dates = pandas.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if dates.notna().mean() > 0.9:
        return np.array((dates - pandas.Timestamp(0, tz="UTC")).total_seconds(), float)
    hours, minutes, seconds, fraction = (
        pandas.Series(cells).str.extract(_TIME_OF_DAY).to_numpy(object, na_value="nan").T
    )
    times = 3600 * hours.astype(float) + 60 * minutes.astype(float) + seconds.astype(float)
    times += [float("0." + digits) if digits != "nan" else 0.0 for digits in fraction]
    timed = np.isfinite(times)
    before = [latest] if np.isfinite(latest) else []
    times[timed] = np.unwrap([*before, *times[timed]], period=_DAY_S)[len(before) :]
    return np.asarray(times)


def _points(path: Path, heading: str, cells: Iterable[str], axes: int) -> Floats:
    """From such cells as `(0.13, 0.63)`, `[0.13 0.63]` and `(nan, nan)`."""
    filled = [cell if len(cell) > len("None") and cell != heading else "nan " * axes for cell in cells]
    try:
        numbers = " ".join(filled).replace("np.float64", "").translate(_BRACKETS).split()
        return np.array(numbers, float).reshape(len(filled), axes)
    except ValueError:
        raise UserError(f"{path}, column {heading}: each cell must hold {axes} numbers") from None
