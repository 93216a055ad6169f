"""Small studies on disk, and the documented blocks of the manual."""

import re
from pathlib import Path

from click.testing import CliRunner

from training.cli import opstate_train

ROOT = Path(__file__).parents[2]
SMALL = {"channels": 8, "eeg_rate_hz": 125, "gaze_rate_hz": 60}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def run(*arguments):
    """`opstate-train` in this process and on one core. It returns what was printed."""
    result = CliRunner().invoke(opstate_train, [*map(str, arguments), "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
