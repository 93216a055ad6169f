"""Headings for the tables that their tools save without any."""

from __future__ import annotations

import re

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.files.formats.layouts import TableLayout, shipped
from firmware_bridge.files.table import Table
from firmware_bridge.files.timing import is_unix_time
from firmware_bridge.vendors import vendors

_BOARD_CHANNELS = (16, 8, 4)  # Cyton with Daisy, Cyton, Ganglion
_OPENMATB = ("logtime", "scenario_time", "type", "module", "address", "value")
_OPENMATB_TYPES = {"state", "performance", "event", "input", "parameter", "seed_value", "seed_output", "aoi", "manual"}


def name_columns(table: Table) -> TableLayout | None:
    """Give such a table its headings. The result is its layout, where the headings alone do not tell that."""
    title = ", ".join(table.header)
    if labels := re.search(r"\blabels:([\w ]*\bAF3\b[\w ]*)", title):  # Emotiv's older programs
        table.above += title
        table.rename(labels[1].split())
    if table.headed:
        return None
    unicorn = vendors()["unicorn"]
    if re.search(r"^\W*OpenBCI Raw", table.above, re.I | re.M):
        table.rename(_old_openbci(table))
    elif unicorn.fits(table.path.name, ()) and (headings := unicorn.labels_for(len(table.header))):
        table.rename(headings)
    elif 4 < len(table.header) <= len(_OPENMATB) and {row[2] for row in table.sample[-20:]} <= _OPENMATB_TYPES:
        table.rename(_OPENMATB)
    else:
        return _brainflow(table)
    return None


def _old_openbci(table: Table) -> list[str]:
    """Before version 5 of the GUI. No board has as many auxiliary columns as to pass for the next."""
    first = table.sample[0][: len(table.header)]
    if len(first) > 2 * _BOARD_CHANNELS[1] and all(re.fullmatch(r"-?\d+", cell) for cell in first[:-3]):
        raise UserError(f"{table.path} has commas both between numbers and in them; replace those in them with points")
    clock = next((place for place, cell in enumerate(first) if ":" in cell), len(first))
    stated = re.search(r"Number of channels\W*=\W*(\d+)", table.above, re.I)
    count = int(stated[1]) if stated else next((n for n in _BOARD_CHANNELS if n < clock), clock - 1)
    if not 0 < count < clock:
        raise UserError(f"{table.path} has too few columns for its channels; give the file as the GUI saved it")
    header = ["Sample Index", *(f"EXG Channel {n}" for n in range(count)), *["Other"] * (clock - count - 1)]
    return [*header, "Timestamp (Formatted)", "Timestamp"][: len(first)]


def _brainflow(table: Table) -> TableLayout | None:
    """BrainFlow's rows end with a Unix time and, but in old versions, a marker. Width and rate tell the board."""
    index = ["Other"] if re.match(r"[,;\t]0[,;\t]1", table.above) else []  # as pandas saves a frame of them
    try:
        ends = np.array([[table.number(cell) for cell in row[: len(table.header)][-2:]] for row in table.sample])
    except ValueError:
        return None
    marked = not is_unix_time(ends[0, -1])
    stamps, width = ends[:, 0 if marked else -1], len(table.header) - len(index) + (not marked)
    boards = [board for board in shipped().brainflow if board.width == width]
    if not boards or not is_unix_time(stamps[0]):
        return None
    rough_hz = (len(stamps) - 1) / max(stamps[-1] - stamps[0], 1e-9)
    board = min(boards, key=lambda each: abs(np.log(each.rate_hz / rough_hz)) if rough_hz > 0 else 0)
    if not all(re.fullmatch(r"\d+([.,]0*)?|.*e\+\d+", row[len(index) + board.counter]) for row in table.sample[:-1]):
        return None  # no packet counter, so some other table that ends with the time
    header = ["Other"] * (width - 2) + ["Timestamp", "Marker Channel"]
    header[board.counter] = "Sample Index"
    header[board.first : board.first + board.count] = board.labels or [f"EXG Channel {n}" for n in range(board.count)]
    table.rename([*index, *header][: len(table.header)])
    layout = next(each for each in shipped().table if each.vendor == "openbci")
    channels = {"channels": "|".join(board.labels).lower(), "numbered": ""} if board.labels else {}
    return msgspec.structs.replace(layout, name=f"BrainFlow ({board.name})", rate_hz=board.rate_hz, **channels)
