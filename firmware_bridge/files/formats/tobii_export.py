"""The data exports of Tobii Pro Lab and Tobii Studio. The user picks the columns, and may export many recordings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Marker
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cells_where, gaze_stream, rows_where
from firmware_bridge.files.timing import CLOCK_JUMP_S, to_seconds
from firmware_bridge.settings import GazeSettings
from firmware_bridge.triggers import TriggerChannel

FORMAT = "Tobii export"
HEADINGS = ("Recording timestamp", "RecordingTimestamp", "Participant name", "ValidityLeft", "PupilLeft")

_SIDES = ("left", "right")
_PIXELS = "([ad][ad]cspx|px)?"
# Our name for each column, and its headings in any version, in lower case and without spaces or punctuation.
_NUMBERS = {
    "time": "recordingtimestamp.?s?|timestamp",
    "tracker_time": "eyetrackertimestamp.?s?",
    "computer_time": "computertimestamp.?s?",
    "width_px": "recordingresolutionwidth(px)?",
    "height_px": "recordingresolutionheight(px)?",
    "code": "eventmarkervalue",
    "both_pupil": "pupildiameterfiltered(mm)?",
    **{f"both_{axis}": f"gazepoint{axis}{_PIXELS}" for axis in "xy"},
    **{f"media_{axis}": f"gazepoint{axis}mcspx" for axis in "xy"},
    **{f"{eye}_{axis}": f"gazepoint({eye}{axis}|{axis}{eye}){_PIXELS}" for eye in _SIDES for axis in "xy"},
    **{f"{eye}_{axis}_mm": f"gazepoint{eye}{axis}[ad][ad]csmm" for eye in _SIDES for axis in "xy"},
    **{f"{eye}_pupil": f"pupil(diameter)?{eye}(mm)?" for eye in _SIDES},
    **{f"{eye}_distance": f"eyepos(ition)?{eye}z([ad][ad]csmm)?|distance{eye}" for eye in _SIDES},
}
_TEXTS = {
    "participant": "participant(name)?",
    "recording": "recordingname",
    "resolution": "recordingresolution",
    "sensor": "sensor",
    "event": "event|studioevent",
    "event_value": "eventvalue|studioeventdata",
    "external": "externalevent",
    "external_value": "externaleventvalue",
    "mouse": "mouseevent",
    "key": "keypressevent",
    **{f"{eye}_validity": f"validity{eye}" for eye in _SIDES},
}
_SIGNALS = [f"{eye}_{part}" for eye in (*_SIDES, "both", "media") for part in ("x", "pupil")]
_LOST = {"invalid", "2", "3", "4"}  # Studio's codes run from 0, a sure eye, to 4, none
_CLOCKS_AGREE_S = 0.02
_LONGEST_STEP_MS = 200  # trackers run at 30 to 1200 Hz, so a step is under 34 ms and over 800 µs
_ENOUGH_PIXELS = 50  # for gaze to cover, since pixels are rounded

Columns = Mapping[str, NDArray[Any]]


def recognises(file: File) -> bool:
    return not _places(_headings(file), _NUMBERS).keys().isdisjoint(_SIGNALS)


def read(file: File, options: Options) -> Contents:
    headings = _headings(file)
    numbers, texts = _places(headings, _NUMBERS), _places(headings, _TEXTS)
    clock = next((name for name in ("time", "computer_time", "tracker_time") if name in numbers), None)
    if clock is None:
        raise UserError(f"{file.path} has no sample times; export it again with the recording timestamp")
    numbers["time"] = numbers.pop(clock)
    numbers.pop("computer_time", None)
    values, cells = file.table.columns(list(numbers.values()), list(texts.values()))
    columns = dict(zip([*numbers, *texts], [*values.T, *cells.T], strict=True))
    people = {
        name: _recording(file.path, {key: column[rows] for key, column in columns.items()}, options.gaze)
        for name, rows in _recordings(columns)
    }
    if not people:
        raise UserError(f"{file.path} has a header and no samples; export it again with the samples")
    return Contents(format=FORMAT, people=people) if len(people) > 1 else people.popitem()[1]


def _headings(file: File) -> list[str]:
    return [key.replace("_", "") for key in file.table.keys]


def _places(headings: list[str], patterns: Mapping[str, str]) -> dict[str, int]:
    found = {name: [p for p, text in enumerate(headings) if re.fullmatch(rx, text)] for name, rx in patterns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _recordings(columns: Columns) -> Iterator[tuple[str, NDArray[np.intp] | slice]]:
    """Each recording's name and rows. Without the column that names them, they part where time starts again."""
    timed = np.flatnonzero(np.isfinite(columns["time"]))
    names = [columns[name][timed] for name in ("participant", "recording") if name in columns]
    changed = np.any([np.zeros(len(timed), bool)[1:], *(name[1:] != name[:-1] for name in names)], axis=0)
    groups: dict[tuple[str, ...], list[NDArray[np.intp]]] = {}
    for run in np.split(np.arange(len(timed)), np.flatnonzero(changed) + 1) if len(timed) else ():
        groups.setdefault(tuple(name[run[0]] for name in names), []).append(timed[run])
    sampled = _is_sample(columns)
    for key, runs in groups.items():
        rows = np.concatenate(runs)
        stamps = columns["time"][rows]
        back = np.diff(stamps) * _second(stamps[sampled[rows]]) < -CLOCK_JUMP_S
        parts = [rows] if "recording" in columns else np.split(rows, np.flatnonzero(back) + 1)
        for count, part in enumerate(parts, 1):
            if sampled[part].sum() > 1:
                name = " / ".join(filter(None, [*key, str(count) * (len(parts) > 1)]))
                yield name, slice(part[0], part[-1] + 1) if part[-1] - part[0] < len(part) else part  # without a copy


