"""Long loops: on several cores where that pays, with a progress bar on stderr."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

import joblib
from rich.console import Console
from rich.progress import track

T = TypeVar("T")
R = TypeVar("R")

WORKER_START_S = 4.0  # what new processes spend on imports, which shorter loops would not win back
_looping = ContextVar("looping", default=False)


def each(work: Callable[[T], R], items: Iterable[T], label: str) -> list[R]:
    """`work` on every item, in order. Both may be sent to other processes, as many as `joblib.parallel_config` says."""
    items = list(items)
    if _looping.get():
        return [work(item) for item in items]
    console = Console(stderr=True)
    results = _results(work, items)
    return list(track(results, label, total=len(items), console=console, disable=not console.is_terminal))


def _results(work: Callable[[T], R], items: list[T]) -> Iterator[R]:
    for done, item in enumerate(items, start=1):
        start = time.perf_counter()
        yield _alone(work, item)
        took_s = time.perf_counter() - start - (WORKER_START_S / 2 if done == 1 else 0)  # the first pays for imports
        if len(items) - done > 1 and took_s * (len(items) - done) > 2 * WORKER_START_S:
            yield from joblib.Parallel(return_as="generator")(joblib.delayed(_alone)(work, x) for x in items[done:])
            return


def _alone(work: Callable[[T], R], item: T) -> R:
    """Loops inside a loop run plainly: the outer one has the cores and the bar."""
    token = _looping.set(True)
    try:
        return work(item)
    finally:
        _looping.reset(token)
