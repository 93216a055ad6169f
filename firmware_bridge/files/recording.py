"""Several files as one recording on one clock."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import msgspec

from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, Item
from firmware_bridge.events import Arrival
from firmware_bridge.files import formats
from firmware_bridge.files.alignment import shift_between
from firmware_bridge.files.contents import Contents, Options, Stream
from firmware_bridge.files.markers import marker_events
from firmware_bridge.files.timeline import TICK_S, add_events, interleave, merge_events
from firmware_bridge.settings import EegSettings, GazeSettings, TriggerSettings
from firmware_bridge.triggers import Triggers

log = logging.getLogger(__name__)

PathLike = Path | str
SIGNALS = ("eeg", "gaze")
LONGEST_S = 1e12  # beyond this a float64 cannot tell one sample's time from the next
SAME_RUN_S = 5.0  # how far the wall clock may drift against the engine's from one part of a run to the next


@dataclass(frozen=True, kw_only=True)
class Recording:
    paths: tuple[Path, ...]
    signals: tuple[str, ...]  # of "eeg" and "gaze"
    start_s: float  # the clock's value at the start: 0, but for our own recordings, which keep the live clock
    duration_s: float  # to the end of the signal or, without one, to the last event
    events: tuple[Arrival, ...]  # all that `items` holds, in order
    problems: tuple[str, ...]  # a line for each event that could not be read; the others still play
    snapshot: str | None  # the text that our own recordings begin with
    play: Callable[[Iterable[Arrival]], Iterator[Item]]

    def items(self, extra: Iterable[Arrival] = ()) -> Iterator[Item]:
        """Chunks, events and ticks for `Engine.play`, read as they are needed. `extra` are further events."""
        return self.play(extra)


@dataclass
class _Part:
    path: Path
    contents: Contents
    shift_s: float = 0.0  # from the file's clock to the recording's

    def events(self) -> list[Arrival]:
        shift = self.shift_s
        return [each._replace(time=each.time + shift, arrived=each.arrived + shift) for each in self.contents.events]


def open_recording(
    paths: PathLike | Iterable[PathLike],
    *,
    eeg: EegSettings | None = None,
    gaze: GazeSettings | None = None,
    triggers: TriggerSettings | None = None,
    offsets: Mapping[str, float] | None = None,
    person: str | None = None,
    signals: Collection[str] = SIGNALS,
) -> Recording:
    """Open files, or a folder of them, that were recorded together. Raises UserError for what cannot be played.

    `offsets` says, by a file's name, how many seconds into the recording it starts. `person` picks one recording out of
    an export that holds several. Of other tools' files only the `signals` are played, and need their settings.
    """
    options = Options(eeg or EegSettings(), gaze or GazeSettings())
    found = formats.find([paths] if isinstance(paths, PathLike) else paths)
    parts = [_Part(path, _pick(path, formats.read(path, options), person)) for path in found]
    stated = _stated_offsets(parts, offsets or {})
    for part in parts:
        part.shift_s = stated.get(part.path, 0.0) - part.contents.start_s
        for note in part.contents.notes:
            log.warning("%s: %s", part.path, note)
    if any(part.contents.journal for part in parts):
        return _resume(parts)
    _align([part for part in parts if part.contents.streams], stated)
    return _assemble(parts, [kind for kind in SIGNALS if kind in signals], Triggers(triggers or {}))


def _pick(path: Path, contents: Contents, person: str | None) -> Contents:
    people = contents.people
    if not people:
        return contents
    wanted = (person or "").casefold()
    picked = [name for name in people if not wanted or wanted in (name.casefold(), *name.casefold().split(" / "))]
    if len(picked) != 1:
        raise UserError(
            f"{path} holds the recordings {', '.join(people)}; choose one with --person, or export it alone"
        )
    return people[picked[0]]


def _stated_offsets(parts: Sequence[_Part], offsets: Mapping[str, float]) -> dict[Path, float]:
    stated = {}
    for name, offset in offsets.items():
        named = [part.path for part in parts if part.path.name == name or part.path.resolve() == Path(name).resolve()]
        if len(named) != 1 or not abs(offset) < LONGEST_S:
            names = ", ".join(part.path.name for part in parts)
            raise UserError(f"the offset {name}={offset} must give a number of seconds for one of {names}")
        stated[named[0]] = offset
    return stated


def _align(parts: Sequence[_Part], stated: Mapping[Path, float]) -> None:
    """Of the signal files with no stated offset, the EEG sets the clock, and the others follow it by their markers."""
    free = [part for part in parts if part.path not in stated]
    if len(free) < 2:
        return
    reference, *others = sorted(free, key=lambda part: min(stream.kind for stream in part.contents.streams))
    markers = reference.contents.all_markers()
    for part in others:
        shift = shift_between(markers, part.contents.all_markers())
        if shift is None:
            raise UserError(
                f"{part.path} and {reference.path} share no marker that aligns them; say how many seconds after "
                f"{reference.path.name} it starts, with --offset {part.path.name}=SECONDS"
            )
        part.shift_s = reference.shift_s + shift


def _assemble(parts: Sequence[_Part], kinds: Sequence[str], triggers: Triggers) -> Recording:
    signals = {kind: _sequence(parts, kind) for kind in kinds}
    signals = {kind: sequence for kind, sequence in signals.items() if sequence}
    marked, problems = marker_events([(part.path, part.contents, part.shift_s) for part in parts], triggers)
    events = tuple(merge_events(*(part.events() for part in parts), marked))
    ends = [part.shift_s + stream.end_s for sequence in signals.values() for part, stream in sequence]
    if not (events or problems or any(part.contents.streams for part in parts)):
        raise UserError(f"{parts[0].path} holds no EEG, gaze or events to play; `opstate inspect` shows what it holds")
    if ends:
        _warn_of_misplaced(events, max(ends))
    return Recording(
        paths=tuple(part.path for part in parts),
        signals=tuple(signals),
        start_s=0.0,
        duration_s=max(ends or [arrival.arrived for arrival in events] or [0.0]),
        events=events,
        problems=(*(problem for part in parts for problem in part.contents.problems), *problems),
        snapshot=None,
        play=lambda extra: interleave(map(_chunks, signals.values()), events, extra),
    )


def _sequence(parts: Sequence[_Part], kind: str) -> list[tuple[_Part, Stream]]:
    """The streams of one kind, one after another."""
    sequence = [(part, stream) for part in parts for stream in part.contents.streams if stream.kind == kind]
    sequence.sort(key=lambda pair: pair[0].shift_s + pair[1].start_s)
    for (part, stream), (later_part, later) in pairwise(sequence):
        if later_part.shift_s + later.start_s < part.shift_s + stream.end_s - TICK_S:
            cure = f"choose one as [{kind}] name" if part is later_part else "give one, or an offset that parts them"
            raise UserError(f"{later_part.path}: {stream.name} and {later.name} are both {kind} and overlap; {cure}")
    for part, stream in sequence:
        if not abs(part.shift_s + stream.end_s) < LONGEST_S:
            raise UserError(f"{part.path} has a sample dated {stream.end_s:g} s; mend or remove that time")
        next(stream.chunks(), None)  # asks for what the settings lack now, and not in the middle of a replay
    return sequence


def _chunks(sequence: Sequence[tuple[_Part, Stream]]) -> Iterator[Chunk]:
    """All bear the first stream's name, so that a baseline in one file serves the next from the same headset."""
    for part, stream in sequence:
        for chunk in stream.chunks():
            layout = msgspec.structs.replace(chunk.layout, name=sequence[0][1].name)
            yield chunk._replace(layout=layout, times=chunk.times + part.shift_s)  # type: ignore[arg-type]


