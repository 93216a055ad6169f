import json
import re
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

from edge.assembly import load_models
from edge.estimates.cards import read_model, shipped_names
from edge.settings import load_settings
from firmware_bridge import UserError
from training import export, parallel
from training.cli import opstate_train
from training.folder import write_model
from training.models import MODELS, find_recipe
from training.models.base import Trained
from training.models.windows import Windows
from training.reports.sections import Plot, Section, Table
from training.shipped.eegmat import read_eegmat
from training.shipped.rebuild import BUILDERS, rebuild
from training.studies.simulated import SIMULATED, record_study, simulated_study
from training.workbench import evaluate, train

SMALL = {"channels": 8, "eeg_rate_hz": 125, "gaze_rate_hz": 60}
QUICK = {"confidence": ["--no-eeg"], "coupled": ["--starts", "4"], "workload-dynamics": ["--starts", "3"]}
STUB = Trained("A stand-in.", {}, {"model.json": b"{}"}, {"beats_baseline": False}, SIMULATED)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    record_study(folder, people=3, duration_s=150, jobs=1, **SMALL)
    (folder / "study.toml").unlink()  # the recordings themselves have to show that they are simulated
    return folder


def run(*arguments):
    result = CliRunner().invoke(opstate_train, [*map(str, arguments), "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_is_scored_and_loads_with_the_printed_settings(model, study, tmp_path, monkeypatch):
    monkeypatch.setattr("training.reports.page._picture", lambda plot: "")  # the recipes' own tests draw them
    monkeypatch.chdir(tmp_path)
    printed = run(model, study, "--out", model, *QUICK.get(model, []))

    card = read_model(tmp_path / model).card
    metric = "auc" if "auc" in card.evaluation else "rmse"
    assert {"split", f"baseline_{metric}", "beats_baseline"} <= set(card.evaluation)
    assert (card.data.origin, card.data.people) == ("simulated", 3)
    assert card.name not in shipped_names()
    scored = json.loads(run("evaluate", model, study))
    assert scored["model"].startswith(f"{card.name}@")
    assert scored[metric] == pytest.approx(card.evaluation[metric], abs=0.35)
    for settings, used in ((printed, False), (printed.replace("# allow", "allow"), True)):
        (tmp_path / "station.toml").write_text(settings)
        assert (model in load_models(load_settings(tmp_path / "station.toml"), ["eeg", "gaze"]).loaded) is used


def test_a_seed_repeats(tmp_path):
    study = simulated_study(3, 120, eeg_rate_hz=None, gaze_rate_hz=60)
    folders = []
    for _ in range(2):
        train("pupil-workload", study, tmp_path / "model", seed=3, jobs=1)
        folders.append({path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()})
    assert folders[0] == folders[1]
    graph = onnx.load_from_string(folders[0]["model.onnx"])
    assert graph.ir_version == 8
    assert max(entry.version for entry in graph.opset_import) <= 17
    assert evaluate(tmp_path / "model", study, jobs=1)["auc"] > 0.8


@pytest.mark.parametrize("operators", [["simulated-1"], []])
def test_one_person_or_two_are_scored_on_blocks_of_time(tmp_path, operators):
    study = simulated_study(2, 300, eeg_rate_hz=None, gaze_rate_hz=60)
    with pytest.raises(UserError, match="too few people"):
        train("trust-dynamics", study, tmp_path / "model", operators=operators, jobs=1)
    card = train("pupil-workload", study, tmp_path / "model", operators=operators, jobs=1)
    assert "only on the people it was trained on" in (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert card.evaluation["split"].startswith("blocks of time held out")
    assert card.evaluation["auc"] > 0.8


def test_shuffled_labels_of_real_eeg_seldom_beat_the_baseline(data, monkeypatch):
    """Rest and arithmetic do differ, so every swap of a person's two labels leaves something to be learnt."""
    monkeypatch.setattr("training.models.windows.sklearn_to_onnx", lambda *_: b"")
    study = read_eegmat(data)
    study = study.only(list(study.people)[:6])
    recipe = replace(
        find_recipe("eeg-workload"), candidates=lambda seed: {"": LogisticRegression(C=0.003)}, explain=None
    )
    windows = Windows(*(column[::4] for column in recipe.windows(study)))
    person = np.unique(windows.people, return_inverse=True)[1]
    swaps = (np.random.default_rng(seed).integers(2, size=6)[person] for seed in range(100))
    cards = [recipe.fit(study, windows._replace(labels=windows.labels ^ swap)).evaluation for swap in swaps]
    assert sum(card["beats_baseline"] for card in cards) <= 10


def test_an_export_that_answers_differently_is_refused():
    rows = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    fitted = LogisticRegression().fit(rows, rows[:, 0] > 0)
    graph = onnx.load_from_string(export.sklearn_to_onnx(fitted, rows))
    with pytest.raises(UserError, match="differs from the trained one"):
        export.checked_onnx(graph, [rows], fitted.predict_proba(rows) + 0.001)


def test_only_a_model_is_replaced_and_only_by_a_whole_one(tmp_path):
    folder = tmp_path / "model"
    write_model(STUB, "coupled", "first", folder)
    failing = STUB._replace(sections=[Section("", [Plot(lambda figure: 1 / 0, "")])])
    with pytest.raises(ZeroDivisionError):
        write_model(failing, "coupled", "second", folder)
    assert list(tmp_path.iterdir()) == [folder]
    (folder / "notes.txt").write_text("mine")
    for place in (folder, tmp_path, folder / "notes.txt"):
        with pytest.raises(UserError, match="give --out a new"):
            write_model(STUB, "coupled", "second", place)
    assert read_model(folder).card.name == "first"
    with pytest.raises(UserError, match="already there"):
        record_study(folder)


def test_the_report_keeps_text_as_text_and_fetches_nothing(tmp_path):
    name = "<script>$\\frac$</script>"
    parts = [f"`{name}`", Table([name], [[name]], name), Plot(lambda figure: figure.suptitle(name), name)]
    write_model(STUB._replace(sections=[Section(name, parts)]), "coupled", name, tmp_path / "model")
    page = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"]


def test_rebuild_knows_every_shipped_model_and_gives_the_same_files(tmp_path):
    assert sorted(BUILDERS) == shipped_names()
    (card,) = rebuild(tmp_path, tmp_path / "out", only=["williams2023"], jobs=1)
    assert card.files == read_model("williams2023").card.files
    with pytest.raises(UserError, match="chong2022"):
        list(rebuild(tmp_path, tmp_path / "out", only=["coupled"], jobs=1))


def test_work_in_other_processes_keeps_its_order():
    with joblib.parallel_config(n_jobs=2):
        assert parallel.each(lambda n: n * n, range(6), "Squaring") == [0, 1, 4, 9, 16, 25]


def test_help_needs_no_extra_and_the_rest_says_what_to_install():
    script = "import sys; sys.modules.update(numpy=None, sklearn=None); from training.cli import main; main()"
    helped, refused = (
        subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
        for words in (["--help"], ["coupled", "study", "--out", "model"])
    )
    assert all(model in helped.stdout for model in MODELS)
    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert 'pip install ".[train]"' in refused.stderr
