"""The one reader of tables: CSV and TSV, gzipped or not, and xlsx workbooks."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.files import cells
from firmware_bridge.files.blocks import Block
from firmware_bridge.files.opening import BLOCK_CHARS, WORKBOOKS, line_blocks, open_text, read_sheets

SEPARATORS = ",\t;|"
HEAD_ROWS = 60  # the header is looked for among these, and the decimal mark learnt from them
_WORD = re.compile(r"[\s#%\"]*[^\W\d]")
_DIGITS = re.compile(r"\s*[-+]?\d")
_HALF_A_NUMBER = re.compile(r"-|-?[\d.,]+[eE][-+]?")

Row = tuple[int, list[str]]  # the number of its line, and its cells
Columns = tuple[Floats, NDArray[Any]]  # (rows, numbers) with NaN for an empty cell, and (rows, texts)


class _Head(NamedTuple):
    """One way to read the first rows: with one separator, or from one sheet."""

    score: tuple[int, int, int]
    source: str
    rows: list[Row]
    header: int  # its index in `rows`


class Table:
    """A table whose separator, header row and decimal mark are found from its first rows.

    `expected` are headings that the caller hopes for, which tell the header from a title above it. Headings match
    whatever their case and punctuation. A table of numbers with no header gets the headings "1", "2", ...
    """

    def __init__(self, path: Path | str, expected: Collection[str] = (), sheet: str | None = None) -> None:
        self.path = Path(path)
        self._sheets = read_sheets(self.path, sheet) if self.path.suffix.lower() in WORKBOOKS else None
        wanted = {cells.key(name) for name in expected}
        heads = [_rate(source, rows, wanted) for source, rows in self._heads() if rows]
        if not heads:
            raise UserError(f"{self.path} is empty")
        head = max(heads, key=lambda each: each.score)
        line, first = head.rows[head.header]
        self._headed = headed = any(head.score[:2])
        self._source = head.source  # the separator, or the sheet
        self._skipped = line if headed else line - 1
        self.header = [cell.strip() if headed else str(place) for place, cell in enumerate(first, 1)]
        self.keys = [cells.key(heading) for heading in self.header]
        self.cut_off = False  # `columns` found the last line cut short
        self._sample = [row for _, row in head.rows[head.header + headed :]]
        self._marks = cells.decimal_marks(chain.from_iterable(self._sample), self._source)

    def place(self, *names: str) -> int | None:
        """The index of the column with the first of these headings that the table has."""
        for name in map(cells.key, names):
            if self.keys.count(name) > 1:
                raise UserError(f"{self.path} has two columns named {name}; remove or rename one")
            if name in self.keys:
                return self.keys.index(name)
        return None

    def number(self, cell: str) -> float:
        """A cell's number, or NaN for an empty one. Raises ValueError with the cause."""
        return cells.number(cell, self._marks)

    def holds_text(self, place: int) -> bool:
        """Whether a column has words and no number in its first rows."""
        filled = [row[place] for row in self._sample if "".join(row[place : place + 1]).lower() not in cells.MISSING]
        return bool(filled) and all(map(_WORD.match, filled))

    def rows(self) -> Iterator[Row]:
        """The rows under the header that hold something, stripped, with at least a cell for each heading."""
        if self._sheets is not None:
            yield from self._tidy(row for row in self._sheets[self._source]() if row[0] > self._skipped)
            return
        with open_text(self.path) as file:
            yield from self._tidy(self._split(islice(file, self._skipped, None), self._skipped))

    def misfit(self, row: list[str]) -> str | None:
        """What is wrong with a row that has more cells than there are headings."""
        if self._headed and any(row[len(self.header) :]):
            return "the row has more cells than the header; put quotes around a cell that holds the separator"
        return None

    def columns(self, numbers: Sequence[int], texts: Sequence[int] = ()) -> Columns:
        """Whole columns by their indices, fast. A last line that was cut short is left out."""
        stored, words = bytearray(), [np.empty((0, len(texts)), object)]
        for values, block_words in self.column_blocks(numbers, texts):
            stored += values.tobytes()  # it grows in place, where joining the blocks would hold them twice
            words.append(block_words)
        joined = np.concatenate(words)
        return np.frombuffer(stored).reshape(len(joined), len(numbers)), joined

    def column_blocks(self, numbers: Sequence[int], texts: Sequence[int] = ()) -> Iterator[Columns]:
        """The same, some thousand rows at a time."""
        # Other columns may hold such text as a version number, which says nothing of the decimal mark.
        sample = (row[place] for row in self._sample for place in numbers if place < len(row))
        self._marks = cells.decimal_marks(sample, self._source)
        blocks: Iterable[Columns]
        if self._sheets is not None:
            blocks = [self._convert(self.rows(), numbers, texts)]
        else:
            blocks = (self._parse(text, before, numbers, texts) for text, before in self._blocks())
        for values, words in blocks:
            values[np.isinf(values)] = np.nan
            yield values, words

    def _heads(self) -> Iterator[tuple[str, list[Row]]]:
        if self._sheets is not None:
            for name, rows in self._sheets.items():
                yield name, list(islice((row for row in rows() if any(row[1])), HEAD_ROWS))
            return
        with open_text(self.path) as file:
            lines = file.readlines(BLOCK_CHARS // 4)
        if "\0" in "".join(lines[:1]):
            raise UserError(f"{self.path} is in no known format; if it is a table, save it as CSV in UTF-8")
        for separator in SEPARATORS:
            with suppress(csv.Error):
                reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                filled = ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
                yield separator, list(islice(filled, HEAD_ROWS))

    def _split(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=self._source, skipinitialspace=True, strict=True)
        line = before + 1
        try:
            for row in reader:
                yield line, row
                line = before + reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.path}, line {line}: {error}; check the quotes in this row") from None

    def _tidy(self, rows: Iterable[Row]) -> Iterator[Row]:
        for line, row in rows:
            row = [cell.strip() for cell in row] + [""] * (len(self.header) - len(row))
            comment = row[0].startswith(("#", "%")) and not any(row[1:])
            if any(row) and row != self.header and not comment:
                yield line, row

    def _blocks(self) -> Iterator[tuple[str, int]]:
        """Runs of whole lines, each with the number of lines before it."""
        before = self._skipped
        with open_text(self.path) as file:
            for _ in range(before):
                file.readline()
            for text in line_blocks(file):
                unended = text[text.rfind("\n") + 1 :]
                if unended.strip() and self._is_cut(unended):
                    text, self.cut_off = text.removesuffix(unended), True
                yield text, before
                before += text.count("\n")

    def _is_cut(self, line: str) -> bool:
        row = next(csv.reader([line], delimiter=self._source, skipinitialspace=True))
        width = max(place for place, heading in enumerate(self.header, 1) if heading)
        unclosed = line.count('"') % 2 == 1 or line.count("(") + line.count("[") > line.count(")") + line.count("]")
        return len(row) < width or unclosed or bool(_HALF_A_NUMBER.fullmatch(row[-1]))

    def _parse(self, text: str, before: int, numbers: Sequence[int], texts: Sequence[int]) -> Columns:
        for mark in self._marks:
            with suppress(ValueError):
                block = Block(text, self._source)
                if not (self._headed and block.is_wider(len(self.header))):
                    return block.numbers(numbers, mark), block.texts(texts)
        return self._convert(self._tidy(self._split(io.StringIO(text), before)), numbers, texts)

    def _convert(self, rows: Iterable[Row], numbers: Sequence[int], texts: Sequence[int]) -> Columns:
        """The plain way, which takes any row and names the cell that it cannot read."""

        def convert(line: int, row: list[str]) -> tuple[list[float], list[str]]:
            if misfit := self.misfit(row):
                raise UserError(f"{self.path}, line {line}: {misfit}")
            values = []
            for place in numbers:
                try:
                    values.append(self.number(row[place]))
                except ValueError as error:
                    raise UserError(f"{self.path}, line {line}, column {self.header[place]}: {error}") from None
            return values, [sys.intern(row[place]) for place in texts]

        dtype = np.dtype([("numbers", float, (len(numbers),)), ("texts", object, (len(texts),))])
        converted = np.fromiter((convert(*row) for row in rows), dtype)
        return converted["numbers"], converted["texts"]


def _rate(source: str, rows: list[Row], wanted: set[str]) -> _Head:
    """The header is the first row with the most expected headings, and then with the most words.

    Failing that, the table has none and starts at its first row of numbers.
    """
    scores = []
    for _, row in rows:
        words = [cell for cell in row if _WORD.match(cell)]
        known = len(wanted.intersection(map(cells.key, words)))
        comment = row[0].startswith(("#", "%")) and not known
        numbers = sum(bool(_DIGITS.match(cell)) for cell in row)
        score = (known, len(words), False) if known or len(words) > 1 else (0, 0, numbers > 1)
        scores.append((0, 0, False) if comment else score)
    header = scores.index(max(scores))
    return _Head((*scores[header][:2], len(rows[header][1])), source, rows, header)
