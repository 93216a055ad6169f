"""EEG at rest and during mental subtraction: Zyma et al. 2019, PhysioNet."""

from __future__ import annotations

from pathlib import Path

from edge.estimates.cards import Data
from firmware_bridge.events import Arrival, Baseline, Report
from firmware_bridge.files import open_recording
from training.studies.files import file_chunks
from training.studies.study import Study, StudyRecording

DATA = Data(
    source="EEG During Mental Arithmetic Tasks: Zyma et al. 2019, PhysioNet",
    licence="ODC-By 1.0",
    origin="real",
)
BASELINE_S = 40.0
FLAT_END_S = 2.0  # every file fades out


def read_eegmat(data: Path, baseline_s: float = BASELINE_S) -> Study:
    """The baseline opens the rest. However short it is, rest is labelled from 40 s on."""
    takes = []
    for path in sorted((data / "eeg" / "eegmat").glob("Subject*_[12].edf")):
        person, part = path.stem.split("_")
        end = open_recording(path).duration_s - FLAT_END_S
        if part == "1":
            report = Report(workload=0, duration_s=end - BASELINE_S)
            events = [Arrival.at(0, Baseline(duration_s=baseline_s)), Arrival.at(end, report)]
        else:
            events = [Arrival.at(end, Report(workload=1, duration_s=end))]
        takes.append(StudyRecording(person, path.name, events, ("eeg",), file_chunks([path])))
    return Study(takes, DATA, "eegmat")
