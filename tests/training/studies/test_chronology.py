"""The time since the baseline, across a person's separate files."""

from datetime import time

import numpy as np
import pytest

from tests.support.studies import write_edf
from training.studies.chronology import time_since_baseline
from training.studies.folders import open_study


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        ({"easy": 9, "hard": 2, "rest": 0}, [545, 125, 5]),
        ({"easy": 0, "hard": 0, "rest": 0}, [5, 5, 5]),
        ({"easy_run-2": 0, "hard_run-1": 0, "rest": 0}, [45, 25, 5]),
        ({"easy_run-1": 0, "hard_run-1": 0, "rest": 0}, [5, 5, 5]),
        ({"level1": 0, "level2": 0, "rest": 0}, [5, 5, 5]),
        ({"day1_rest": 0, "day1_task": 1, "day2_rest": 30, "day2_task": 32}, [5, 65, 5, 125]),
    ],
    ids=["dated", "anonymised", "numbered", "numbered alike", "numbered conditions", "two baselines"],
)
def test_it_runs_on_across_files_whose_order_is_known(tmp_path, minutes, expected):
    for name, minute in minutes.items():
        write_edf(tmp_path / "ann" / f"{name}.edf", starttime=time(10, minute))
    (tmp_path / "study.toml").write_text('baseline.recording = "*rest"')
    study = open_study(tmp_path, hashed=False)
    elapsed = time_since_baseline(study, np.arange(len(minutes)), np.full(len(minutes), 5.0))
    assert elapsed.tolist() == expected
