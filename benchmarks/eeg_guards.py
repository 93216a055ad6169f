"""What the station publishes for real EEG, clean and with simulated faults. It needs OPSTATE_DATA.

Run by itself, it prints the tables of docs/accuracy/signals.md; arguments choose the people (`design`, `aside` or
`all`) and the studies.
Each stretch follows the same baseline, after a reconnection, and counts from 10 s in.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from edge.assembly import build_engine
from edge.settings import parse_settings
from edge.signals.eeg import EegSignal
from firmware_bridge.chunks import EegChunk, EegLayout
from firmware_bridge.events import Arrival, Baseline
from tests.support.eeg import STUDIES, RealEeg, real_eeg, real_people
from training.shipped.eeg_artifacts import measurement_faults

FAULT_S, SKIPPED_S, GAP_S = 40, 10, 3
OTHER_WEARERS = 3


class Outcome(NamedTuple):
    study: str
    person: str
    stretch: str
    withheld: float  # the share of hops for which the guards give a problem
    valid: float  # of the `workload` messages
    high: float


def outcomes(data: Path, study: str, people: list[str]) -> Iterator[Outcome]:
    recordings = [real_eeg(data, study, person) for person in people]
    for seed, (person, eeg) in enumerate(zip(people, recordings, strict=True)):
        rest = eeg.rest[: FAULT_S * eeg.rate_hz]
        stretches = {"rest": eeg.rest, "load": eeg.load, **measurement_faults(rest, eeg.channels, eeg.rate_hz, seed)}
        others = [("another wearer", recordings[seed - back].rest[: len(rest)]) for back in range(1, OTHER_WEARERS + 1)]
        for name, samples in [*stretches.items(), *others]:
            if len(samples):
                yield Outcome(study, person, name, *_play(eeg, samples))


def _play(eeg: RealEeg, samples: np.ndarray) -> list[float]:
    layout = EegLayout(name="real", rate_hz=eeg.rate_hz, channels=eeg.channels)
    baseline_s = len(eeg.baseline) / eeg.rate_hz
    chunks = [
        EegChunk(layout, start + np.arange(len(part)) / eeg.rate_hz, part)
        for start, part in ((0, eeg.baseline), (baseline_s + GAP_S, samples))
    ]
    signal, engine = EegSignal(), build_engine(parse_settings({}), ["eeg"])
    signal.start_baseline(0, baseline_s)
    engine.apply(Arrival.at(0, Baseline(duration_s=baseline_s)))
    start = baseline_s + GAP_S + SKIPPED_S
    blocks = [block for chunk in chunks for block in signal.push(chunk) if block.time > start]
    messages = [
        each for chunk in chunks for each in engine.push(chunk) if each.topic == "workload" and each.time > start
    ]
    return [
        np.mean([block.problem is not None or not block.usable.any() for block in blocks]),
        np.mean([message.valid for message in messages]),
        np.mean([message.level == "high" for message in messages]),
    ]


if __name__ == "__main__":
    folder, group = Path(os.environ["OPSTATE_DATA"]), sys.argv[1] if len(sys.argv) > 1 else "all"
    studies = sys.argv[2:] or STUDIES
    table = pd.DataFrame(
        each for study in studies for each in outcomes(folder, study, real_people(folder, study, group))
    )
    shares = table.pivot_table(["withheld", "valid", "high"], "stretch", "study", sort=False)
    print((100 * shares).round(1).to_string())
    print(table[table.stretch.isin(["rest", "load"]) & (table.withheld > 0.1)].round(2).to_string())
