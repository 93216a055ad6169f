"""Rows of numbers that wait on disk between the parse of a file and its replay."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from firmware_bridge import UserError
from firmware_bridge.files.streams import slices
from firmware_bridge.files.timing import STRETCH, STRETCHES

IN_MEMORY_BYTES = 16 << 20


class Spool:
    """A growing array, (rows, width). Past 16 MB it moves to a temporary file that has no name."""

    def __init__(self, width: int, dtype: DTypeLike = float) -> None:
        self.rows, self._width, self._dtype = 0, width, np.dtype(dtype)
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: NDArray[Any]) -> None:
        try:
            self._file.write(np.ascontiguousarray(values, self._dtype).reshape(-1).data)
        except OSError as error:
            raise UserError(f"no room for a long recording's samples ({error}); set TMPDIR to a larger disk") from None
        self.rows += len(values)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.rows)
        size = self._width * self._dtype.itemsize
        self._file.seek(start * size)
        return np.frombuffer(self._file.read((stop - start) * size), self._dtype).reshape(-1, self._width)

    def blocks(self) -> Iterator[NDArray[Any]]:
        return (self[part] for part in slices(self.rows, self._width))

    def column(self, index: int) -> NDArray[Any]:
        return np.concatenate([np.empty(0, self._dtype), *(block[:, index].copy() for block in self.blocks())])

    def excerpt(self) -> NDArray[Any]:
        """Stretches from all through the rows, which are all of them if they are few."""
        step = max(STRETCH, self.rows // STRETCHES)
        return np.concatenate([self[start : start + STRETCH] for start in range(0, self.rows, step)])
