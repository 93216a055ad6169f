"""Small studies on disk, and the documented blocks of the manual."""

import re
from pathlib import Path

import edfio
from click.testing import CliRunner

from tests.support.eeg import simulated_eeg
from training.cli import opstate_train

ROOT = Path(__file__).parents[2]
SMALL = {"channels": 8, "eeg_rate_hz": 125, "gaze_rate_hz": 60}
CHANNELS = ("Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2")
RATE_HZ = 128


def write_edf(path, duration_s=20, starttime=None):
    samples = simulated_eeg(CHANNELS, RATE_HZ, duration_s, offset_uv=0)
    signals = [
        edfio.EdfSignal(x, RATE_HZ, label=c, physical_dimension="uV") for c, x in zip(CHANNELS, samples.T, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf(signals, starttime=starttime).write(path)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def run(*arguments):
    """`opstate-train` in this process and on one core. It returns what was printed."""
    result = CliRunner().invoke(opstate_train, [*map(str, arguments), "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
