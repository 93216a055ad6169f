"""A study of simulated people, for trying the workbench with no recordings."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from edge.demo.operator import SimulatedOperator
from edge.models.cards import Data
from firmware_bridge.chunks import Chunk, Tick
from firmware_bridge.events import Arrival, Operator
from training.studies.study import Study, Take

SIMULATED = Data(source="opstate's simulated operator", licence="none needed", origin="simulated")


def simulated_study(people: int = 6, duration_s: float = 240, seed: int = 0, **options: Any) -> Study:
    """One take of each person. `options` are those of `SimulatedOperator`."""
    signals = tuple(kind for kind in ("eeg", "gaze") if options.get(f"{kind}_rate_hz", True))
    takes = []
    for person in range(seed, seed + people):
        silent = SimulatedOperator(person, **{**options, "eeg_rate_hz": None, "gaze_rate_hz": None})
        arrivals = (item for item in silent.play(duration_s) if isinstance(item, Arrival))
        events = [arrival for arrival in arrivals if not isinstance(arrival.event, Operator)]
        takes.append(Take(silent.name, silent.name, events, signals, partial(_chunks, person, duration_s, options)))
    return Study(takes, SIMULATED, "the simulated study")


def _chunks(person: int, duration_s: float, options: dict[str, Any]) -> Iterator[Chunk | Tick]:
    return (item for item in SimulatedOperator(person, **options).play(duration_s) if not isinstance(item, Arrival))
