"""The events inside signal files: markers that hold our JSON, and codes that the settings give a meaning."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from firmware_bridge.events import Arrival, EventError, decode_marker
from firmware_bridge.files.contents import Contents
from firmware_bridge.triggers import Triggers

ECHO_S = 0.1  # a marker like one in another file, and this close to it, was sent to both recorders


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
        before, where = last.get(text, (time, path))
        if where != path and time - before < ECHO_S:
            continue
        last[text] = time, path
        try:
            event = decode_marker(text)
        except EventError as error:
            problems.append(f"{path}, marker at {time:.3f} s: {error}")
        else:
            events += [Arrival.at(time, event)] if event else triggers.arrivals(text, time)
    return events, problems
