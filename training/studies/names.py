"""Comparing and sorting the names of people and recordings."""

from __future__ import annotations

import logging
import re
import unicodedata

log = logging.getLogger(__name__)


def name_key(name: str) -> str:
    """A name without what spreadsheets change in it: letter case, leading zeros and the coding of accents."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", unicodedata.normalize("NFKC", name).strip().casefold())


class Spellings(dict[str, str]):
    """A map from each name to its first spelling, so that p1 and P01 are never on both sides of a split."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __missing__(self, name: str) -> str:
        first = self[name] = self._first.setdefault(name_key(name), name)
        if first != name:
            log.warning("%s is taken to be the same person as %s", name, first)
        return first


def natural_key(name: str) -> list[str]:
    """A sorting key that puts block2 before block10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
