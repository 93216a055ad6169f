"""Long loops through joblib, with a progress bar on stderr."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Collection[T], label: str) -> list[R]:
    """Apply `work` to every item, in order, on the workers that `joblib.parallel_config` names."""
    console = Console(stderr=True)
    results = Parallel(return_as="generator")(delayed(work)(item) for item in items)
    return list(track(results, label, total=len(items), console=console, disable=not console.is_terminal))
