"""BIDS folders as mne-bids and other tools write them, and files that only MNE reads."""

import gzip
import json

import mne
import mne_bids
import numpy as np
import pytest

from firmware_bridge.chunks import EegChunk, GazeChunk
from firmware_bridge.files import bids, open_recording
from tests.support import recordings as made
from tests.support.recordings import joined

pytestmark = pytest.mark.filterwarnings("ignore")

EEG = made.eeg(4, channels=5)


def simulated_raw():
    info = mne.create_info([*made.FOUR, "Cz"], 250, "eeg")
    raw = mne.io.RawArray(EEG.T * 1e-6, info, first_samp=1000, verbose="error")
    return raw.set_annotations(mne.Annotations([1, 2], 0, ["good", "bad"]))


@pytest.fixture
def path(tmp_path):
    place = mne_bids.BIDSPath("01", "a", "sums", datatype="eeg", root=tmp_path)
    options = {"format": "BrainVision", "allow_preload": True, "verbose": "error"}
    return mne_bids.write_raw_bids(simulated_raw(), place, event_id={"good": 1, "bad": 2}, **options).fpath


def test_channels_tsv_says_what_is_eeg_and_triggers_name_a_value_or_a_trial_type(path, tmp_path):
    channels = next(path.parent.glob("*_channels.tsv"))
    channels.write_text(channels.read_text("utf-8").replace("Cz\tEEG", "Cz\tECG"), "utf-8")
    assert bids.recordings(tmp_path) == [("01", "ses-a_task-sums", path)]
    for given in (path, path.parent, tmp_path):
        recording = open_recording(given, triggers={"1": "trial", "bad": {"type": "queue", "length": 1}})
        assert [(each.time, each.event.type) for each in recording.events] == [(1, "trial"), (2, "queue")]
    np.testing.assert_allclose(joined(recording).samples_uv, EEG[:, :4], atol=1e-4)


def test_a_studys_own_columns_do_not_spoil_its_markers(path):
    next(path.parent.glob("*_events.tsv")).write_text("onset\tduration\ttype\tvalue\n1\t0\tstimulus\t7\nn/a\t0\tx\t8\n")
    recording = open_recording(path)
    assert (recording.problems, [marker.text for marker in recording.markers()]) == ((), ["7"])


def test_a_block_takes_its_rows_duration(path):
    next(path.parent.glob("*_events.tsv")).write_text("onset\tduration\ttype\tname\tload\n1\t2.5\tblock\tsums\tHigh\n")
    ((event, time, *_),) = open_recording(path).events
    assert (time, event.name, event.load, event.duration_s) == (1, "sums", "high", 2.5)


@pytest.mark.parametrize("origin", [["top", "left"], ["center", "center"]])
def test_each_eyes_table_joins_the_eeg_with_inherited_metadata(path, tmp_path, origin):
    times, pixels, pupil = made.gaze(3, 500)
    stored = pixels if origin[0] == "top" else (pixels - (960, 540)) * (1, -1)
    screen = {
        "ScreenDistance": 0.65,
        "ScreenOrigin": origin,
        "ScreenResolution": [1920, 1080],
        "ScreenSize": [0.528, 0.297],
    }
    (tmp_path / "task-sums_events.json").write_text(json.dumps({"StimulusPresentation": screen}))
    shared = {"PhysioType": "eyetrack", "SamplingFrequency": 500, "StartTime": 0.25, "x_coordinate": {"Units": "pixel"}}
    shared |= {
        "Columns": ["timestamp", "x_coordinate", "y_coordinate", "pupil_size"],
        "y_coordinate": {"Units": "pixel"},
    }
    (tmp_path / "task-sums_physio.json").write_text(json.dumps(shared | {"pupil_size": {"Description": "Pupil area"}}))
    for count, eye in enumerate(("left", "right"), 1):
        stem = path.parent / f"sub-01_ses-a_task-sums_recording-eye{count}_physio"
        rows = np.c_[7e6 + times * 1000, stored, np.pi * (count * pupil / 2) ** 2].tolist()
        text = "".join("\t".join(map(str, row)).replace("nan", "n/a") + "\n" for row in rows)
        stem.with_suffix(".tsv.gz").write_bytes(gzip.compress(text.encode()))
        stem.with_suffix(".json").write_text(json.dumps({"RecordedEye": eye}))
    recording = open_recording(tmp_path)
    gaze = joined(recording, GazeChunk)
    assert (gaze.layout.eyes, joined(recording, EegChunk).times[0]) == (("left", "right"), 0)
    np.testing.assert_allclose(gaze.times, times + 0.25, atol=1e-6)
    np.testing.assert_allclose(gaze.position_deg[:, 1], made.degrees(pixels), atol=1e-6)
    np.testing.assert_allclose(gaze.pupil, np.c_[pupil, 2 * pupil], atol=1e-6)


