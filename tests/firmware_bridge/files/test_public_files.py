"""Files as real tools saved them."""

import json

import numpy as np
import pytest

from firmware_bridge import UserError
from firmware_bridge.files import open_recording
from firmware_bridge.files.contents import Options
from firmware_bridge.files.summary import summarise
from tests.support import opstate
from tests.support import recordings as made
from tests.support.recordings import SCREEN, joined

# The rate, the samples and the channels, which for gaze are three an eye.
FILES = {
    "bdf/test.bdf": (2048, 2048, 64),
    "bdf/test_bdf_stim_channel.bdf": (500, 5000, 3),
    "brainvision/test.vhdr": (1000, 7900, 26),
    "edf/MB0400FU.EDF": (200, 5800, 19),
    "edf/eegmat_original_Subject00_1.edf": (500, 91_000, 19),
    "edf/eegmat_original_Subject00_2.edf": (500, 31_000, 19),
    "edf/test.edf": (512, 3072, 128),
    "eeglab/test_raw_2021.set": (128, 1281, 3),
    "eyelink/eyelink_binocular_example.asc": (1000, 368, 6),
    "eyelink/eyelink_monocular_2khz_example.asc": (2000, 16, 3),
    "eyelink/eyelink_monocular_example.asc": (1000, 16, 3),
    "eyelink/eyelink_monocular_no_dummy_example.asc": (500, 297, 3),
    "muse/muselsl_p300.csv": (256, 30_732, 4),
    "openbci_gui/OpenBCI-sampleData-1-blinks-jawClench-alpha.txt": (250, 22_490, 8),
    "openbci_gui/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt": (250, 22_490, 8),
    "tobii_pro_lab/transition test Data Export.tsv": (60, 1106, 6),
    "tobii_sdk_csv/4Ctest.csv": (90, 453, 6),
    "tobii_sdk_json/gaze_data.json": (120, 68, 6),
    "tobii_studio/Testing_Data_Export.tsv": (120, 1584, 6),
    "xdf/bci_code_P001.xdf": (250, 66_950, 8),
    "xdf/clock_resets.xdf": (100, 27_815, 8),
    "xdf/minimal.xdf": (10, 9, 3),
}


@pytest.mark.parametrize("name", FILES)
def test_each_opens_with_its_rate_and_samples(data, name):
    stream = summarise(data / "formats" / name, Options())["streams"][0]
    assert (stream["rate_hz"], stream["samples"], len(stream["channels"])) == FILES[name]
    chunk = joined(open_recording(data / "formats" / name, gaze=SCREEN))
    assert len(chunk.times) == stream["samples"]
    assert (np.diff(chunk.times) >= 0).all()
    if stream["kind"] == "gaze":
        assert np.nanmedian(abs(chunk.position_deg)) < 25
        assert chunk.layout.pupil_unit == "arbitrary" or 2 < np.nanmedian(chunk.pupil) < 6


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith(("edf", "bdf", "brainvision", "eeglab"))])
def test_microvolts_agree_with_mne(data, name):
    import mne

    chunk = joined(open_recording(data / "formats" / name))
    theirs = mne.io.read_raw(data / "formats" / name, verbose="critical").get_data([0, 1, 2])
    np.testing.assert_allclose(chunk.samples_uv[:, :3], theirs.T * 1e6, atol=1e-6)


def test_samples_that_came_in_bursts_have_no_false_gaps(data):
    assert np.diff(joined(open_recording(data / "formats/xdf/bci_code_P001.xdf")).times).max() < 0.0041


def test_files_without_samples_say_so(data):
    with pytest.raises(UserError, match="header and no samples"):
        open_recording(data / "formats/tobii_pro_lab/version24_header.tsv")
    with pytest.raises(UserError, match="holds no EEG, gaze or events"):
        open_recording(data / "formats/xdf/empty_streams.xdf")


def test_inspect_as_a_user_runs_it(tmp_path):
    notes = [(1, '{"type": "baseline"}'), (2, "eyes \x1b[2J closed")]
    path = made.write_edf(tmp_path / "r.edf", made.eeg(4, channels=1), labels=["EEG T3-Ref"], annotations=notes)
    eeg, events = json.loads(opstate("inspect", path, "--json").stdout)["streams"]
    assert (eeg["kind"], eeg["rate_hz"], eeg["samples"], eeg["channels"]) == ("eeg", 250, 1000, ["T7"])
    assert (events["kind"], events["samples"], events["events"]) == ("events", 2, {"baseline": 1})
    shown = opstate("inspect", path).stdout
    assert "1,000 samples at 250 Hz" in shown
    assert "\x1b" not in shown
    refused = opstate("inspect", tmp_path / "absent.edf")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
