"""Finding a table's header among its first lines, under any title or recorder's settings."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from firmware_bridge.files import cells, limits

_WORD = re.compile(r"[\s#%\"]*[^\W\d]")
DIGITS = re.compile(r"[\s\"]*[-+]?\d")
_NUMBERED = re.compile(r"[,;\t]?0[,;\t]1[,;\t]2[,;\t]3[,;\t]4[,;\t]5[,;\t]")  # pandas' headings for an array
_QUOTED = re.compile(r'"[^"]*"')


def rough_cells(line: str, separator: str) -> list[str]:
    """Enough to count a line's cells and to judge it as a header."""
    line = _QUOTED.sub(lambda quoted: quoted[0].replace(separator, "_"), line)
    return line.split(None if separator == " " else separator)


def find_header(
    path: Path, lines: list[str], separator: str, is_expected: Callable[[str], object]
) -> tuple[tuple[int, int, int], int]:
    """The header is the first line with the most expected headings, and then with the most words.

    Failing that, the table has none and starts at its first row of numbers.
    """
    rows = [rough_cells(line, separator) for line in lines]
    widths = [len(row) for row in rows if row]
    limits.require(path, "columns", max(widths), limits.COLUMNS, "save it with a row for each sample or event")
    scores = []
    for line, row in zip(lines, rows, strict=True):
        numeric = len(row) > 1 and bool(DIGITS.match(row[0]))
        numeric &= not (separator == "," and re.search(r"[\t;]", line))  # those commas are decimal marks
        is_data = DIGITS.match(line) and len(row) > 1 and DIGITS.match(row[1])
        words = [] if is_data else list(filter(_WORD.match, row))
        known = len(set(filter(is_expected, map(cells.key, words)))) if words else 0
        comment = (line.startswith(("#", "%")) and not known) or _NUMBERED.match(line)
        # Any sentence parts at its spaces, so there the header must also be as wide as the rows.
        prose = separator == " " and (widths.count(len(row)) < len(widths) / 2 or re.search(r"[^\d][,;|\t]", line))
        score = (known, len(words), False) if known or (len(words) > 1 and not numeric) else (0, 0, numeric)
        scores.append((0, 0, False) if comment or prose else score)
    header = scores.index(max(scores))
    width = len(rows[header]) if any(scores[header]) else 1
    return (*scores[header][:2], width), header