def _warn_of_misplaced(events: Sequence[Arrival], end_s: float) -> None:
    if events and min(arrival.time for arrival in events) > end_s + 60:
        log.warning("every event is dated after the signal's end at %.0f s; `time` is seconds from its start", end_s)
    late = next((arrival for arrival in events if arrival.arrived > arrival.time + 1), None)
    if late:
        log.warning(
            "the %s event at %g s is listed after one at %g s, and is applied that late; sort the events by time",
            *(late.event.type, late.time, late.arrived),
        )


def _resume(parts: Sequence[_Part]) -> Recording:
    """Our own recordings: one file or the successive files of one run, with any events files beside them."""
    ours = [(part, part.contents.journal) for part in parts if part.contents.journal]
    ours.sort(key=lambda pair: pair[1].unix_time)
    first, start_s = ours[0][1], ours[0][0].contents.start_s
    for (part, journal), (later_part, later) in pairwise(ours):
        drift = (later.unix_time - journal.unix_time) - (later_part.contents.start_s - part.contents.start_s)
        if abs(drift) > SAME_RUN_S or abs(later_part.contents.start_s - journal.end_s) > SAME_RUN_S:
            raise UserError(f"{later_part.path} does not continue {part.path}; replay them one at a time")
    others = [part for part in parts if not part.contents.journal]
    for part in others:
        if part.contents.streams:
            raise UserError(f"{ours[0][0].path} replays as it ran, so {part.path} cannot be added; give them apart")
        part.shift_s += start_s
    added = tuple(merge_events(*(part.events() for part in others)))
    recorded = [arrival for part, _ in ours for arrival in part.contents.events]
    return Recording(
        paths=tuple(part.path for part in parts),
        signals=tuple(sorted({stream.kind for part, _ in ours for stream in part.contents.streams})),
        start_s=start_s,
        duration_s=ours[-1][1].end_s - start_s,
        events=tuple(sorted([*recorded, *added], key=lambda arrival: arrival.arrived)),
        problems=tuple(problem for part in parts for problem in part.contents.problems),
        snapshot=first.snapshot,
        play=lambda extra: add_events(chain.from_iterable(journal.items() for _, journal in ours), added, extra),
    )
