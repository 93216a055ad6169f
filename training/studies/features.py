"""Features as the daemon computes them: each recording streams through the engine into a collecting estimator."""

from __future__ import annotations

import re
from array import array
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from edge.assembly import build_signals
from edge.engine import Engine
from edge.estimates.base import Estimator
from edge.messages import Estimate
from edge.signals.base import Frame, Signal
from edge.state import State
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, Floats
from firmware_bridge.events import Arrival, Baseline
from firmware_bridge.files.timeline import interleave
from training.parallel import each
from training.studies.study import Study, StudyRecording

C = TypeVar("C", bound=Estimator)
Builders = Mapping[str, Callable[[], Signal]]


class Frames(NamedTuple):
    """The valid frames of one kind in one take."""

    take: StudyRecording
    times: Floats  # (n,): the end of each window
    window_s: Floats  # (n,)
    values: Floats  # (n, features) float32
    withheld: Counter[str]  # why the other frames had no values


class _FrameCollector(Estimator):
    name = "frames"

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._times, self._window_s, self._values = array("d"), array("d"), array("f")  # a long shift stays small
        self._withheld: Counter[str] = Counter()

    def on_frame(self, frame: Frame) -> Sequence[Estimate]:
        if frame.kind != self._kind:
            return ()
        if frame.values is None:
            self._withheld[why_withheld(frame)] += 1
        else:
            self._times.append(frame.time)
            self._window_s.append(frame.window_s)
            self._values.extend(frame.values.tolist())
        return ()

    def frames(self, take: StudyRecording) -> Frames:
        values = np.asarray(self._values).reshape(len(self._times), -1 if self._times else 0)
        return Frames(take, np.asarray(self._times), np.asarray(self._window_s), values, self._withheld)


def why_withheld(frame: Frame) -> str:
    return f"{frame.reason}: {frame.detail}" if frame.detail else f"{frame.reason}"


def collect_frames(study: Study, kind: str, signal: str) -> list[Frames]:
    """The frames of one kind, for each of `study.recordings`."""
    collectors = collect(study, partial(_FrameCollector, kind), [signal], scans=kind == "gaze-trust")
    return [collector.frames(take) for take, collector in zip(study.recordings, collectors, strict=True)]


def collect(study: Study, collector: Callable[[], C], signals: Sequence[str], *, scans: bool = True) -> list[C]:
    """A new collector for each of `study.recordings`, after the engine has played the take to it."""
    people, builders = study.people, build_signals(signals, study.mains_hz, scans)
    played = each(partial(_play_person, collector, builders), people.values(), "Computing features")
    by_person = {who: iter(collectors) for who, collectors in zip(people, played, strict=True)}
    return [next(by_person[take.operator]) for take in study.recordings]


def baseline_source(takes: Sequence[StudyRecording], index: int, signal: str) -> int | None:
    """Which of a person's takes lends its baseline to `takes[index]`.

    Of those whose names begin most like its own (day2_rest for day2_hard), the latest before it or else the first. The
    daemon's own recordings borrow none, since they hold the baseline that was in force.
    """
    take = takes[index]
    lenders = [i for i, other in enumerate(takes) if signal in other.signals and other.timed(Baseline)]
    if index in lenders:
        lenders = [i for i in lenders if i < index]
    if not lenders or take.snapshot or signal not in take.signals:
        return None
    return max(lenders, key=lambda i: (_shared_words(takes[i], take), i < index, -abs(i - index)))


def _play_person(collector: Callable[[], C], signals: Builders, takes: Sequence[StudyRecording]) -> list[C]:
    collectors: dict[int, C] = {}
    baselines: dict[int, State] = {}

    def play(index: int) -> None:
        take = takes[index]
        start = dict(take.snapshot["signals"]) if take.snapshot else {}
        for kind in signals:
            lender = baseline_source(takes, index, kind)
            if lender is not None:
                if lender not in baselines:
                    play(lender)
                start[kind] = baselines[lender][kind]
        collectors[index] = collector()
        baselines[index] = _play(take, collectors[index], signals, start)

    for index in range(len(takes)):
        if index not in collectors:
            play(index)
    return [collectors[index] for index in range(len(takes))]


def _play(take: StudyRecording, collector: Estimator, signals: Builders, start: State) -> State:
    """Play one take from these states of its signals, and return the baselines that they end with."""
    engine = Engine(signals, lambda: [collector])
    for kind, signal in engine.signals.items():
        if kind in start:
            signal.restore(start[kind])
    chunks = take.chunks() if set(signals) & set(take.signals) else ()
    items = interleave([chunks if take.snapshot else map(_one_device, chunks)], map(_unsigned, take.events))
    try:
        deque(engine.play(items), maxlen=0)
    except UserError as error:
        raise UserError(f"{take.name}: {error}") from None
    return {kind: signal.snapshot(running=False) for kind, signal in engine.signals.items()}


def _one_device(chunk: Chunk) -> Chunk:
    """A layout is named after its file, and a baseline serves only the stream that it was taken from."""
    return chunk._replace(layout=msgspec.structs.replace(chunk.layout, name="study"))  # type: ignore[arg-type]


def _unsigned(arrival: Arrival) -> Arrival:
    """A take is one person's, so nobody signs in."""
    return arrival._replace(event=msgspec.structs.replace(arrival.event, operator=None))


def _shared_words(first: StudyRecording, second: StudyRecording) -> int:
    pairs = zip(*(re.split(r"[\W_]+", take.name) for take in (first, second)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
