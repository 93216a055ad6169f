"""The files in `state_dir`."""

import json
import shutil
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.daemon.store import Store, StoredProfile
from edge.estimates.cards import SHIPPED
from edge.settings import parse_settings
from firmware_bridge import UserError


def test_only_the_service_reads_them(machine):
    desk = machine.desk(recording={"enabled": True})
    desk.send(type="operator", operator="op-1")
    desk.send(type="decision", id=1, opted_out=True)
    private = [path for path in machine.folder.rglob("*") if path.name != "lock"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o700, 0o600}


def test_nothing_is_stored_about_anonymous(machine):
    desk = machine.desk(recording={"enabled": True})
    assert desk.send(type="decision", id=1, opted_out=True)["operator"] == "anonymous"
    desk.wait(2).stop()
    assert [file.name for file in machine.folder.rglob("*") if file.is_file()] == ["lock"]


@given(st.data())
def test_a_damaged_file_is_set_aside_whole_and_never_misread(tmp_path_factory, data):
    store = Store(tmp_path_factory.mktemp("state"))
    file, profile = store.profile_file("op-1"), StoredProfile(parts={"trust": {"past": [0.25, 1.0], "name": "é"}})
    store.write(file, profile)
    content = bytearray(file.read_bytes())
    place = data.draw(st.integers(len('{"format":2'), len(content) - 2))
    content[place:] = data.draw(st.sampled_from([b"", bytes([content[place] ^ 1]) + content[place + 1 :]]))
    file.write_bytes(content)
    read = store.read(file, StoredProfile)
    if read is None:
        assert [aside.read_bytes() for aside in file.parent.iterdir()] == [content] and not file.exists()
    else:
        assert read == profile


def test_a_file_of_a_newer_version_is_left_alone(tmp_path):
    file = tmp_path / "profile.json"
    file.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer opstate"):
        Store(tmp_path).read(file, StoredProfile)
    assert file.exists()


def test_one_station_runs_once_from_a_folder(machine):
    running = machine.desk()
    with pytest.raises(UserError, match="already running"):
        machine.desk()
    running.kill().start()


def test_a_half_copied_model_is_left_out_and_reported(machine, tmp_path):
    (shutil.copytree(SHIPPED / "coupled", tmp_path / "ours") / "coupled.json").write_text("{")
    desk = machine.desk(models={"coupled": str(tmp_path / "ours")})
    desk.send(type="report", trust=0.5)
    status = desk.last("status")
    assert status["models"]["coupled"] is None and "hash" in status["problems"][0] and desk.last("trust")["valid"]


def test_a_reload_names_the_settings_that_need_a_restart_and_changes_the_hash_for_the_others(machine):
    desk = machine.desk(eeg={})
    first = desk.last("status")["settings_hash"]
    assert machine.desk("desk-2", eeg={"name": "other"}).last("status")["settings_hash"] == first
    changed = {"eeg": {"mains_hz": 60}, "sign_in_hours": 1, "confidence": {"review_rate": 0.5}}
    desk.station.reload(lambda: parse_settings({"state_dir": str(machine.folder), **changed}))
    status = desk.wait(1).last("status")
    assert status["problems"] == ["these settings have changed, and need a restart: sign_in_hours, [eeg] mains_hz"]
    assert status["settings_hash"] != first
