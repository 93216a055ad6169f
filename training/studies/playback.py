"""One person's recordings through the engine, each with its own baseline or a borrowed one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import msgspec

from edge.engine import Engine
from edge.messages import Ack, Estimate
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk
from firmware_bridge.events import Arrival, Baseline
from firmware_bridge.files.timeline import interleave
from training.studies.sources import prepare
from training.studies.study import StudyRecording


class PersonPlayer:
    """Plays a person's recordings in `order`, and keeps each one's baselines for those that follow."""

    def __init__(self, recordings: Sequence[StudyRecording]) -> None:
        self._recordings = recordings
        self._rests = [index for index, recording in enumerate(recordings) if recording.timed(Baseline)]
        self._baselines: dict[tuple[int | None, str], Any] = {}

    def order(self) -> list[int]:
        return list(dict.fromkeys([*self._rests, *range(len(self._recordings))]))

    def lender(self, index: int, signal: str) -> int | None:
        """The recording whose baseline another starts with.

        Of those whose names begin most like its own (day2_rest for day2_hard), the latest before it or else the first.
        The daemon's own recordings borrow none, since they hold the baseline that was in force.
        """
        recording = self._recordings[index]
        if recording.own or signal not in recording.signals:
            return None

        def nearness(other: int) -> tuple[int, bool, int]:
            words = [re.split(r"[\W_]+", self._recordings[each].name) for each in (index, other)]
            return len(list(takewhile(bool, map(eq, *words)))), other < index, -abs(other - index)

        rests = self._rests[: self._rests.index(index)] if index in self._rests else self._rests
        return max((each for each in rests if signal in self._recordings[each].signals), key=nearness, default=None)

    def play(self, index: int, engine: Engine) -> Iterator[Estimate | Ack]:
        recording = self._recordings[index]
        read = [kind for kind in engine.signals if kind in recording.signals]
        chunks: Iterable[Chunk] = recording.chunks() if read else ()
        if not recording.own:
            chunks = map(_one_device, chunks)
        elif recording.files and read:
            prepare(engine, recording.files.open())
        for kind in read:
            if baseline := self._baselines.get((self.lender(index, kind), kind)):
                engine.signals[kind].resume(baseline)
        try:
            yield from engine.play(interleave([chunks], map(_unsigned, recording.events)))
        except UserError as error:
            raise UserError(f"{recording.place}: {error}") from None
        if index in self._rests and len(self._recordings) > 1:
            self._baselines |= {(index, kind): engine.signals[kind].baseline() for kind in read}


def _one_device(chunk: Chunk) -> Chunk:
    """A layout is named after its file, and a baseline serves only the stream that it was taken from."""
    layout = msgspec.structs.replace(chunk.layout, name="study", source_id="")
    return chunk._replace(layout=layout)  # type: ignore[arg-type]


def _unsigned(arrival: Arrival) -> Arrival:
    """A recording is one person's, so nobody signs in."""
    return arrival._replace(event=msgspec.structs.replace(arrival.event, operator=None))
