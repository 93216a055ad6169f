"""From one recording's files to a take, through the readers that `opstate replay` uses."""

from __future__ import annotations

import fnmatch
import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from edge.engine import ANONYMOUS, Engine
from edge.state import State, load_state
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, EegChunk, GazeChunk
from firmware_bridge.events import Arrival, Baseline, Operator, Report
from firmware_bridge.files import Recording, open_recording
from firmware_bridge.files.timeline import merge_events
from training.studies.layout import Found, Spellings, plain
from training.studies.settings import StudySettings
from training.studies.study import StudyRecording
from training.studies.tables import Row

log = logging.getLogger(__name__)

SHORTEST_BASELINE_S = 20.0
# The readers' messages name the options and settings of `replay`.
_IN_STUDY_FILE = {"--offset": "[offsets]", "[gaze]": "[gaze]", "[eeg]": "[eeg]"}


def file_chunks(paths: Iterable[Path], **options: Any) -> Callable[[], Iterator[Chunk]]:
    """A take's `chunks`. The files are opened at each call, so a study holds no signal in memory."""
    return partial(_chunks, tuple(paths), options)


def read_take(settings: StudySettings, signals: Collection[str], found: Found, rows: Sequence[Row]) -> StudyRecording:
    """The take in these files, with the tables' rows for it and the baseline that study.toml gives it."""
    offsets = {
        str(path): offset for path in found.paths for name, offset in settings.offsets.items() if path.match(name)
    }
    options: dict[str, Any] = {"eeg": settings.eeg, "gaze": settings.gaze, "triggers": settings.triggers}
    options |= {"offsets": offsets, "person": found.operator, "signals": signals}
    recording = open_whole(found.paths, **options)
    snapshot = load_state(recording.snapshot) if recording.snapshot else None
    people = events_by_person(found.place, recording.events, snapshot)
    if len(named := sorted(set(people) - {ANONYMOUS})) > 1:
        raise UserError(
            f"{found.place} holds the events of {' and '.join(named)}; give each person their own recording"
        )
    own = sorted((each for events in people.values() for each in events), key=lambda arrival: arrival.arrived)
    if not snapshot and (rating := _timeless_rating(own)):
        own.remove(rating)
        rows = [*rows, Row(str(found.place), found.operator, found.recording, [rating.event])]
    has_baseline = any(isinstance(arrival.event, Baseline) for arrival in own)
    baseline = [] if has_baseline else _baseline(settings, found, recording)
    return StudyRecording(
        operator=found.operator,
        name=str(found.place),
        events=list(merge_events(baseline, own, _place_rows(rows, recording))),
        signals=recording.signals,
        chunks=file_chunks(found.paths, **options),
        snapshot=snapshot,
        notes=tuple(_describe(recording)),
    )


def open_whole(paths: Sequence[Path], **options: Any) -> Recording:
    """Replay passes over an event that it cannot read. Training on the rest would be quietly wrong."""
    try:
        recording = open_recording(paths, **options)
    except UserError as error:
        section = next((section for word, section in _IN_STUDY_FILE.items() if word in str(error)), None)
        raise UserError(f"{error} (in a study: {section} in study.toml)" if section else str(error)) from None
    if problems := recording.problems:
        more = f", and {len(problems) - 1} more cannot be read" if len(problems) > 1 else ""
        raise UserError(f"{problems[0]}{more}; correct it, or describe it as a [[table]] in study.toml")
    return recording


def events_by_person(
    place: object, events: Sequence[Arrival], snapshot: State | None = None
) -> dict[str, list[Arrival]]:
    """The events that the engine applies, by who was signed in. Without sign-ins, `operator` fields stand for them."""
    engine = Engine({}, list, sign_in_s=math.inf)
    if snapshot:
        engine.restore(snapshot)
    implied = not snapshot and not any(isinstance(arrival.event, Operator) for arrival in events)
    people: dict[str, list[Arrival]] = {}
    spellings, refusals = Spellings(), []
    for arrival in events:
        if implied and arrival.event.operator not in (None, engine.operator):
            engine.apply(arrival._replace(event=Operator(operator=arrival.event.operator)))
        ack, _ = engine.apply(arrival)
        if ack.result == "refused":
            refusals.append(f"{ack.type} at {arrival.time:.1f} s: {ack.reason}")
        elif ack.result == "applied" and engine.operator and not isinstance(arrival.event, Operator):
            people.setdefault(spellings[engine.operator], []).append(arrival)
    if refusals:
        log.warning("%s: events left out, as the daemon refuses them: %d, first %s", place, len(refusals), refusals[0])
    return people