def test_a_start_time_on_the_trackers_own_clock_is_the_recordings_start(path):
    stem = path.parent / "sub-01_ses-a_task-sums_recording-eye1_physio"
    described = {"PhysioType": "eyetrack", "SamplingFrequency": 500, "StartTime": 767_979, "RecordedEye": "left"}
    described |= {"Columns": ["timestamp", "x_coordinate", "y_coordinate"], "SampleCoordinateUnits": "pixel"}
    stem.with_suffix(".json").write_text(json.dumps(described))
    rows = "".join(f"{767_979 + 2 * n}\t960\t540\n" for n in range(500))
    stem.with_suffix(".tsv.gz").write_bytes(gzip.compress(rows.encode()))
    np.testing.assert_allclose(joined(open_recording(path, gaze=made.SCREEN), GazeChunk).times, np.arange(500) / 500)


@pytest.mark.parametrize("name", ["r_raw.fif", "r_raw.fif.gz"])
def test_fif_with_a_trigger_channel_and_a_late_first_sample(tmp_path, name):
    raw, codes = simulated_raw(), np.zeros((1, 1000))
    codes[0, 750:760] = 9
    trigger = mne.io.RawArray(codes, mne.create_info(["STI 014"], 250, "stim"), first_samp=1000, verbose="error")
    raw.add_channels([trigger]).save(tmp_path / name, verbose="error")
    recording = open_recording(tmp_path / name)
    np.testing.assert_allclose(joined(recording).samples_uv, EEG, atol=1e-4)
    assert [(marker.time, marker.text) for marker in recording.markers()] == [(1, "good"), (2, "bad"), (3, "9")]


@pytest.mark.parametrize("with_eeg", [True, False])
def test_eye_tracking_as_mne_bids_writes_it(tmp_path, with_eeg):
    if not hasattr(mne_bids, "physio"):
        pytest.skip("this mne-bids writes no eye-tracking")
    _, pixels, pupil = made.gaze(4, 250)
    names = {"x": ("eyegaze", "px", "left", "x"), "y": ("eyegaze", "px", "left", "y"), "p": ("pupil", "au", "left")}
    raw = mne.io.RawArray(np.c_[pixels, pupil].T, mne.create_info(list(names), 250), first_samp=1000, verbose="error")
    mne.preprocessing.eyetracking.set_channel_types_eyetrack(raw, names)
    raw = simulated_raw().add_channels([raw], force_update_info=True) if with_eeg else raw
    raw.set_annotations(mne.Annotations([1], 0, ["good"]))
    unused = dict.fromkeys(["positions", "offsets", "gaze"], np.zeros((1, 2)))
    screen = {"screen_size": (0.528, 0.297), "screen_distance": 0.65, "screen_resolution": (1920, 1080)}
    calibration = mne.preprocessing.eyetracking.Calibration(
        onset=0, model="HV3", eye="left", avg_error=0.1, max_error=0.2, **unused, **screen
    )
    calibration["screen_origin"] = ["top", "left"]
    kind = (
        {"datatype": "eeg"}
        if with_eeg
        else {"datatype": "beh", "recording": "eye1", "suffix": "physio", "extension": ".tsv.gz"}
    )
    options = {"format": "BrainVision" if with_eeg else "auto", "allow_preload": True, "verbose": "error"}
    mne_bids.write_raw_bids(
        raw, mne_bids.BIDSPath("01", task="a", root=tmp_path, **kind), eyetrack_calibration=calibration, **options
    )
    recording = open_recording(tmp_path)
    assert (recording.signals, [each.time for each in recording.markers()]) == (("eeg", "gaze")[1 - with_eeg :], [1])
    np.testing.assert_allclose(joined(recording, GazeChunk).position_deg[:, 0], made.degrees(pixels), atol=1e-6)
