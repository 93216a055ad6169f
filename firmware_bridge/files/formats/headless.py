"""Headings for the tables that their tools save without any."""

from __future__ import annotations

import re

from firmware_bridge import UserError
from firmware_bridge.files.formats.layouts import TableLayout, shipped_layouts
from firmware_bridge.files.table import Table

_BOARD_CHANNELS = (16, 8, 4)  # Cyton with Daisy, Cyton, Ganglion


def name_columns(table: Table) -> TableLayout | None:
    """The layout of a table with no header, whose columns are given the headings that go with it."""
    if re.search(r"^\W*OpenBCI Raw", table.above, re.I | re.M):
        table.rename(_old_openbci(table))
        return next(layout for layout in shipped_layouts() if layout.vendor == "openbci")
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
