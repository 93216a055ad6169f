"""What a release stored must open whole in every later one. Never write these files again: add a migration.

Each folder holds one release's state and recordings, of simulated operators.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from edge import replay
from edge.settings import parse_settings
from firmware_bridge.chunks import EegChunk, GazeChunk
from tests.support.simulated_station import Machine

RELEASE = Path(__file__).parent / "0.1.0"
SIGNALS = {"eeg": {}, "gaze": {"steady_lighting": True}}


def machine_with(state, tmp_path, monkeypatch, boot):
    machine = Machine(shutil.copytree(state, tmp_path / "state", copy_function=shutil.copy), monkeypatch)
    machine.now, machine.boot = 105.0, boot
    return machine


@pytest.mark.parametrize("boot", ["boot", "a later one"])
def test_state_gives_back_both_operators_and_within_its_boot_the_sitting(tmp_path, monkeypatch, boot):
    desk = machine_with(RELEASE / "state", tmp_path, monkeypatch, boot).desk(**SIGNALS)
    status = desk.last("status")
    sitting = ("simulated-0", "ready") if boot == "boot" else (None, "none")
    assert (status["operator"], status["baseline"]["state"], status["problems"]) == (*sitting, [])
    for name, trust in (("simulated-1", 0.397), ("simulated-0", 0.656)):
        desk.send(type="operator", operator=name)
        assert desk.last("trust")["value"] == pytest.approx(trust, abs=0.001)


def test_a_profile_gives_the_same_values_with_the_models_that_made_it(tmp_path, monkeypatch):
    shift = RELEASE / "shift"
    models = parse_settings(msgspec.toml.decode((shift / "station.toml").read_text()), shift).models
    machine = machine_with(shift / "state", tmp_path, monkeypatch, "a later one")
    desk = machine.desk(**SIGNALS, models={**models.chosen, "allow": list(models.allow)})
    desk.send(type="operator", operator="op-7")
    then = json.loads((shift / "published.json").read_text())["profile"]
    assert {topic: desk.last(topic)["value"] for topic in then} == pytest.approx(then, abs=0.001)


def test_a_recording_gives_back_every_sample_and_carries_on_from_its_profile_and_baselines():
    settings = parse_settings(SIGNALS)
    recording = replay.open_files(settings, [RELEASE / "recording.xdf"])
    items = list(recording.items())
    samples = [sum(len(item.times) for item in items if isinstance(item, kind)) for kind in (EegChunk, GazeChunk)]
    assert (samples, len(recording.events)) == ([512, 120], 6)
    engine = replay.engine_for(recording, settings)
    assert [signal.status().baseline.state for signal in engine.signals.values()] == ["ready", "ready"]
    messages = list(replay.estimates(engine, items))
    assert [message.value for message in messages if message.topic == "trust"][-1] == pytest.approx(0.656, abs=0.001)
