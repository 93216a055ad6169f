"""A study as a BIDS folder that trains the same models."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk
from firmware_bridge.events import Arrival, Baseline
from firmware_bridge.files.export.bids_folder import write_bids, write_scans
from firmware_bridge.files.export.loaded import LoadedRecording
from training.studies.chronology import start_times
from training.studies.folders import open_study
from training.studies.settings import MEDIAN
from training.studies.study import StudyRecording

log = logging.getLogger(__name__)

REST_ENDS_S = 5.0  # before the recording that it is put in front of


def export_study(path: Path, out: Path) -> Iterator[Path]:
    """Write each recording with its events and labels, and yield its main file."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not empty; a study is exported into a new folder")
    if out.resolve().is_relative_to(path.resolve()):
        raise UserError(f"{out} is inside the study, which would then hold everyone twice; choose a folder outside it")
    study = open_study(path)
    for own in study.people.values():
        written = [_export_recording(recording, study.mains_hz, out) for recording in own]
        if len(own) > 1 and (starts := start_times(own)):
            write_scans(dict(zip(written, starts, strict=True)))
        yield from written
    lines = [f"source = {json.dumps(study.data.source)}", f"licence = {json.dumps(study.data.licence)}"]
    lines += ["simulated = true"] * (study.data.origin == "simulated")
    lines += [f"eeg.mains_hz = {study.mains_hz:g}"] if study.mains_hz else []
    highs = {**study.high_from, **dict.fromkeys(study.split_at_median, MEDIAN)}
    lines += [f"scale.{name} = {{min = 0, max = 1, high = {json.dumps(high)}}}" for name, high in highs.items()]
    (out / "study.toml").write_text("\n".join(lines) + "\n", "utf-8")
    (out / ".bidsignore").write_text("study.toml\n", "utf-8")


def _export_recording(recording: StudyRecording, mains_hz: float | None, out: Path) -> Path:
    rest, baselines = _carried_rest(recording)
    events = [*baselines, *recording.events]
    loaded = LoadedRecording.gather(chain(rest, recording.chunks()), events, start_s=recording.start_s)
    loaded.mains_hz = mains_hz
    return write_bids(loaded, out, recording.operator, recording.name)


def _carried_rest(recording: StudyRecording) -> tuple[list[Chunk], list[Arrival]]:
    """The rest period that one of the daemon's recordings brings from before its start, with its `baseline` event."""
    files = recording.files
    carried = files.context.baselines if files and files.context else {}
    span = next((each.span for each in carried.values() if each.span and each.statistics is None), None)
    kinds = [kind for kind, each in carried.items() if each.span == span and each.statistics is None]
    if len(kinds) < len(carried):
        log.warning("%s lacks the samples of a baseline, and is exported without it", recording.place)
    if files is None or span is None:
        return [], []
    journal, shift_s = files.open().journals[0], recording.start_s - REST_ENDS_S - span.end
    chunks = [chunk._replace(times=chunk.times + shift_s) for kind in kinds for chunk in journal.rest(kind, span)]
    return chunks, [Arrival.at(span.start + shift_s, Baseline(duration_s=span.duration_s))]
