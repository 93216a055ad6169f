"""Other versions and options of the vendors' programs, with simulated samples."""

import edfio
import numpy as np
import pandas
import pytest

from firmware_bridge import UserError
from firmware_bridge.files import open_recording
from tests.support import recordings as made
from tests.support.recordings import SCREEN, joined, write_table
from tests.support.vendor_streams import EMOTIV, UNICORN

EEG = made.eeg(4, 250, 8)
COUNT = np.arange(len(EEG))
CODES = 5 * (COUNT == 500)
NUMBERED = [f"EEG {n}" for n in range(1, 9)]
OTHERS = ["ACC X", "ACC Y", "ACC Z", "GYR X", "GYR Y", "GYR Z", "CNT", "BAT", "VALID", "DT", "Status"]
RECORDED = np.c_[EEG, np.zeros((len(EEG), 6)), COUNT, np.tile([93, 1, 4], (len(EEG), 1)), CODES]


def assert_eeg(path, rate_hz, markers, samples=EEG, sites=None):
    recording = open_recording(path)
    chunk = joined(recording)
    np.testing.assert_allclose(chunk.samples_uv, samples, atol=0.01)
    assert (chunk.layout.rate_hz, [(round(each.time, 2), each.text) for each in recording.markers()]) == (
        rate_hz,
        markers,
    )
    assert sites is None or list(chunk.layout.channels) == sites


@pytest.mark.parametrize("headed", [True, False])
@pytest.mark.parametrize(
    ("header", "values"), [([*NUMBERED, "Trig"], np.c_[EEG, CODES]), (NUMBERED + OTHERS, RECORDED)]
)
def test_unicorn_recorder_with_and_without_headings_and_its_other_signals(tmp_path, header, values, headed):
    path = tmp_path / "UnicornRecorder_20240101_100000.csv"
    np.savetxt(path, values, "%f", ", ", header=",".join(header) if headed else "", comments="")
    assert_eeg(path, 250, [(2.0, "5")], sites=UNICORN)


def test_numbered_channels_are_no_unicorn_without_its_name_or_beside_another_programs_columns(tmp_path):
    np.savetxt(tmp_path / "bare.csv", EEG, "%f", ",")
    timed = write_table(tmp_path / "timed.csv", ["t", *NUMBERED], np.c_[COUNT / 500, EEG].tolist())
    for path in (tmp_path / "bare.csv", timed):
        with pytest.raises(UserError, match="no known format"):
            open_recording(path)


def test_a_renamed_unicorn_bdf_keeps_its_sites(tmp_path):
    signals = [
        edfio.BdfSignal(row, 250, label=label, physical_dimension="uV" if label in NUMBERED else "", **limits)
        for label, row in zip(NUMBERED + OTHERS, RECORDED.T, strict=True)
        for limits in [{} if label in NUMBERED else {"physical_range": (-(2**23), 2**23 - 1)}]
    ]
    edfio.Bdf(signals).write(tmp_path / "p1.bdf")
    assert_eeg(tmp_path / "p1.bdf", 250, [(2.0, "5")], sites=UNICORN)


@pytest.mark.parametrize("after", [[], [" chan:17", " units:emotiv"]])
def test_emotivs_title_may_end_with_its_labels_and_space_them_twice(tmp_path, after):
    samples = made.eeg(4, 128, 14)
    title = ["title:a", " sampling:128", f" labels:COUNTER  INTERPOLATED {' '.join(EMOTIV)} MARKER", *after]
    table = [[n % 128, 0, *row, 3 * (n == 128)] for n, row in enumerate(samples.tolist())]
    assert_eeg(write_table(tmp_path / "r.csv", title, table), 128, [(1.0, "3")], samples, EMOTIV)


@pytest.mark.parametrize(("index", "header", "width"), [(True, True, 24), (False, True, 24), (False, False, 23)])
def test_brainflow_saved_through_pandas_or_from_before_its_marker_column(tmp_path, index, header, width):
    values = np.c_[COUNT % 256, EEG, np.zeros((len(EEG), 13)), 1.7e9 + COUNT / 250, CODES]
    pandas.DataFrame(values[:, :width]).to_csv(tmp_path / "r.csv", index=index, header=header)
    assert_eeg(tmp_path / "r.csv", 250, [(2.0, "5")] if width == 24 else [])


def test_any_table_that_ends_with_unix_time_is_not_brainflows(tmp_path):
    np.savetxt(tmp_path / "r.csv", np.c_[EEG[:, :6], 1.7e9 + COUNT / 250], "%f", ",")
    with pytest.raises(UserError, match="no known format"):
        open_recording(tmp_path / "r.csv")


def test_openvibe_before_version_2(tmp_path):
    table = [[f"{n / 250:e}", *row, "" if n else 250] for n, row in enumerate(EEG.tolist())]
    header = ["Time (s)", *(f"Channel {n}" for n in range(1, 9)), "Sampling Rate"]
    assert_eeg(write_table(tmp_path / "r.csv", header, table, ";"), 250, [])


