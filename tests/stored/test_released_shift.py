"""A simulated shift that 0.1.0 recorded in two files, with the models that it trained and what it published."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from edge import replay
from edge.settings import parse_settings

SHIFT = Path(__file__).parent / "0.1.0" / "shift"
FILES = sorted(SHIFT.glob("state/recordings/*/*/recording.xdf"))
PUBLISHED = json.loads((SHIFT / "published.json").read_text())
SECOND_FILE_S = 45


def replayed(files, **models):
    table = msgspec.toml.decode((SHIFT / "station.toml").read_text())
    settings = parse_settings({**table, "models": {**table["models"], **models}}, SHIFT)
    recording = replay.open_files(settings, files)
    values = {}
    for message in replay.estimates(replay.engine_for(recording, settings), recording.items()):
        if message.valid and message.evidence:
            values.setdefault(message.topic, []).append((message.time - 1000, message.value))
    return values


def assert_same(now, then):
    """Each value of then has one of now within 0.3 s of it, and within 0.05."""
    times, values = np.array(now).T
    for time, value in then:
        nearest = np.abs(times - time).argmin()
        assert abs(times[nearest] - time) < 0.3, f"no estimate at {time} s"
        assert values[nearest] == pytest.approx(value, abs=0.05), f"at {time} s"


@pytest.mark.parametrize(("files", "name"), [(FILES, "run"), (FILES[1:], "second_file")])
def test_the_run_and_its_second_file_alone_replay_to_the_same_values(files, name):
    values = replayed(files)
    for topic, then in PUBLISHED[name].items():
        # A file alone lacks the prompts and the signal of the seconds before it.
        settled = name == "second_file" and topic in ("workload", "confidence")
        assert_same(values[topic], [pair for pair in then if not settled or pair[0] > SECOND_FILE_S + 5])


@pytest.mark.parametrize(("signal", "other"), [("eeg", "pupil"), ("pupil", "eeg")])
def test_each_workload_model_gives_the_same_values(signal, other):
    assert_same(replayed(FILES, **{f"{other}-workload": "none"})["workload"], PUBLISHED[signal])
