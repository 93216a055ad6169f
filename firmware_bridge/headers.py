"""The XML header of an LSL stream, live or in an XDF file: what the stream is, and which the settings choose."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from xml.etree import ElementTree

from firmware_bridge import UserError
from firmware_bridge.columns import Column
from firmware_bridge.vendors import vendors

MAX_CHANNELS = 4096
_TYPES = {
    "eeg": "eeg|exg",
    "gaze": "gaze|eyetrack(er|ing)|pupil",
    "markers": "(string)?(marker|event|trigger|stim|annot).*",
}
_NO_UNIT = ("unknown", "none", "n/a")
# Given no source id, pylsl makes up a hash, which differs in every run of the same program.
_MADE_UP_ID = re.compile(r"-?\d{16,19}")


class StreamHeader(NamedTuple):
    """A stream's description of itself."""

    name: str
    type: str
    source_id: str
    rate_hz: float  # declared; 0 for none
    columns: tuple[Column, ...]
    is_text: bool = False
    hostname: str = ""

    @property
    def kind(self) -> str | None:
        """What it carries, by its type or else its channels' types: "eeg", "gaze", "markers" or None."""
        if self.is_text:
            return "markers"
        word = "".join(filter(str.isalpha, self.type.lower()))
        if not word and any(column.type.lower() == "eeg" for column in self.columns):  # MNE-LSL, for mixed channels
            return "eeg"
        kinds = [kind for kind, pattern in _TYPES.items() if re.fullmatch(pattern, word)]
        for vendor in vendors().values():
            if vendor.type and vendor.type.lower() == word and vendor.fits(self.name, self.columns):
                kinds.append(vendor.kind)
        return kinds[0] if kinds else None

    @property
    def identity(self) -> str:
        """What tells this device from others, and outlasts a restart. Some programs give every device one source id."""
        return f"{self.name} ({self.source_id or 'no source id'}) on {self.hostname}"


def make_header(
    name: str, type: str, source_id: str, rate_hz: float, columns: Iterable[Column], is_text: bool, hostname: str
) -> StreamHeader:
    """A header, with labels for a stream that has none and has a vendor's own type and full set of channels."""
    columns = tuple(columns)
    for vendor in vendors().values():
        if vendor.type == type and vendor.unlabelled and len(columns) == len(vendor.unlabelled[0]):
            columns = tuple(vendor.labelled(columns))
    source_id = "" if _MADE_UP_ID.fullmatch(source_id) else source_id
    return StreamHeader(name, type, source_id, rate_hz, columns, is_text, hostname)


def parse_header(xml: str | bytes | ElementTree.Element) -> StreamHeader:
    """Read an <info> element, or raise UserError. Channels that it does not describe are blank."""
    try:
        info = xml if isinstance(xml, ElementTree.Element) else ElementTree.fromstring(xml)
        count = int(_text(info, "channel_count"))
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"a stream's header cannot be read ({error}); check the program that sent it") from None
    name, stored = _text(info, "name"), _text(info, "channel_format")
    if not 0 <= count <= MAX_CHANNELS:
        raise UserError(f"the stream {name} declares {count} channels, and the limit is {MAX_CHANNELS}")
    columns = [_column(channel, stored.startswith("int")) for channel in info.iterfind("desc/channels/channel")]
    return make_header(
        name,
        _text(info, "type"),
        _text(info, "source_id"),
        _number(_text(info, "nominal_srate")),
        (columns + [Column()] * count)[:count],
        stored == "string",
        _text(info, "hostname"),
    )


def select_streams(headers: Iterable[StreamHeader], kind: str, settings: Any) -> list[StreamHeader]:
    """The streams that a section's `name` and `source_id` choose. A stream so chosen may have any type."""
    names = (settings.name,) if isinstance(settings.name, str) else settings.name
    source_id = settings.source_id
    fitting = [each for each in headers if (not names or each.name in names) and source_id in (None, each.source_id)]
    if not names and not source_id:
        return [each for each in fitting if each.kind == kind]
    # One device often sends several kinds of stream under one name or source id.
    typed = [each for each in fitting if each.kind == kind]
    covered = {each.name for each in typed} if names or not typed else {each.name for each in fitting}
    return [each for each in fitting if each.kind == kind or each.name not in covered]


def _column(channel: ElementTree.Element, whole_numbers: bool) -> Column:
    kind, unit = _text(channel, "type", "metatype"), _text(channel, "unit")
    if _text(channel, "coordinate_system").lower().startswith(("world", "scene", "camera")):
        kind = kind.replace("Screen", "Scene")
    # Connectors that send floats disagree on whether the factor is still to be applied, and most have applied it.
    scale = (_number(_text(channel, "scaling_factor")) if whole_numbers else 0) or 1.0
    label = _text(channel, "label", "name")
    return Column(label, kind, "" if unit.lower() in _NO_UNIT else unit, _text(channel, "eye"), scale)


def _text(element: ElementTree.Element, *names: str) -> str:
    return next(filter(None, ((element.findtext(name) or "").strip() for name in names)), "")


def _number(text: str) -> float:
    """A positive number, or 0. Some senders write the decimal comma of their locale."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return 0.0
    return number if 0 < number < math.inf else 0.0
