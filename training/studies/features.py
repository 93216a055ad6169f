"""Features as the daemon computes them: each recording streams through the engine into a collecting estimator."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from edge.engine import ANONYMOUS, Engine
from edge.estimators.base import Estimator
from edge.messages import Estimate
from edge.signals.base import Frame, Signal
from edge.state import State
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, Floats, Item, Tick
from firmware_bridge.events import Arrival, Baseline
from training.parallel import each
from training.studies.study import Study, Take

C = TypeVar("C", bound=Estimator)


class Frames(NamedTuple):
    """The valid frames of one kind in one take."""

    take: Take
    times: Floats  # (n,): the end of each window
    window_s: Floats  # (n,)
    values: Floats  # (n, features) float32
    withheld: Counter[str]  # why the other frames had no values


class FrameCollector(Estimator):
    name = "frames"

    def __init__(self, kinds: Collection[str]) -> None:
        self._valid: dict[str, list[Frame]] = {kind: [] for kind in kinds}
        self._withheld: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}

    def on_frame(self, frame: Frame) -> Sequence[Estimate]:
        if frame.kind in self._valid:
            if frame.values is None:
                self._withheld[frame.kind][
                    f"{frame.reason}: {frame.detail}" if frame.detail else f"{frame.reason}"
                ] += 1
            else:
                self._valid[frame.kind].append(frame._replace(values=frame.values.astype(np.float32)))
        return ()

    def frames(self, take: Take, kind: str) -> Frames:
        valid = self._valid[kind]
        return Frames(
            take,
            times=np.array([frame.time for frame in valid]),
            window_s=np.array([frame.window_s for frame in valid]),
            values=np.array([frame.values for frame in valid], dtype=np.float32),
            withheld=self._withheld[kind],
        )


def collect_frames(study: Study, kind: str, signal: str) -> list[Frames]:
    """The frames of one kind, for each of `study.takes`."""
    collectors = collect(study, partial(FrameCollector, [kind]), [signal])
    return [collector.frames(take, kind) for take, collector in zip(study.takes, collectors, strict=True)]


def collect(study: Study, collector: Callable[[], C], signals: Collection[str]) -> list[C]:
    """A new collector for each of `study.takes`, after the engine has played the take to it."""
    people = study.people
    played = each(partial(_play_person, collector, signals), people.values(), "Computing features")
    by_person = {who: iter(collectors) for who, collectors in zip(people, played, strict=True)}
    return [next(by_person[take.operator]) for take in study.takes]


def baseline_source(takes: Sequence[Take], index: int, signal: str) -> int | None:
    """Which of a person's takes lends its baseline to `takes[index]`: the latest before it, or else the first.

    The daemon's own recordings borrow none, since they hold the baseline that was in force.
    """
    lenders = [i for i, take in enumerate(takes) if signal in take.signals and take.timed(Baseline)]
    if not lenders or takes[index].snapshot or index == lenders[0]:
        return None
    return max((i for i in lenders if i < index), default=lenders[0])


def _play_person(collector: Callable[[], C], signals: Collection[str], takes: Sequence[Take]) -> list[C]:
    collectors: dict[int, C] = {}
    baselines: dict[int, State] = {}

    def play(index: int) -> None:
        take = takes[index]
        start = dict(take.snapshot["signals"]) if take.snapshot else {}
        for kind in signals:
            lender = baseline_source(takes, index, kind)
            if lender is not None and (lender < index or not take.timed(Baseline)):
                if lender not in baselines:
                    play(lender)
                start[kind] = baselines[lender][kind]
        collectors[index] = collector()
        baselines[index] = _play(take, collectors[index], signals, start)

    for index in range(len(takes)):
        if index not in collectors:
            play(index)
    return [collectors[index] for index in range(len(takes))]


def _play(take: Take, collector: Estimator, signals: Collection[str], start: State) -> State:
    """Play one take from these states of its signals, and return the baselines that they end with."""
    engine = Engine({kind: _signal(kind) for kind in signals}, lambda: [collector])
    for kind, signal in engine.signals.items():
        if kind in start:
            signal.restore(start[kind])
    chunks = take.chunks() if set(signals) & set(take.signals) else ()
    try:
        deque(engine.play(_interleave(chunks if take.snapshot else map(_one_device, chunks), take.events)), maxlen=0)
    except UserError as error:
        raise UserError(f"{take.name}: {error}") from None
    return {kind: signal.snapshot(running=False) for kind, signal in engine.signals.items()}


def _signal(kind: str) -> Callable[[], Signal]:
    if kind == "eeg":
        from edge.signals.eeg import EegSignal

        return EegSignal
    from edge.signals.gaze import GazeSignal

    return GazeSignal


def _one_device(item: Chunk | Tick) -> Chunk | Tick:
    """A layout is named after its file, and a baseline serves only the stream that it was taken from."""
    if isinstance(item, Tick):
        return item
    return item._replace(layout=msgspec.structs.replace(item.layout, name=ANONYMOUS))  # type: ignore[arg-type]


def _interleave(chunks: Iterable[Chunk | Tick], events: Iterable[Arrival]) -> Iterator[Item]:
    """Put each event between the samples before it and those after, however long the chunks are."""
    waiting = deque(_unsigned(arrival) for arrival in events)
    for item in chunks:
        if isinstance(item, Tick):
            while waiting and waiting[0].arrived <= item.time:
                yield waiting.popleft()
        else:
            while waiting and len(item.times) and waiting[0].arrived <= item.times[-1]:
                cut = int(np.searchsorted(item.times, waiting[0].arrived))
                if cut:
                    yield _part(item, slice(cut))
                    item = _part(item, slice(cut, None))
                yield waiting.popleft()
        yield item
    yield from waiting


def _part(chunk: Chunk, samples: slice) -> Chunk:
    layout, *arrays = chunk
    return chunk._make([layout, *(array[samples] for array in arrays)])  # type: ignore[index]


def _unsigned(arrival: Arrival) -> Arrival:
    """A take is one person's, so nobody signs in."""
    return arrival._replace(event=msgspec.structs.replace(arrival.event, operator=None))
