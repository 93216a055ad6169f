"""Labelled stretches: which times `block` events and workload reports label, and what a signal held then."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge.signals.base import HOP_S
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Arrival, Baseline, Block, Report

ROW_S = 2.0
ROW_HOPS = round(ROW_S / HOP_S)
HISTORY_S = 1200.0  # of a longer stretch, only the end is learnt from
SETTLE_S = 1.5  # at the start of a stretch, while the spectra still hold the one before
LEAST_ROWS = 5
EASY_UP_TO, HARD_FROM = 0.4, 0.6  # a rating between them labels nothing


class Label(NamedTuple):
    """A span of time with a known load."""

    start: float
    end: float
    high: bool


class Labeller:
    """Turns events into labels, and hands each over once its span has ended."""

    def __init__(self) -> None:
        self._open: list[Label] = []  # blocks that have yet to be handed over
        self._rated: list[Label] = []
        self._last_block = self._last_report = -math.inf

    def on_event(self, arrival: Arrival) -> None:
        event, time = arrival.event, arrival.time
        if isinstance(event, Block):
            following = self._last_block if time < self._last_block else math.inf  # it came late
            self._last_block = max(time, self._last_block)
            self._open = [each._replace(end=min(each.end, time)) if each.start <= time else each for each in self._open]
            if event.load:
                self._open.append(
                    Label(time, min(time + (event.duration_s or math.inf), following), event.load == "high")
                )
        elif isinstance(event, Baseline):
            self._split(arrival.arrived)
        elif isinstance(event, Report) and event.workload is not None:
            start = self._last_report if event.duration_s is None else time - event.duration_s
            self._last_report = max(time, self._last_report)
            end = min([time, *(each.start for each in self._open if each.end > time)])  # a running block has the rest
            if not EASY_UP_TO < event.workload < HARD_FROM:
                self._rated.append(Label(start, end, event.workload >= HARD_FROM))

    def ended(self, now: float) -> list[Label]:
        """The labels whose spans have ended since the last call. Blocks come first, so ratings get what they leave."""
        if not (self._open or self._rated):
            return []
        labels = [each for each in self._open if each.end <= now] + self._rated
        self._open, self._rated = [each for each in self._open if each.end > now], []
        return labels

    def _split(self, time: float) -> None:
        """End the running block at a baseline, which voids the inputs before it. An easy one goes on afterwards."""
        for label in [each for each in self._open if each.start < time < each.end]:
            self._open.remove(label)
            self._open.append(label._replace(end=time))
            if not label.high:
                self._open.append(label._replace(start=time))


class InputHistory:
    """One signal's inputs over the last minutes, as means over a few seconds. Each serves one stretch at most."""

    def __init__(self) -> None:
        self._rows: deque[tuple[float, float, Floats]] = deque(maxlen=round(HISTORY_S / ROW_S))  # start, end, mean
        self._hops: list[Floats] = []
        self._start = 0.0

    def push(self, time: float, inputs: Floats) -> None:
        """Take the inputs of one clean hop."""
        if not self._hops or not 0 < time - self._start < 2 * ROW_S:
            self._hops, self._start = [], time - HOP_S
        self._hops.append(inputs)
        if len(self._hops) == ROW_HOPS:
            self._rows.append((self._start, time, np.add.reduce(self._hops) / len(self._hops)))
            self._hops = []

    def take(self, label: Label) -> Floats | None:
        """Remove and return the (rows, inputs) within a label's span, or None if they are too few."""
        inside = [label.start + SETTLE_S <= start and end <= label.end + HOP_S for start, end, _ in self._rows]
        if sum(inside) < LEAST_ROWS:
            return None
        marked = list(zip(self._rows, inside, strict=True))
        self._rows.clear()
        self._rows.extend(row for row, is_inside in marked if not is_inside)
        return np.array([mean for (_, _, mean), is_inside in marked if is_inside])


def rows_of(hops: Floats) -> Floats | None:
    """The (rows, inputs) that an InputHistory would make of these (hops, inputs), or None if they are too few."""
    count = len(hops) // ROW_HOPS
    return hops[: count * ROW_HOPS].reshape(count, ROW_HOPS, -1).mean(axis=1) if count >= LEAST_ROWS else None
