import numpy as np
import pytest

from firmware_bridge import UserError
from firmware_bridge.chunks import EegChunk, GazeChunk
from firmware_bridge.events import Marker
from firmware_bridge.files import open_recording
from firmware_bridge.files.alignment import shift_between
from tests.support import recordings as made
from tests.support.recordings import SCREEN, joined


@pytest.fixture
def tracker(tmp_path):
    """It has the code 7 one second in."""
    return made.write_eyelink(tmp_path / "a.asc", *made.gaze(2, 500))


def test_a_shared_marker_aligns_two_files_and_plays_once(tmp_path, tracker):
    made.write_edf(tmp_path / "b.edf", made.eeg(6), annotations=[(3.5, "7")])
    (tmp_path / "c.jsonl").write_text('{"type": "baseline", "time": 1}')
    recording = open_recording(tmp_path, gaze=SCREEN, triggers={"7": "prompt"})
    assert joined(recording, EegChunk).times[0] == 0
    assert joined(recording, GazeChunk).times[0] == pytest.approx(2.5)
    assert [(arrival.event.type, arrival.time) for arrival in recording.events] == [("baseline", 1), ("prompt", 3.5)]


def test_without_one_they_need_an_offset(tmp_path, tracker):
    files = [tracker, made.write_edf(tmp_path / "b.edf", made.eeg(6))]
    with pytest.raises(UserError, match=r"--offset a\.asc=SECONDS"):
        open_recording(files, gaze=SCREEN)
    with pytest.raises(UserError, match=r"one of a\.asc, b\.edf"):
        open_recording(files, gaze=SCREEN, offsets={"c.asc": 1})
    assert joined(open_recording(files, gaze=SCREEN, offsets={"a.asc": 1.5}), GazeChunk).times[0] == 1.5


def test_two_files_from_one_headset_play_in_turn_as_one_stream(tmp_path):
    files = [made.write_edf(tmp_path / name, made.eeg(4)) for name in ("task.edf", "rest.edf")]
    recording = open_recording(files, offsets={"task.edf": 10})
    assert len({item.layout for item in recording.items() if isinstance(item, EegChunk)}) == 1
    assert joined(recording).times[[999, 1000]] == pytest.approx([3.996, 10])
    with pytest.raises(UserError, match="overlap"):
        open_recording(files, offsets={"task.edf": 2})


def test_repeated_codes_align_only_where_one_shift_fits():
    def markers(times, text="1"):
        return [Marker(time, text) for time in times]

    uneven = np.cumsum(np.random.default_rng(0).uniform(1, 3, 60))
    assert shift_between(markers(uneven, "S  1"), markers(uneven[20:50] - 33.3)) == pytest.approx(33.3)
    assert shift_between(markers(np.arange(60.0)), markers(np.arange(30.0))) is None
    assert shift_between(markers(uneven), markers(uneven * 1.3)) is None
    assert shift_between(markers([0], "Recording starts"), markers([0], "Recording starts")) is None
