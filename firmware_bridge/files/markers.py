"""The events inside signal files: markers that hold our JSON, and codes that the settings give a meaning."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from firmware_bridge.events import Arrival, EventError, decode_marker
from firmware_bridge.files.contents import Contents
from firmware_bridge.triggers import Triggers

ECHO_S = 0.1  # a marker like one in another file, and this close to it, was sent to both recorders
_CODE = re.compile(r"(?:(?:s|ttl|trig|trigger|sync)[ _:]*)?0*(\d+)(?:[.,]0*)?", re.I)


def code_in(text: str) -> str | None:
    """The trigger code that a marker spells: BrainVision writes 7 as "S  7", and a tracker may be sent "TTL 7"."""
    match = _CODE.fullmatch(text.strip())
    return match[1] if match else None


def marker_events(files: Iterable[tuple[Path, Contents, float]], triggers: Triggers) -> tuple[list[Arrival], list[str]]:
    """The events in time order, and a line for each that cannot be read. A file comes with its clock's shift."""
    markers = [
        (marker.time + shift_s, marker.text, path)
        for path, contents, shift_s in files
        for marker in (contents.all_markers() if triggers else contents.markers)
    ]
    events: list[Arrival] = []
    problems = []
    last: dict[str, tuple[float, Path]] = {}
    for time, text, path in sorted(markers, key=lambda marker: marker[0]):
        label = code_in(text) or text
        before, where = last.get(label, (time, path))
        if where != path and time - before < ECHO_S:
            continue
        last[label] = time, path
        try:
            event = decode_marker(text)
        except EventError as error:
            problems.append(marker_problem(path, time, error))
            continue
        if event:
            events.append(Arrival.at(time, event))
        elif triggers:
            events += triggers.arrivals(text, time) or triggers.arrivals(code_in(text) or text, time)
    return events, problems


def marker_problem(path: Path, time: float, error: EventError) -> str:
    return f"{path}, marker at {time:.3f} s: {error}"
