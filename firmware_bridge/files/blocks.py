"""The table reader's fast path: a block of lines is put into the form that NumPy's parser takes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FILLER = "+nAn"  # NaN to NumPy, and in a spelling that no text has


def parse_block(
    text: str, separator: str, mark: str, numbers: Sequence[int], texts: Sequence[int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """A record for each line, with the columns `numbers` and then `texts`. Raises ValueError at anything unusual."""
    swapped = mark == ","
    if swapped:
        text, separator = _swap_marks(text), _swap_marks(separator)
    text = f"\n{text}\n"
    # Twice for neighbouring separators, since one pass fills only every other cell of a run.
    for left, right in ((separator, separator), (separator, separator), (separator, "\n"), ("\n", separator)):
        text = text.replace(left + right, left + _FILLER + right)

    @cache  # an export repeats the same few names in every row
    def restore(cell: str) -> str:
        cell = cell.replace(_FILLER, "").strip()
        return _swap_marks(cell) if swapped else cell

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a block with no rows
        return np.loadtxt(
            text.split("\n"),
            dtype,
            comments=None,
            delimiter=separator,
            quotechar='"',
            usecols=[*numbers, *texts],
            converters=dict.fromkeys(texts, restore),
            ndmin=1,
        )


def _swap_marks(text: str) -> str:
    """Commas become points and points commas, so a stray point fails as a number and text can be restored."""
    return text.replace(",", "\0").replace(".", ",").replace("\0", ".")
