"""A study as a BIDS folder that trains the same models."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from firmware_bridge import UserError
from firmware_bridge.files.export.bids_folder import write_bids
from firmware_bridge.files.export.material import Material
from training.studies.folders import open_study
from training.studies.settings import MEDIAN


def export_study(path: Path, out: Path) -> Iterator[Path]:
    """Write each recording with its events and labels, and yield its main file."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not empty; a study is exported into a new folder")
    if out.resolve().is_relative_to(path.resolve()):
        raise UserError(f"{out} is inside the study, which would then hold everyone twice; choose a folder outside it")
    study = open_study(path)
    for recording in study.recordings:
        material = Material.gather(recording.chunks(), recording.events, start_s=recording.start_s)
        material.mains_hz = study.mains_hz
        yield write_bids(material, out, recording.operator, recording.name)
    lines = [f"source = {json.dumps(study.data.source)}", f"licence = {json.dumps(study.data.licence)}"]
    lines += ["simulated = true"] * (study.data.origin == "simulated")
    lines += [f"eeg.mains_hz = {study.mains_hz:g}"] if study.mains_hz else []
    highs = {**study.high_from, **dict.fromkeys(study.split_at_median, MEDIAN)}
    lines += [f"scale.{name} = {{min = 0, max = 1, high = {json.dumps(high)}}}" for name, high in highs.items()]
    (out / "study.toml").write_text("\n".join(lines) + "\n", "utf-8")
    (out / ".bidsignore").write_text("study.toml\n", "utf-8")
