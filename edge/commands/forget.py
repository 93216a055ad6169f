"""Erasing one operator from a station's disk."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from edge.daemon.store import Store, become_owner
from edge.settings import Settings
from edge.state import State, dump_state
from firmware_bridge import UserError
from firmware_bridge.events import operator_name


def forget(settings: Settings, operator: str) -> list[Path]:
    """Erase their state, calibrations and recordings, and return the places that held something."""
    operator = operator_name(operator)
    become_owner(settings.state_dir)
    store = Store(settings.state_dir)
    erased = [file for station in store.stations() for file in _forget_at(store, station, operator)]
    for folder in (store.profile_file(operator).parent, settings.recordings / operator):
        if folder.is_dir():
            shutil.rmtree(folder)
            erased.append(folder)
    return erased


def _forget_at(store: Store, station: str, operator: str) -> list[Path]:
    station_file, baseline_file = store.station_file(station), store.baseline_file(station)
    lock = store.lock(station)
    saved = store.read(station_file)
    erased = []
    if saved and (rest := _without(saved, operator)) != dump_state(saved):
        if lock is None:
            raise UserError(
                f"the running station {station} still holds {operator}; "
                "sign them out (opstate send operator operator=null) or stop it, then try again"
            )
        store.write(station_file, rest)
        erased.append(station_file)
    baseline = store.read(baseline_file)
    leftovers = [*station_file.parent.glob("*.corrupt-*"), *(station_file.parent.glob("*.draft") if lock else ())]
    doomed = [file for file in leftovers if json.dumps(operator).encode() in file.read_bytes()]
    if baseline and baseline["operator"] == operator:
        doomed.append(baseline_file)
    for file in doomed:
        file.unlink()
    if lock:
        lock.close()
    return erased + doomed


def _without(saved: State, operator: str) -> str:
    """A station file with one person taken out. It may hold others."""
    rest = {**saved, "leaving": {name: kept for name, kept in saved["leaving"].items() if name != operator}}
    if saved["engine"]:
        decisions = [text for text in saved["extras"]["decisions"] if json.loads(text)["operator"] != operator]
        rest["extras"] = {**saved["extras"], "decisions": decisions}
        if saved["engine"]["operator"] == operator:
            rest["engine"] = {**saved["engine"], "operator": None, "profile": {}, "recent": []}
    return dump_state(rest)
