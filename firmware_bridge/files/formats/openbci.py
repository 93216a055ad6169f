"""The OpenBCI GUI's text files: with column headings from version 5 on, and without them before."""

from __future__ import annotations

import math
import re

import numpy as np

from firmware_bridge import UserError
from firmware_bridge.channels import Column
from firmware_bridge.chunks import Floats
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cell_markers, rows_where, stamped_eeg
from firmware_bridge.files.timing import CLOCK_JUMP_S, settle

HEADINGS = ("Sample Index", "EXG Channel 0", "EEG Channel 0")

_BOARD_CHANNELS = (16, 8, 4)  # Cyton with Daisy, Cyton, Ganglion
_COUNTER_PERIOD = 256
_DAY_S = 86_400
_UNIX_MS = 1e11  # a Unix time above this is in milliseconds
_CLOCK = re.compile(r"(\d\d?):(\d\d):(\d\d[.,]\d+)")
_SIGNAL = re.compile(r"(e[ex]g)_channel_(\d+)$")


def recognises(file: File) -> bool:
    return bool(re.search(r"^\W*(%OpenBCI Raw|Sample.Index\W+E[EX]G.Channel)", file.text, re.I | re.M))


def read(file: File, options: Options) -> Contents:
    table = file.table
    first = next(table.rows(), (0, []))[1]
    if not first or first[0].startswith("%"):
        raise UserError(f"{file.path} has a header and no samples; start the data stream while recording")
    # In the board's order wherever their columns stand, since `[eeg] labels` names them by it.
    numbered = [(match[1], int(match[2]), place) for place, match in enumerate(map(_SIGNAL.match, table.keys)) if match]
    channels = [place for *_, place in sorted(numbered)]
    labels = [f"{kind.upper()} Channel {number}" for kind, number, _ in sorted(numbered)]
    clock = [place for place, cell in enumerate(first) if _CLOCK.search(cell)][:1]
    if channels:
        unix = table.place("timestamp")
    else:
        channels = list(range(1, 1 + _channel_count(file, (clock or [len(first)])[0] - 1)))
        labels = [f"EXG Channel {place - 1}" for place in channels]
        unix = clock[0] + 1 if clock and clock[0] + 1 < len(first) else None
    marker = table.place("marker_channel", "marker")

    stamped = [] if unix is None else [unix]
    values, texts = table.columns([table.place("sample_index") or 0, *channels, *stamped], _texts(clock, unix, marker))
    counted = np.isfinite(values[:, 0])
    if not counted.any():
        raise UserError(f"{file.path} is cut off in its first sample, and holds nothing to read")
    rows = rows_where(counted)
    values, texts = values[rows], texts[rows]
    stamps = _unix_stamps(values[:, -1]) if stamped else _clock_stamps(texts[:, 0]) if clock else None
    declared_hz = _stated(file, "Sample Rate")
    if stamps is not None and _are_sample_times(stamps):
        times, rate_hz, notes = settle(stamps, declared_hz)
    elif declared_hz:
        times, rate_hz, notes = _count(values[:, 0]) / declared_hz, declared_hz, []
    else:
        raise UserError(f"{file.path} has lost its rate; put back the line `%Sample Rate = 250 Hz` with the board's")
    columns = [Column(label, unit="uV") for label in labels]
    stream = stamped_eeg(file.path.name, columns, times, values[:, 1 : 1 + len(channels)], options.eeg, rate_hz)
    markers = [] if marker is None else cell_markers(times, texts[:, -1], table.header[marker])
    return Contents(format="OpenBCI GUI text", streams=[stream], markers=markers, start_s=stream.start_s, notes=notes)


def _texts(clock: list[int], unix: int | None, marker: int | None) -> list[int]:
    return (clock if unix is None else []) + ([] if marker is None else [marker])


def _stated(file: File, name: str) -> float:
    match = re.search(rf"{name}\W*=\W*(\d+(?:[.,]\d+)?)", file.text, re.I)
    return float(match[1].replace(",", ".")) if match else 0.0


def _channel_count(file: File, numbers: int) -> int:
    """The oldest files do not state it, but no board has as many auxiliary columns as to pass for the next."""
    if re.search(r"^\d+(, -?\d+,\d+){4}", file.text, re.M):
        raise UserError(f"{file.path} has commas both between numbers and in them; replace those in them with points")
    count = int(_stated(file, "Number of channels")) or next((n for n in _BOARD_CHANNELS if n <= numbers), numbers)
    if not 0 < count <= numbers:
        raise UserError(f"{file.path} has too few columns for its channels; give the file as the GUI saved it")
    return count


def _unix_stamps(stamps: Floats) -> Floats:
    return np.where(stamps > _UNIX_MS, stamps / 1000, stamps)


def _clock_stamps(cells: np.ndarray) -> Floats:
    matches = map(_CLOCK.search, cells)
    seconds = [3600 * int(m[1]) + 60 * int(m[2]) + float(m[3].replace(",", ".")) if m else math.nan for m in matches]
    return np.unwrap(seconds, period=_DAY_S)


def _are_sample_times(stamps: Floats) -> bool:
    """A spreadsheet rounds Unix times to a few digits, after which only the counter can date the samples."""
    steps = np.diff(stamps)
    return bool((steps > -CLOCK_JUMP_S).all() and ((steps > 0) & (steps < 1)).sum() > len(stamps) / _COUNTER_PERIOD)


def _count(counter: Floats) -> Floats:
    """Each sample's number. Only a Cyton's counter goes up by one a sample, and so shows what was lost."""
    steps = np.diff(counter, prepend=counter[0] - 1) % _COUNTER_PERIOD
    if counter.max() != _COUNTER_PERIOD - 1 or np.median(steps) != 1:
        return np.arange(len(counter), dtype=float)
    return np.cumsum(np.maximum(steps, 1)) - 1
