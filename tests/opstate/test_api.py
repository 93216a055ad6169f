"""`import opstate`, and `opstate replay --csv` beside it."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import opstate
from tests import support

EVENTS = """time,type,operator,id,automation_correct,trust,opted_out
1,trial,=A1,7,true,,
2,report,=A1,,,0.3,
3,decision,=A1,8,,,true
"""


def test_importing_it_loads_nothing_heavy():
    script = "import opstate, sys; print({'numpy', 'pandas', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("name", [name for name in opstate.__all__ if name != "__version__"])
def test_every_name_has_a_docstring_and_stands_in_the_manual(name):
    assert getattr(opstate, name).__doc__
    assert f"`{name}" in (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def test_replay_gives_a_table_and_the_command_gives_the_same_with_text_kept_as_text(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    table = opstate.replay(tmp_path / "events.csv")
    trust = table[(table.topic == "trust") & table.valid]
    assert trust.time.tolist() == [1, 2] and (trust.interval_low < trust.value).all()
    assert table[table.topic == "confidence"][["event", "review", "value"]].to_numpy().tolist() == [[8, True, 0.0]]
    printed = pd.read_csv(io.StringIO(support.opstate("replay", tmp_path / "events.csv", "--csv").stdout))
    assert printed.value.tolist() == pytest.approx(table.value.tolist(), nan_ok=True)
    assert set(printed.operator) == {"'=A1"} and set(table.operator) == {"=A1"}


def test_a_study_replays_each_recording_in_turn(tmp_path):
    for name, trust in (("p1", 0.1), ("p2", 0.9)):
        (tmp_path / name / "day").mkdir(parents=True)
        (tmp_path / name / "day" / "events.csv").write_text(f"time,type,trust\n5,report,{trust}\n")
    last = opstate.replay(tmp_path).query("topic == 'trust' and valid").groupby("operator").last()
    assert last.value["p1"] < 0.5 < last.value["p2"] and set(last.recording) == {"day"} and set(last.time) == {5}
