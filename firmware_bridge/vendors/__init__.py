"""The vendors' descriptions of their columns, from vendors.toml, and a user's own from the settings."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from firmware_bridge import UserError
from firmware_bridge.columns import Column, listed


class Vendor(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of vendors.toml, whose head explains the fields."""

    kind: str
    name: str | None = None
    label: str | None = None
    type: str | None = None
    unlabelled: tuple[tuple[str, ...], ...] = ()
    columns: dict[str, Column] = {}

    def fits(self, name: str, columns: Sequence[Column]) -> bool:
        return bool(_match(self.name, name)) or any(_match(self.label, column.label) for column in columns)

    def labels_for(self, count: int) -> tuple[str, ...] | None:
        return next((labels for labels in self.unlabelled if len(labels) == count), None)

    def labelled(self, columns: Sequence[Column]) -> list[Column]:
        """The columns, under this vendor's labels if they have none."""
        labels = None if any(column.label for column in columns) else self.labels_for(len(columns))
        return (
            [each.replace(label=label) for each, label in zip(columns, labels, strict=True)] if labels else [*columns]
        )

    def described(self, columns: Sequence[Column]) -> list[Column]:
        """The columns, each amended by the first rule that fits it."""
        result, waiting = self.labelled(columns), set(range(len(columns)))
        filled: set[tuple[str, str]] = set()  # the types and eyes that earlier rules have supplied
        for pattern, rule in self.columns.items():
            matches = {index: match for index in waiting if (match := _match(pattern, result[index].label))}
            for index, match in matches.items():
                column = result[index].amended(rule.replace(label=match.expand(rule.label), eye=match.expand(rule.eye)))
                spare = self.kind == "gaze" and (column.type, column.eye) in filled
                result[index] = column.replace(type="Misc") if spare else column
            filled |= {(result[index].type, result[index].eye) for index in matches}
            waiting -= matches.keys()
        return result


@functools.cache
def vendors() -> dict[str, Vendor]:
    return msgspec.toml.decode(Path(__file__).with_name("vendors.toml").read_bytes(), type=dict[str, Vendor])


def describe(kind: str, name: str, columns: Sequence[Column], vendor: str | None = None) -> list[Column]:
    """A source's columns as its vendor means them. Unless it is named, the vendor is known by `name` or the labels."""
    if vendor:
        return vendors()[vendor].described(columns)
    found = next((each for each in vendors().values() if each.kind == kind and each.fits(name, columns)), None)
    return found.described(columns) if found else [*columns]


def amend(kind: str, name: str, own: Sequence[Column], columns: list[Column], amendments: Mapping[str, Column]) -> None:
    """Apply the `columns` key of the settings. It names a column by its number, or its label in `own` or `columns`."""
    places = {str(index + 1): index for index in range(len(columns))}
    places |= {
        each.label.strip().casefold(): index for labelled in (columns, own) for index, each in enumerate(labelled)
    }
    for key, amendment in amendments.items():
        index = places.get(key.strip().casefold())
        if index is None:
            raise UserError(f"[{kind}.columns] names {key}, which {name} lacks; it has {listed(own)}")
        relabelled = amendment.label and columns[index].type == "Misc"  # a spare input that the user has put to use
        columns[index] = (columns[index].replace(type="") if relabelled else columns[index]).amended(amendment)


def _match(pattern: str | None, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern.replace("_", " "), text.strip().replace("_", " "), re.I) if pattern else None
