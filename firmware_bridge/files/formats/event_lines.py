"""Events as JSON: one a line, or one array of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from firmware_bridge import UserError
from firmware_bridge.events import Arrival, EventError, decode_event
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
            event = decode_event(text)
        except EventError as error:
            contents.problems.append(f"{file.path}, {place}: {error}")
        else:
            time = time if event.time is None else event.time
            contents.events.append(Arrival.at(time, event))
    if contents.problems and not contents.events:
        raise UserError(f"no event could be read; {contents.problems[0]}")
    return contents


def _entries(file: File) -> Iterator[tuple[str, bytes | str]]:
    with open_text(file.path) as lines:
        text = lines.read()
    with suppress(msgspec.DecodeError, RecursionError):
        array = msgspec.json.decode(text, type=list[msgspec.Raw])
        yield from ((f"event {count}", bytes(entry)) for count, entry in enumerate(array, 1))
        return
    for count, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            yield f"line {count}", line
