"""Events as JSON: one a line, or one array of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from firmware_bridge import UserError
from firmware_bridge.events import Arrival, Event, EventError, decode_event
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import open_text


def recognises(file: File) -> bool:
    named = {".jsonl", ".ndjson"}.intersection(map(str.lower, file.path.suffixes))
    return bool(named or re.match(r"(\[\s*)?\{", file.text))


def read(file: File, options: Options) -> Contents:
    if "\0" in file.text:
        raise UserError(f"{file.path} is not UTF-8 text; save it as UTF-8")
    contents = Contents(format="events (JSON)")
    time = 0.0
    for place, text in _entries(file):
        try:
            event = _decode(text)
        except EventError as error:
            contents.problems.append(f"{file.path}, {place}: {error}")
        else:
            time = time if event.time is None else event.time
            contents.events.append(Arrival.at(time, event))
    if contents.problems and not contents.events:
        raise UserError(f"no event could be read; {contents.problems[0]}")
    return contents


def _decode(text: bytes | str) -> Event:
    """A data frame that is saved as JSON gives every event the other types' fields too, as nulls."""
    try:
        return decode_event(text)
    except EventError as error:
        try:
            fields = msgspec.json.decode(text, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            raise error from None
    signs_out = fields.get("type") == "operator"
    kept = {name: value for name, value in fields.items() if value is not None or (signs_out and name == "operator")}
    whole = {name: int(value) for name, value in kept.items() if isinstance(value, float) and value.is_integer()}
    return decode_event(msgspec.json.encode(kept | whole))


def _entries(file: File) -> Iterator[tuple[str, bytes | str]]:
    with open_text(file.path) as lines:
        text = lines.read()
    with suppress(msgspec.DecodeError, RecursionError):
        spread = text.startswith("{\n")  # one event over several lines
        array = msgspec.json.decode(f"[{text}]" if spread else text, type=list[msgspec.Raw])
        yield from ((f"event {count}", bytes(entry)) for count, entry in enumerate(array, 1))
        return
    for count, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            yield f"line {count}", line
