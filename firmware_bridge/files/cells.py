"""Headings, numbers and truth values, as people and spreadsheets write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import islice

MISSING = frozenset({"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none"})

TRUTH = dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "falsch", "faux", "falso"], False
)
_ENOUGH_NUMBERS = 500
_NUMBER = re.compile(r"[-+]?\d*(?P<mark>[.,])\d+(e[-+]?\d+)?", re.I)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or a number of thousands
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[.,' \xa0\u202f\u2019])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?"
)


def key(heading: str) -> str:
    """`Reaction time (s)`, `REACTION_TIME_S` and `reaction-time-s` are one heading."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def decimal_marks(cells: Iterable[str], separator: str) -> str:
    """The marks that make a fraction of such a number as 1,234, going by a sample of a table's cells."""
    numbers = list(islice(filter(None, map(_NUMBER.fullmatch, cells)), _ENOUGH_NUMBERS))
    marks = {match["mark"] for match in numbers if not _EITHER_WAY.fullmatch(match[0])}
    if not marks and separator != ",":  # where commas part the cells, a quoted 1,234 is as likely to be thousands
        marks = {match["mark"] for match in numbers}
        if not marks:
            return ".,"
    return "," if marks == {","} else "."


def number(cell: str, marks: str = ".") -> float:
    """A cell's number, or NaN for an empty one. `marks` are from `decimal_marks`. May raise ValueError."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in MISSING:
        return math.nan
    if text.endswith("%") and len(text) > 1:
        return number(text[:-1], marks) / 100
    if _EITHER_WAY.fullmatch(text):
        if text[-4] not in marks:
            raise ValueError(
                f'"{text}" may be a fraction or thousands; use one decimal mark and no thousands separator'
            )
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["group"], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f'"{cell.strip()[:40]}" is not a number') from None


def truth(cell: str) -> bool:
    text = cell.strip().lower()
    if re.fullmatch(r"[01]([.,]0*)?", text):
        return text[0] == "1"
    if text not in TRUTH:
        raise ValueError(f'"{cell.strip()[:40]}" is neither true nor false; write true, false, yes, no, 1 or 0')
    return TRUTH[text]
