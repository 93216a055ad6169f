"""Long loops through joblib, with a progress bar on stderr."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from rich.console import Console
from rich.progress import track

T = TypeVar("T")
R = TypeVar("R")


def workers(jobs: int | None = None, *, large: bool = False) -> AbstractContextManager[object]:
    """A joblib configuration of `jobs` workers. Without that or an enclosing number, all cores serve `large` work.

    Small work stays in this process, since each new one spends seconds on its imports.
    """
    if jobs is None and large and get_active_backend()[1] is None:
        jobs = -1
    return nullcontext() if jobs is None else parallel_config(n_jobs=jobs)


def parallel_map(work: Callable[[T], R], items: Collection[T], label: str) -> list[R]:
    """Apply `work` to every item, in order, on the workers that `joblib.parallel_config` names."""
    console = Console(stderr=True)
    results = Parallel(return_as="generator")(delayed(work)(item) for item in items)
    return list(track(results, label, total=len(items), console=console, disable=not console.is_terminal))
