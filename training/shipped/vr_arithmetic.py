"""Pupils in a VR headset, during one task without and then with mental arithmetic: Gebraad 2023, TU Delft."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from edge.estimates.cards import Data
from firmware_bridge.chunks import GazeChunk, GazeLayout
from firmware_bridge.events import Arrival, Baseline, Report
from training.studies.study import Study, StudyRecording

DATA = Data(source="Gebraad 2023, TU Delft", licence="MIT", origin="real")
LAYOUT = GazeLayout(name="VR headset", rate_hz=90, eyes=("left", "right"))
SCENE_ON_S = 5.0  # by now the pupil has answered the light of the scene
BASELINE_S = 20.0


def read_vr_arithmetic(data: Path) -> Study:
    """The baseline is the opening of the run without arithmetic. Both runs are labelled only from its end on."""
    takes = []
    for folder in sorted((data / "gaze" / "vr_arithmetic").glob("P*")):
        for workload, condition in enumerate(("Control", "Second_Task")):
            chunk = _read(folder / f"Eyerecording_Test_{condition}.csv.gz")
            end = float(chunk.times[-1])
            events = [] if workload else [Arrival.at(SCENE_ON_S, Baseline(duration_s=BASELINE_S))]
            events.append(Arrival.at(end, Report(workload=workload, duration_s=end - SCENE_ON_S - BASELINE_S)))
            takes.append(
                StudyRecording(folder.name, f"{folder.name}/{condition}", events, ("gaze",), partial(iter, [chunk]))
            )
    return Study(takes, DATA, "vr_arithmetic")


def _read(path: Path) -> GazeChunk:
    import pandas as pd

    table = pd.read_csv(path, sep=";", parse_dates=["Timestamp"])
    times = (table.Timestamp - table.Timestamp[0]).dt.total_seconds().to_numpy()
    pupil = table[["pupil_diameter_L(mm)", "pupil_diameter_R(mm)"]].to_numpy()
    return GazeChunk(LAYOUT, times, np.full((len(times), 2, 2), np.nan), np.where(pupil > 0, pupil, np.nan))
