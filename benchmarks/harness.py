"""What every benchmark reports, and how it is timed. A benchmark is a module here with a `rows()` generator."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: float
    unit: str  # of a cost: lower is better
    peer: str = ""
    theirs: float | None = None
    at_least: float | None = None  # the target for theirs / ours
    at_most: float | None = None  # the target for ours

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours

    def markdown(self) -> str:
        peer = f"{self.peer}: {_figure(self.theirs)} {self.unit}" if self.theirs is not None else ""
        ratio = f"{_figure(self.ratio)}x" if self.ratio else ""
        target = ""
        if self.at_least is not None:
            target = f"{self.at_least:g}x: {'met' if (self.ratio or 0) >= self.at_least else 'MISSED'}"
        elif self.at_most is not None:
            target = f"{self.at_most:g} {self.unit}: {'met' if self.ours <= self.at_most else 'MISSED'}"
        return f"| {self.work} | {_figure(self.ours)} {self.unit} | {peer} | {ratio} | {target} |"


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of this process over some runs of `work`."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