def _second(stamps: Floats) -> float:
    """The seconds in one unit of a recording's stamps: older versions do not say whether they are ms or µs."""
    return 1e-6 if len(stamps) > 1 and np.median(np.diff(stamps)) > _LONGEST_STEP_MS else 1e-3


def _is_sample(columns: Columns) -> NDArray[np.bool_]:
    """Events, and the mouse and other sensors, have rows of their own between the tracker's."""
    measured = np.any([np.isfinite(columns[name]) for name in _SIGNALS if name in columns], axis=0)
    if "sensor" in columns:
        return measured | cells_where(columns["sensor"], lambda cell: "eye" in cell)
    validity = [cells_where(columns[name], bool) for name in ("left_validity", "right_validity") if name in columns]
    if validity:
        return measured | np.any(validity, axis=0)
    events = [cells_where(columns[name], bool) for name in ("event", "external", "mouse", "key") if name in columns]
    return measured | ~np.any(events, axis=0)


def _recording(path: Path, rows: Columns, settings: GazeSettings) -> Contents:
    sampled = rows_where(_is_sample(rows))
    columns = {name: column[sampled] for name, column in rows.items()}
    second = _second(columns["time"])
    times = _refine(columns["time"] * second, columns.get("tracker_time"))
    absent = np.full(len(times), np.nan)

    def find(*names: str) -> Floats:
        return next((columns[name] for name in names if name in columns), absent)

    eyes = tuple(eye for eye in _SIDES if f"{eye}_x" in columns or f"{eye}_pupil" in columns) or ("both",)
    position = np.array([[find(f"{e}_{axis}", f"both_{axis}", f"media_{axis}") for axis in "xy"] for e in eyes])
    position, pupil = position.transpose(2, 0, 1), np.column_stack([find(f"{eye}_pupil") for eye in eyes])
    for index, eye in enumerate(eyes):
        if f"{eye}_validity" in columns:
            lost = cells_where(columns[f"{eye}_validity"], _LOST.__contains__)
            position[lost, index], pupil[lost, index] = np.nan, np.nan
    stream = gaze_stream(
        path,
        times,
        position,
        pupil,
        _with_screen(settings, columns),
        eyes=eyes,
        unit="px",
        distance_mm=np.concatenate([find(f"{eye}_distance") for eye in _SIDES]),
    )
    markers = _markers(rows, rows["time"] * second)
    if "code" in columns:
        markers += [Marker(t, str(code), "sync port") for t, code in TriggerChannel().onsets(times, columns["code"])]
    return Contents(format=FORMAT, streams=[stream], markers=markers, start_s=stream.start_s)


def _refine(times: Floats, tracker_stamps: Floats | None) -> Floats:
    """The recording's clock may be rounded to the millisecond, and the tracker's never is."""
    if tracker_stamps is None or not np.isfinite(tracker_stamps).all():
        return times
    fine = to_seconds(tracker_stamps)
    lag = times - fine
    return fine + np.median(lag) if np.ptp(lag) < _CLOCKS_AGREE_S else times


def _with_screen(settings: GazeSettings, columns: Columns) -> GazeSettings:
    """An export may state the resolution, and gives the screen's size away by having gaze in both pixels and mm."""
    stated = [columns[name][0] for name in ("width_px", "height_px") if name in columns]
    if "resolution" in columns:
        stated = [float(side) for side in re.findall(r"\d+", columns["resolution"][0])]
    pixels = (float(stated[0]), float(stated[1])) if len(stated) == 2 and min(stated) > 0 else settings.screen_px
    pitches = [_pitch_mm(columns, axis) for axis in "xy"]
    size = (pixels[0] * pitches[0], pixels[1] * pitches[1]) if pixels and all(pitches) else None
    return msgspec.structs.replace(settings, screen_px=pixels, screen_mm=settings.screen_mm or size)


def _pitch_mm(columns: Columns, axis: str) -> float:
    for eye in _SIDES:
        px, mm = columns.get(f"{eye}_{axis}"), columns.get(f"{eye}_{axis}_mm")
        if px is not None and mm is not None:
            both = np.isfinite(px + mm) & (px > 0)
            if both.any() and np.ptp(px[both]) > _ENOUGH_PIXELS:
                return abs(float(np.polyfit(px[both], mm[both], 1)[0]))
    return 0.0


def _markers(rows: Columns, times: Floats) -> list[Marker]:
    """An event's value stands alone where it is a code or JSON, and otherwise follows the event's name."""
    markers = []
    for kind in ("event", "external"):
        for row in np.flatnonzero(cells_where(rows[kind], bool)) if kind in rows else ():
            name, value = rows[kind][row], rows[f"{kind}_value"][row] if f"{kind}_value" in rows else ""
            alone = value.startswith("{") or (value.isdigit() and not name.lower().startswith(("key", "mouse")))
            markers.append(Marker(float(times[row]), value if alone else f"{name} {value}".strip(), "events"))
    return markers
