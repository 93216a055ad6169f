"""From a path to bytes, text or a workbook's rows."""

from __future__ import annotations

import gzip
import importlib
import io
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any, cast

from firmware_bridge import UserError, install_hint

WORKBOOKS = (".xlsx", ".xlsm")
BLOCK_CHARS = 1 << 18


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() in (".gz", ".xdfz") else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is cut off or damaged ({error}); unpack what gzip can save of it") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        yield text


def line_blocks(file: IO[str]) -> Iterator[str]:
    """The rest of a text, in runs of whole lines."""
    while text := file.read(BLOCK_CHARS) + file.readline():
        yield text


def import_extra(module: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(f"{path} needs the `files` extra; {install_hint('files')}") from None


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Around another library's reader, which meets a damaged file with an exception of any kind."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except UserError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UserError(f"{path} cannot be read as {form}, and may be cut off or damaged: {cause}") from None


def read_sheets(path: Path, only: str | None) -> dict[str, Callable[[], Iterator[tuple[int, list[str]]]]]:
    """For each sheet of a workbook, a way to go through its numbered rows as text."""
    openpyxl = import_extra("openpyxl", path)
    stored = io.BytesIO(path.read_bytes())
    with reading(path, "a workbook"):
        book = openpyxl.load_workbook(stored, read_only=True, data_only=True)
    if only is not None and only not in book.sheetnames:
        raise UserError(f"{path} has no sheet {only}; its sheets are {', '.join(book.sheetnames)}")
    return {sheet.title: partial(_sheet_rows, sheet) for sheet in book.worksheets if only in (None, sheet.title)}


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers state a size of one cell
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        yield line, ["" if value is None else str(value).removesuffix(".0" * isinstance(value, float)) for value in row]
