"""Other tools' XDF files, against pyxdf's own reading of them."""

import struct

import numpy as np
import pytest
import pyxdf

from firmware_bridge.files import open_recording, spool
from tests.support import recordings as made
from tests.support.recordings import FOUR, joined

BOUNDARY = b"\x01\x12\x05\x00" + bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")
SAMPLES = struct.pack("<BQH", 8, 2 + 4 + 2 + 50 * 41, 3)  # how each chunk of 50 samples opens


def write(path, stamps, values, labels=FOUR):
    return made.write_xdf(path, ("amp", "EEG", 250, stamps, values, [{"label": label} for label in labels], 9))


def test_samples_that_wait_on_disk_are_those_of_pyxdf(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1000)
    path = write(tmp_path / "r.xdf", 50 + np.arange(1000) / 250, made.eeg(4))
    np.testing.assert_array_equal(joined(open_recording(path)).samples_uv, pyxdf.load_xdf(path)[0][0]["time_series"])


def test_reading_goes_on_from_the_boundary_after_damage(tmp_path):
    path = write(tmp_path / "r.xdf", 50 + np.arange(1000) / 250, made.eeg(4))
    parts = path.read_bytes().split(SAMPLES)
    path.write_bytes((BOUNDARY + SAMPLES).join(parts[:5]) + b"\x77" + (BOUNDARY + SAMPLES).join(parts[5:]))
    recording = open_recording(path)
    np.testing.assert_array_equal(joined(recording).samples_uv, np.delete(made.eeg(4), slice(200, 250), axis=0))
    assert "damaged" in recording.notes[0]


@pytest.mark.parametrize("lost", [1, 40, 256, 300])
def test_a_counter_shows_what_bursts_of_stamps_hide(tmp_path, lost):
    numbers = np.r_[:2000, 2000 + lost : 5000]
    values = np.c_[made.eeg(20)[numbers], numbers % 256]
    path = write(tmp_path / "r.xdf", 50 + (numbers // 30 + 1) * 30 / 250, values, [*FOUR, "Sample Index"])
    steps = np.diff(joined(open_recording(path)).times) * 250
    assert np.flatnonzero(steps > 1.5).tolist() == [1999]
    assert steps[1999] == pytest.approx(lost + 1, abs=0.1 if lost < 256 else 3)


def test_a_counter_that_the_stamps_belie_is_not_believed(tmp_path):
    counter = np.arange(2000) % 129
    values = np.c_[made.eeg(8), np.where(counter == 128, 240, counter)]
    path = write(tmp_path / "r.xdf", 50 + np.arange(2000) / 250, values, [*FOUR, "Sample Index"])
    np.testing.assert_allclose(joined(open_recording(path)).times, np.arange(2000) / 250, atol=1e-6)