def test_gazepoint_states_its_clocks_frequency_and_its_fixations_are_no_samples(tmp_path):
    header = ["TIME(2020/01/01 10:00:00.000)", "TIMETICK(f=3515654)", "BPOGX", "BPOGY", "BPOGV"]
    table = [[n % 120 / 60, 10**12 + round(n / 60 * 3515654), 0.5, 0.5, 1] for n in range(240)]
    recording = open_recording(write_table(tmp_path / "r.csv", header, table), gaze=SCREEN)
    np.testing.assert_allclose(joined(recording).times, np.arange(240) / 60, atol=1e-6)
    with pytest.raises(UserError, match="holds fixations"):
        open_recording(write_table(tmp_path / "r.csv", header, table[::10]), gaze=SCREEN)


def test_begaze_without_its_category_group(tmp_path):
    header = ["RecordingTime [ms]", "Category Left", "Point of Regard Left X [px]", "Point of Regard Left Y [px]"]
    table = [[0, "Separator", "-", "-"], *([20 * n, "Fixation", 960, 540] for n in range(100))]
    assert open_recording(write_table(tmp_path / "r.txt", header, table, "\t"), gaze=SCREEN).streams[0].samples == 100


def test_tobii_glasses_give_angles_from_the_head_and_need_no_screen(tmp_path):
    header = ["Recording timestamp", "Sensor", "Gaze point X", "Gaze point Y", *(f"Gaze point 3D {a}" for a in "XYZ")]
    eye, gyro = ["Eye Tracker", 1100, 400, -100, 100, 1000, 3.5], ["Gyroscope", *[""] * 6]
    table = [row for n in range(100) for row in ([10 * n, *eye], [10 * n + 3, *gyro])]
    chunk = joined(open_recording(write_table(tmp_path / "r.tsv", [*header, "Pupil diameter left"], table, "\t")))
    assert (chunk.layout.head_mounted, chunk.layout.rate_hz, len(chunk.times)) == (True, 100, 100)
    np.testing.assert_allclose(chunk.position_deg[0, 0], [5.71, -5.68], atol=0.01)  # to the right, and up


def test_a_neon_folder_of_gaze_on_a_surface(tmp_path):
    header = ["timestamp [ns]", *(f"gaze position on surface {axis} [normalized]" for axis in "xy")]
    write_table(tmp_path / "gaze.csv", header, [[17 * 10**17 + n * 5 * 10**6, 0.75, 0.25] for n in range(100)])
    for name in ("sections.csv", "surface_positions.csv", "enrichment_info.txt"):
        (tmp_path / name).write_text("a,b\n1,2\n")
    position = joined(open_recording(tmp_path, gaze=SCREEN)).position_deg
    np.testing.assert_allclose(position[:1, 0], made.degrees(np.array([[1440.0, 270.0]])))


def test_pupil_cores_2d_calibration_is_noted_to_give_no_position(tmp_path):
    header = ["gaze_timestamp", "confidence", "norm_pos_x", *(f"gaze_point_3d_{a}" for a in "xyz"), "gaze_normal0_x"]
    path = write_table(tmp_path / "gaze_positions.csv", header, [[n / 120, 1, 0.5, *[""] * 4] for n in range(100)])
    assert "position are empty" in open_recording(path).notes[0]


def test_gaze_whose_ticks_a_spreadsheet_rounded_goes_by_its_other_clock_or_is_refused(tmp_path):
    header = ["TIME(2020/01/01 10:00:00.000)", "TIMETICK(f=10000000)", "BPOGX", "BPOGY"]
    table = [[n / 60, f"{1.23e12 + n / 60 * 1e7:.5E}", 0.5, 0.5] for n in range(240)]
    recording = open_recording(write_table(tmp_path / "r.csv", header, table), gaze=SCREEN)
    np.testing.assert_allclose(joined(recording).times, np.arange(240) / 60, atol=1e-6)
    with pytest.raises(UserError, match="times rounded"):
        open_recording(write_table(tmp_path / "r.csv", header[1:], [row[1:] for row in table]), gaze=SCREEN)


def test_a_table_of_sites_in_unix_milliseconds(tmp_path):
    sites = ["CP3", "C3", "F5", "PO3", "PO4", "F6", "C4", "CP4"]
    table = np.c_[1.7e12 + 4 * COUNT, EEG].tolist()
    assert_eeg(write_table(tmp_path / "r.csv", ["timestamp", *sites], table), 250, [], sites=sites)


def test_data_viewers_average_of_the_eyes(tmp_path):
    header = ["TRIAL_INDEX", "TIMESTAMP", "AVERAGE_GAZE_X", "AVERAGE_GAZE_Y"]
    path = write_table(tmp_path / "r.txt", header, [[1, 2 * n, 960, 540] for n in range(100)], "\t")
    np.testing.assert_allclose(joined(open_recording(path, gaze=SCREEN)).position_deg, np.zeros((100, 1, 2)))
