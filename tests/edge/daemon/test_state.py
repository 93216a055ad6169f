"""What is stored, on simulated time."""

import json
import stat
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.assembly import build_engine
from edge.commands.forget import forget
from edge.daemon import keeper as keeping
from edge.daemon.keeper import Keeper
from edge.daemon.store import Store
from edge.demo.operator import SimulatedOperator
from edge.settings import parse_settings
from edge.state import dump_state
from firmware_bridge import UserError
from firmware_bridge.events import Arrival, Operator, Trial


class Run:
    """An engine and its keeper, as the daemon joins them."""

    def __init__(self, folder, now, **settings):
        self.settings = parse_settings({"state_dir": str(folder), **settings})
        self.written = threading.Event()
        self.keeper = Keeper(Store(folder), "desk-1", self.written.set)
        self.engine = build_engine(self.settings, profiles=self.keeper)
        self.keeper.resume(self.engine, now)

    def apply(self, *events):
        for event in events:
            self.engine.apply(Arrival.at(0.0, event))
        return self

    def save(self, now=0.0):
        self.written.clear()
        self.keeper.note_baselines(None, ready=False)
        self.keeper.step(self.engine, now, lambda: {"decisions": []})
        if self.keeper.stored != self.keeper.changes:
            assert self.written.wait(30)
            self.keeper.step(self.engine, now, dict)
        return self

    def crash(self):
        self.keeper._lock.close()

    @property
    def trust(self):
        return self.engine.current(0.0)[0].value


FAILURE = Trial(automation_correct=False)


def everything_in(folder):
    return "".join(f"{file}{file.read_text()}" for file in folder.rglob("*") if file.is_file())


def test_operators_outlast_a_restart_and_only_the_service_reads_them(tmp_path):
    first = Run(tmp_path / "state", 0).apply(Operator(operator="op-1"), FAILURE)
    one = first.trust
    two = first.apply(Operator(operator="op-2"), FAILURE, FAILURE).save().trust
    first.crash()
    second = Run(tmp_path / "state", 5)
    assert (second.engine.operator, second.trust) == ("op-2", two)
    assert second.apply(Operator(operator="op-1")).trust == one != two
    private = [path for path in tmp_path.rglob("*") if path.name != "lock"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o700, 0o600}


def test_a_sign_in_that_could_not_be_stored_does_not_bring_back_the_person_before(tmp_path, monkeypatch):
    run = Run(tmp_path, 0).apply(Operator(operator="op-1"), FAILURE).save()
    trust = run.trust
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Store, "write", lambda *_: Path("/dev/full").write_text("x"))
        run.apply(Operator(operator="op-2")).save().crash()
    again = Run(tmp_path, 1)
    assert again.engine.operator is None
    assert again.apply(Operator(operator="op-1")).save().trust == trust
    again.crash()
    assert Run(tmp_path, 2).engine.operator == "op-1"


def test_nothing_is_stored_about_anonymous(tmp_path):
    Run(tmp_path, 0).apply(FAILURE).save()
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["lock"]


@pytest.mark.parametrize("files_written", range(5))
def test_a_crash_between_files_keeps_all_of_a_batch_or_none(tmp_path, monkeypatch, files_written):
    batch = Operator(operator="op-2"), FAILURE, Operator(operator="op-3")
    run = Run(tmp_path, 0).apply(Operator(operator="op-1")).save().apply(*batch)
    write = Keeper._write
    monkeypatch.setattr(Keeper, "_write", lambda self, files: write(self, files[:files_written]))
    run.save().crash()
    again = Run(tmp_path, 1)
    if again.engine.operator == "op-1":
        again.apply(*batch)  # as the broker would
    assert again.apply(Operator(operator="op-2")).trust == Run(tmp_path / "other", 0).apply(FAILURE).trust


