"""The table reader's fast path: NumPy finds the cells in a block of lines, and a JSON decoder reads their numbers.

That takes under half the time of `np.loadtxt`, which also has no empty cells or decimal commas.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge.chunks import Floats

_NEWLINE, _QUOTE = b'\n"'
_END = b"\0"  # stands for the separator or line end after each cell
_TO_JSON = {".": bytes.maketrans(b"\0,", b",?"), ",": bytes.maketrans(b"\0,.", b",.?")}  # the other mark is an error
_MISSING = re.compile(rb"n(?:an?|one)")
_NUMBERS = msgspec.json.Decoder(list[float | None])


class Block:
    """Whole lines, without those whose cells are all empty. Anything unusual raises ValueError."""

    def __init__(self, text: str, separator: str) -> None:
        if "\0" in text:
            raise ValueError("not text")
        self._bytes = np.frombuffer(bytearray(text.removesuffix("\n") + "\n", "utf-8"), np.uint8)
        ends = np.flatnonzero((self._bytes == ord(separator)) | (self._bytes == _NEWLINE))
        if '"' in text:
            quotes = np.flatnonzero(self._bytes == _QUOTE)
            outside = quotes.searchsorted(ends) % 2 == 0
            opens_cell = np.isin(self._bytes[quotes[::2] - 1], [ord(separator), *b'\n "'])
            if not opens_cell.all() or (self._bytes[ends[~outside]] == _NEWLINE).any():
                raise ValueError("a quote opens inside a cell, or spans lines")
            ends = ends[outside]
        self._sizes = np.diff(ends, prepend=-1)  # of each cell, with its end
        last = np.flatnonzero(self._bytes[ends] == _NEWLINE)
        widths = np.diff(last, prepend=-1)
        filled = np.diff(ends[last], prepend=-1) > widths
        self._first, self.widths = (last - widths + 1)[filled], widths[filled]  # each row's first cell, and its count
        self._bytes[ends] = ord(_END)

    def is_wider(self, width: int) -> bool:
        """Whether a row holds something beyond this many cells."""
        return bool(self._cells(range(width, self.widths.max(initial=0)))[1].strip(b'\0 "'))

    def numbers(self, columns: Sequence[int], mark: str) -> Floats:
        """(rows, columns), with NaN for an empty cell. `mark` is the decimal mark."""
        ordered, places = np.unique(np.array(columns, int), return_inverse=True)
        filled, stored = self._cells(ordered.tolist())
        values = np.full(filled.shape, np.nan)
        if stored:
            listed = stored[:-1].translate(_TO_JSON[mark], b'"')
            values[filled] = parse_numbers(listed, int(np.count_nonzero(filled)))
        return values[:, places]

    def texts(self, columns: Sequence[int]) -> NDArray[Any]:
        """(rows, columns) of stripped text. An export repeats a few names in every row, so equal cells are shared."""
        texts = np.full((len(self._first), len(columns)), "", object)
        for column, place in zip(texts.T, columns, strict=True):
            filled, stored = self._cells([place])
            cells = stored.decode().split("\0")[:-1]
            tidied = {cell: sys.intern(_unquoted(cell.strip())) for cell in set(cells)}
            column[filled[:, 0]] = np.fromiter(map(tidied.__getitem__, cells), object, len(cells))
        return texts

    def _cells(self, columns: Sequence[int]) -> tuple[NDArray[np.bool_], bytes]:
        """Which cells of these ascending columns hold something, and their bytes, row by row."""
        places = np.array(columns, int)
        cells = self._first[:, None] + places
        filled = (places < self.widths[:, None]) & (self._sizes.take(cells, mode="clip") > 1)
        if not filled.any():
            return filled, b""
        kept = np.zeros(len(self._sizes), bool)
        kept[cells[filled]] = True
        return filled, self._bytes[kept.repeat(self._sizes)].tobytes()


def parse_numbers(listed: bytes, count: int) -> Floats:
    """Numbers parted by commas. Raises ValueError unless there are `count` of them."""
    lettered = b"n" in listed or b"N" in listed
    try:
        numbers = _NUMBERS.decode(b"[" + (_MISSING.sub(b"null", listed.lower()) if lettered else listed) + b"]")
    except msgspec.DecodeError:  # JSON has no +1 or .5
        numbers = [float(cell.strip() or "nan") for cell in listed.split(b",")]
    if len(numbers) != count:
        raise ValueError(f"{len(numbers)} numbers where {count} were expected")
    return np.fromiter(numbers, float, count)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell.startswith('"') and cell.endswith('"') else cell
