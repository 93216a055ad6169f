"""The events inside signal files: markers that hold our JSON, and codes that the settings give a meaning."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from firmware_bridge.events import Arrival, EventError
from firmware_bridge.files.contents import Contents
from firmware_bridge.files.event_rows import require_task_event
from firmware_bridge.triggers import ECHO_S, Triggers


def marker_events(files: Iterable[tuple[Path, Contents, float]], triggers: Triggers) -> tuple[list[Arrival], list[str]]:
    """The events in time order, and a line for each that cannot be read. A file comes with its clock's shift."""
    markers = [
        (marker._replace(time=marker.time + shift_s, source=f"{path} {marker.source}"), path)
        for path, contents, shift_s in files
        for marker in ([*contents.all_markers(), *contents.labels] if triggers else contents.markers)
    ]
    # An export keeps a trigger code beside the event that it was turned into.
    spelt_out = {(marker.time, marker.source) for marker, _ in markers if marker.text.startswith('{"type":')}
    events: list[Arrival] = []
    problems = []
    last: dict[str, tuple[float, Path]] = {}
    for marker, path in sorted(markers, key=lambda pair: pair[0].time):
        before, where = last.get(marker.text, (marker.time, path))
        echoed = where != path and marker.time - before < ECHO_S
        if echoed or ((marker.time, marker.source) in spelt_out and not marker.text.startswith("{")):
            continue
        last[marker.text] = marker.time, path
        try:
            events += [each for each in triggers.events(marker) if require_task_event(each.event)]
        except EventError as error:
            problems.append(marker_problem(path, marker.time, error))
    return events, problems


def marker_problem(path: Path, time: float, error: EventError) -> str:
    return f"{path}, marker at {time:.3f} s: {error}"
