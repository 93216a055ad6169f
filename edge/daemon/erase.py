"""Erasing one operator from a `state_dir` and from every folder that it has recorded to."""

from __future__ import annotations

import contextlib
import json
import shutil
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import msgspec

from edge.daemon.kept import operator_of, read_decisions
from edge.daemon.store import (
    RecordingFolders,
    StationState,
    Store,
    StoredBaselines,
    as_document,
    replace_privately,
)
from edge.operators import Seat
from firmware_bridge.events import near_names

NEAR_MATCH = "a near match of that name is"


def erase(store: Store, recordings: Path, operator: str) -> list[Path]:
    """Erase their profile, calibrations, baselines, messages and recordings. Returns the places that held any."""
    with store.transaction() if store.folder.exists() else contextlib.nullcontext():
        erased = [folder for name, folder in _personal_folders(store, recordings) if name == operator]
        for folder in erased:  # first, since it makes room on a full disk
            shutil.rmtree(folder)
        return erased + [file for station in store.stations() for file in _erase_at(store, station, operator)]


def near_matches(store: Store, recordings: Path, operator: str) -> list[str]:
    """The other people here whose names differ from this one only in their spelling."""
    known = {name for name, _ in _personal_folders(store, recordings)}
    for station in store.stations():
        state = store.read(store.station_file(station), StationState)
        known.update(state.profiles if state else ())
    return near_names(operator, known)


def _personal_folders(store: Store, recordings: Path) -> Iterator[tuple[str, Path]]:
    """Each folder that is named after a person, with that name in its normal form."""
    earlier = store.read(store.folders_file, RecordingFolders) or RecordingFolders()
    parents = [store.folder / "operators", store.folder / "recordings", recordings, *map(Path, earlier.folders)]
    for parent in dict.fromkeys(parent.resolve() for parent in parents):
        for folder in parent.iterdir() if parent.is_dir() else ():
            if folder.is_dir():
                yield unicodedata.normalize("NFC", folder.name), folder


def _erase_at(store: Store, station: str, operator: str) -> Iterator[Path]:
    station_file, baseline_file = store.station_file(station), store.baseline_file(station)
    state, baselines = store.read(station_file, StationState), store.read(baseline_file, StoredBaselines)
    leftovers = [*station_file.parent.glob("*.corrupt-*"), *station_file.parent.glob("*.draft")]
    spellings = json.dumps(operator).encode(), msgspec.json.encode(operator)
    doomed = [file for file in leftovers if any(name in file.read_bytes() for name in spellings)]
    for file in doomed + [baseline_file] * bool(baselines and baselines.operator == operator):
        file.unlink()
        yield file

    decisions = store.decisions_file(station)
    if decisions.exists() and b'"operator":' + msgspec.json.encode(operator) in decisions.read_bytes():
        others = (each.payload for each in read_decisions(decisions) if each.operator != operator)
        yield _shrink(decisions, b"\n".join(others))  # and without the lines that were cut short
    if state and (document := as_document(_without(state, operator))) != as_document(state):
        yield _shrink(station_file, document)


def _without(state: StationState, operator: str) -> StationState:
    """A station's file with one person taken out. It may hold others."""
    seated = state.seat.operator == operator
    return msgspec.structs.replace(
        state,
        seat=Seat(None) if seated else state.seat,
        recording=None if seated else state.recording,
        standing=[] if seated else state.standing,
        profiles={name: profile for name, profile in state.profiles.items() if name != operator},
        undelivered=[payload for payload in state.undelivered if operator_of(payload) != operator],
    )


def _shrink(file: Path, content: bytes) -> Path:
    """Replace a file by a shorter one: safely if there is room, and else in place."""
    try:
        replace_privately(file, content)
    except OSError:
        file.with_suffix(".draft").unlink(missing_ok=True)
        with file.open("r+b", buffering=0) as stream:
            try:
                stream.write(content)
            finally:
                stream.truncate()
    return file