@pytest.mark.parametrize(("away_s", "boot", "kept"), [(5, "same", True), (3600, "same", False), (5, "other", False)])
def test_a_baseline_is_reused_only_within_its_sitting(tmp_path, monkeypatch, away_s, boot, kept):
    monkeypatch.setattr(keeping, "_boot_id", lambda: "same")
    run = Run(tmp_path, 0, eeg={})
    list(run.engine.play(SimulatedOperator(channels=8, gaze_rate_hz=None).play(23)))
    run.save(23).crash()
    monkeypatch.setattr(keeping, "_boot_id", lambda: boot)
    again = Run(tmp_path, 23 + away_s, eeg={})
    assert again.engine.operator == "simulated-0"
    assert (again.engine.signals["eeg"].status().baseline.state == "ready") is kept


@pytest.mark.parametrize(("wall_step_s", "operator"), [(60, "op-1"), (-1e9, "op-1"), (13 * 3600, None)])
def test_a_sign_in_ages_by_the_wall_clock_across_a_reboot(tmp_path, monkeypatch, wall_step_s, operator):
    Run(tmp_path, 0).apply(Operator(operator="op-1")).save(500).crash()
    unix_time = keeping.time.time()
    monkeypatch.setattr(keeping, "_boot_id", lambda: "other")
    monkeypatch.setattr(keeping.time, "time", lambda: unix_time + wall_step_s)
    again = Run(tmp_path, 20)
    again.engine.tick(20)
    assert again.engine.operator == operator


@given(st.data())
def test_a_damaged_file_is_set_aside_whole_and_never_misread(tmp_path_factory, data):
    store = Store(tmp_path_factory.mktemp("state"))
    file, state = store.profile_file("op-1"), {"trust": 0.25, "history": np.arange(3.0), "name": "é"}
    store.write(file, dump_state(state))
    content = bytearray(file.read_bytes())
    place = data.draw(st.integers(len('{"format":1'), len(content) - 2))
    content[place:] = data.draw(st.sampled_from([b"", bytes([content[place] ^ 1]) + content[place + 1 :]]))
    file.write_bytes(content)
    read = store.read(file)
    if read is None:
        assert [aside.read_bytes() for aside in file.parent.iterdir()] == [content] and not file.exists()
    else:
        assert dump_state(read) == dump_state(state)


def test_a_file_of_a_newer_version_is_left_alone(tmp_path):
    file = tmp_path / "profile.json"
    file.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer opstate"):
        Store(tmp_path).read(file)
    assert file.exists()


def test_one_station_runs_once_from_a_folder(tmp_path):
    running = Run(tmp_path, 0)
    with pytest.raises(UserError, match="already running"):
        Run(tmp_path, 0)
    running.crash()


def test_forget_erases_one_operator_and_keeps_the_others(tmp_path):
    run = Run(tmp_path, 0).apply(*(e for name in ("op-1", "op-2", "op-3") for e in (Operator(operator=name), FAILURE)))
    shaken = run.save().trust
    for name in ("op-1", "op-2"):
        (tmp_path / "recordings" / name / "take").mkdir(parents=True)
        (tmp_path / "recordings" / name / "take" / "recording.xdf").write_text("raw")
    assert len(forget(run.settings, "op-1")) == 2
    with pytest.raises(UserError, match="sign them out"):
        forget(run.settings, "op-3")
    run.crash()
    forget(run.settings, "op-3")
    left = everything_in(tmp_path)
    assert "op-1" not in left and "op-3" not in left and "op-2/take" in left
    again = Run(tmp_path, 1)
    assert again.engine.operator is None
    assert again.apply(Operator(operator="op-2")).trust == shaken != again.apply(Operator(operator="op-3")).trust


@pytest.mark.parametrize("name", ["", ".", "..", "../stations", "/"])
def test_forget_stays_in_its_folder(tmp_path, name):
    with pytest.raises(UserError, match="cannot be an operator"):
        forget(parse_settings({"state_dir": str(tmp_path)}), name)
