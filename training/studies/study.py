"""A study in memory: who was recorded, their events, and how to stream their signals."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import msgspec

from edge.estimates.cards import Data
from edge.state import State
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk
from firmware_bridge.events import Arrival, Event

E = TypeVar("E", bound=Event)
Stream = Callable[[], Iterable[Chunk]]
Alteration = Callable[["StudyRecording", Chunk], Chunk]

HIGH_FROM = 0.5  # the middle of a rating's scale


@dataclass(frozen=True)
class StudyRecording:
    """One recording of one person. Events and chunks share a clock, and both come in order of time."""

    operator: str
    name: str  # what messages call it: its file or folder
    events: Sequence[Arrival]  # without sign-ins, duplicates and refused events
    signals: tuple[str, ...] = ()  # of "eeg" and "gaze"
    chunks: Stream = tuple  # reads the signals afresh at each call
    snapshot: State | None = None  # of the engine, where the daemon made the recording
    notes: tuple[str, ...] = ()  # for `check`: its streams, and how its files were aligned

    @classmethod
    def of_events(cls, operator: str, events: Iterable[Event], name: str = "") -> StudyRecording:
        """A take without signals. Events that have no time are a second apart."""
        arrivals = [Arrival.at(float(i) if event.time is None else event.time, event) for i, event in enumerate(events)]
        return cls(operator, name or operator, arrivals)

    def timed(self, kind: type[E]) -> list[tuple[float, E]]:
        """The events of one type, each with its time."""
        return [(arrival.time, arrival.event) for arrival in self.events if isinstance(arrival.event, kind)]


@dataclass(frozen=True)
class Study:
    recordings: Sequence[StudyRecording]  # each person's in the order in which they were made
    data: Data  # what the card will say of it; its people are counted here
    name: str = "the study"
    high_from: Mapping[str, float] = field(default_factory=dict)  # report field -> the least high rating, 0 to 1
    mains_hz: float | None = None

    def __post_init__(self) -> None:
        if not self.recordings:
            raise UserError(f"no recording of {self.name} was found; check the folder against docs/training.md")
        object.__setattr__(self, "data", msgspec.structs.replace(self.data, people=len(self.people)))

    @property
    def people(self) -> dict[str, list[StudyRecording]]:
        people: dict[str, list[StudyRecording]] = {}
        for take in self.recordings:
            people.setdefault(take.operator, []).append(take)
        return people

    def events(self) -> dict[str, list[Event]]:
        """Each person's events, through all their recordings."""
        return {who: [each.event for take in takes for each in take.events] for who, takes in self.people.items()}

    def is_high(self, rating: str, value: float) -> bool:
        return value >= self.high_from.get(rating, HIGH_FROM)

    def only(self, operators: Collection[str]) -> Study:
        return replace(self, recordings=[take for take in self.recordings if take.operator in operators])

    def altered(self, alter: Alteration) -> Study:
        """The same study with every chunk passed through `alter`, as if other hardware had recorded it."""
        return replace(
            self, recordings=[replace(take, chunks=partial(_altered, take, alter)) for take in self.recordings]
        )


def _altered(take: StudyRecording, alter: Alteration) -> Iterator[Chunk]:
    return (alter(take, chunk) for chunk in take.chunks())
