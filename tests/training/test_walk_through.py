import json
import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")


def blocks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, flags=re.DOTALL))


def test_the_page_records_trains_deploys_and_uses_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")

    done = subprocess.run(["bash", "-eo", "pipefail", "-c", blocks("sh")], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    card = json.loads(Path("models/our-eeg/card.json").read_text())
    assert card["data"]["origin"] == "simulated"
    assert card["evaluation"]["beats_baseline"] is True
    assert f'eeg-workload = "{tmp_path.resolve()}/models/our-eeg"' in done.stdout
    newcomer = json.loads(re.search(r"^\{$.*?^\}$", done.stdout, flags=re.DOTALL | re.MULTILINE)[0])
    assert newcomer["auc"] > 0.8
    message = json.loads(done.stdout.splitlines()[-1])
    assert message["valid"]
    assert newcomer["model"] in message["models"]
    assert newcomer["model"].startswith("our-eeg@")

    exec(blocks("python"), {})
    assert Path("models/our-trust/report.html").is_file()