def _chunks(paths: Sequence[Path], options: dict[str, Any]) -> Iterator[Chunk]:
    readers = logging.getLogger("firmware_bridge.files")
    level = readers.level
    readers.setLevel(logging.ERROR)  # their warnings were given when the study was opened
    try:
        recording = open_recording(paths, **options)
    finally:
        readers.setLevel(level)
    return (item for item in recording.items() if isinstance(item, EegChunk | GazeChunk))


def _timeless_rating(events: Sequence[Arrival]) -> Arrival | None:
    """A recording's only rating of workload, where its file gave it no time and it took that of the line before."""
    rated = [
        (i, each.event)
        for i, each in enumerate(events)
        if isinstance(each.event, Report) and each.event.workload is not None
    ]
    if len(rated) != 1:
        return None
    index, report = rated[0]
    borrowed = events[index - 1].time if index and report.duration_s is None else 0.0
    return events[index] if report.time is None and events[index].time == borrowed else None


def _baseline(settings: StudySettings, found: Found, recording: Recording) -> list[Arrival]:
    rest = settings.baseline
    if not rest or not recording.signals or not holds_baseline(rest.recording, found):
        return []
    duration_s = min(rest.duration_s, recording.duration_s - rest.start_s)
    if duration_s < SHORTEST_BASELINE_S - 0.01:
        raise UserError(
            f"{found.place} lasts {recording.duration_s:.0f} s, too short for a baseline of {SHORTEST_BASELINE_S:g} s "
            f"from {rest.start_s:g} s; change [baseline] in study.toml"
        )
    return [Arrival.at(recording.start_s + rest.start_s, Baseline(duration_s=duration_s))]


def holds_baseline(pattern: str, found: Found) -> bool:
    names = (found.recording, *(path.name for path in found.paths))
    return plain(pattern) == plain(found.recording) or any(
        fnmatch.fnmatch(name.casefold(), pattern.casefold()) for name in names
    )


def _place_rows(rows: Sequence[Row], recording: Recording) -> list[Arrival]:
    """A row's time counts from the start of the recording, and a rating with none covers all of it."""
    arrivals: list[Arrival] = []
    covering = None
    stated = [] if recording.signals else [event.time or 0.0 for row in rows for event in row.events]
    end_s = max([recording.duration_s, *stated])
    for row in rows:
        for event in row.events:
            if event.time is None and isinstance(event, Report) and event.workload is not None and recording.signals:
                if covering:
                    raise UserError(
                        f"{covering} and {row.place} both rate the whole of {recording.paths[0]}; "
                        "remove one, or give each its `time`"
                    )
                covering = row.place
                event = msgspec.structs.replace(event, duration_s=event.duration_s or recording.duration_s)
            time = end_s if event.time is None else event.time
            if recording.signals and time > 2 * recording.duration_s + 600:
                raise UserError(
                    f"{row.place}: `time` is {time:g} and {recording.paths[0]} lasts {recording.duration_s:.0f} s; "
                    "give seconds from its start, or a `factor` in study.toml"
                )
            arrivals.append(Arrival.at(recording.start_s + time, event))
    return sorted(arrivals, key=lambda arrival: arrival.time)


def _describe(recording: Recording) -> Iterator[str]:
    """Where each signal starts on the recording's clock shows how its file was aligned."""
    names = ", ".join(path.name for path in recording.paths)
    yield f"files: {names}; from {recording.start_s:.1f} to {recording.start_s + recording.duration_s:.1f} s"
    unseen = set(recording.signals)
    for item in recording.items() if unseen else ():
        kind = "eeg" if isinstance(item, EegChunk) else "gaze"
        if isinstance(item, EegChunk | GazeChunk) and kind in unseen and len(item.times):
            what = (
                f"{len(item.layout.channels)} channels"
                if isinstance(item, EegChunk)
                else " and ".join(item.layout.eyes)
            )
            yield f"{kind}: {item.layout.name}, {what}, {item.layout.rate_hz:g} Hz, from {item.times[0]:.3f} s"
            unseen.remove(kind)
            if not unseen:
                return
