"""What a release stored must open whole in every later one. Never write these files again: add a migration.

Each folder holds one release's state and recording, of two simulated operators.
"""

import shutil
from pathlib import Path

import pytest

from edge import replay
from edge.assembly import build_engine
from edge.daemon import keeper
from edge.daemon.store import Store
from edge.settings import parse_settings
from firmware_bridge.chunks import EegChunk, GazeChunk
from firmware_bridge.events import Arrival, Operator

RELEASE = Path(__file__).parent / "0.1.0"
SETTINGS = parse_settings({"eeg": {}, "gaze": {"steady_lighting": True}})


def test_state_gives_back_both_operators_and_the_baselines(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "_boot_id", lambda: "boot")
    store = Store(shutil.copytree(RELEASE / "state", tmp_path / "state"))
    kept = keeper.Keeper(store, "desk-1", lambda: None)
    engine = build_engine(SETTINGS, profiles=kept)
    kept.resume(engine, 105.0)
    assert [signal.status().baseline.state for signal in engine.signals.values()] == ["ready", "ready"]
    seated = engine.current(105.0)[0]
    earlier = engine.apply(Arrival.at(105.0, Operator(operator="simulated-1")))[1][0]
    assert (seated.operator, seated.value) == ("simulated-0", pytest.approx(0.656, abs=0.001))
    assert (earlier.value, earlier.calibration) == (pytest.approx(0.397, abs=0.001), "under")
    assert store.set_aside == []


def test_a_recording_gives_back_every_sample_and_carries_on_from_its_snapshot():
    recording = replay.open_files(SETTINGS, [RELEASE / "recording.xdf"])
    items = list(recording.items())
    samples = [sum(len(item.times) for item in items if isinstance(item, kind)) for kind in (EegChunk, GazeChunk)]
    assert (samples, len(recording.events)) == ([512, 120], 6)
    messages = list(replay.estimates(replay.engine_for(recording, SETTINGS), items))
    assert all(message.evidence == ("eeg", "pupil") for message in messages if message.topic == "workload")
    assert [message.value for message in messages if message.topic == "trust"][-1] == pytest.approx(0.656, abs=0.001)
