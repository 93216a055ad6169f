"""Naming, picking and scaling EEG channels."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge import UserError
from firmware_bridge.channels import map_eeg, standard_name
from firmware_bridge.columns import Column
from firmware_bridge.settings import EegSettings


def mapped(labels, /, **settings):
    columns = [Column(label) for label in labels.split(",")] if isinstance(labels, str) else labels
    return map_eeg("cap", 250, columns, EegSettings(**settings))


@given(
    names=st.sampled_from(
        [("Fp1", "Fp1"), ("T3", "T7"), ("T6", "P8"), ("FCz", "FCz"), ("AFF5h", "AFF5h"), ("P10", "P10")]
    ),
    prefix=st.sampled_from(["", "EEG ", "EEG_", "EEG-", " "]),
    suffix=st.sampled_from(["", "-Ref", "-A1", "-M2", " - LE", ":AVG", "_ref", "-A1+A2", "..", "-A1A2"]),
    case=st.sampled_from([str, str.upper, str.lower]),
)
def test_any_spelling_gives_the_standard_name(names, prefix, suffix, case):
    assert standard_name(case(prefix + names[0] + suffix)) == names[1]


@pytest.mark.parametrize(
    ("labels", "channels"),
    [
        ("TP9,AF7,AF8,TP10,Right AUX", "TP9,AF7,AF8,TP10"),
        ("Timestamp,Counter,Interpolate,AF3,T7,Pz,T8,AF4,HardwareMarker,Markers", "AF3,T7,Pz,T8,AF4"),
        ("EEG Fp1,EEG T3,EEG A2-A1,ECG ECG,EDF Annotations", "Fp1,T7"),
        ("F3-Cz,F4-Cz,O1-Cz,O2-Cz,EXG1,M1", "F3,F4,O1,O2"),
        ("Fp1-F7,F7-T7,T7-P7,P7-O1", "Fp1-F7,F7-T7,T7-P7,P7-O1"),  # bipolar pairs have no one place
        ("EEG 1,EEG 2,Accelerometer X,Gyroscope Z,Battery Level,Counter,Validation Indicator", "Fz,C3"),
        ("E1,E2,E3,Cz", "E1,E2,E3,Cz"),
        ("A1,A2,A3,A4,C3,EXG1,Status", "A1,A2,A3,A4,C3 (bank)"),
        (",,", "Ch1,Ch2,Ch3"),
        ("Cz,Cz", "Cz,Cz#2"),
    ],
)
def test_only_the_scalp_is_kept(labels, channels):
    assert ",".join(mapped(labels).layout.channels) == channels


def test_eye_channels_follow_the_scalp_each_in_its_own_unit():
    columns = [Column("up", "EOG", "mV"), Column("Cz", "EEG", "µV"), Column("Pz", "ECG"), Column("D", "stim")]
    columns = mapped(columns)
    assert (columns.layout.channels, columns.layout.eog, columns.triggers) == (("Cz",), ("up",), (3,))
    assert columns.chunk(np.zeros(1), np.array([[2, 3, 4, 5]])).samples_uv.tolist() == [[3, 2000]]


@pytest.mark.parametrize(
    ("unit", "scale"),
    [("microvolts", 1), ("uV", 1), ("μV", 1), ("", 1), ("-6", 1), ("Volt", 1e6), ("0", 1e6), ("milliVolts", 1e3)],
)
def test_units_are_converted_by_what_the_source_states(unit, scale):
    assert mapped([Column("Cz", unit=unit)]).scale_uv.tolist() == [scale]


def test_the_settings_override_the_unit_and_an_unknown_one_is_asked_for():
    assert mapped([Column("Cz", unit="V")], unit="uV").scale_uv.tolist() == [1]
    assert mapped([Column("Cz", unit="counts")], unit=0.25).scale_uv.tolist() == [0.25]
    with pytest.raises(UserError, match=r'in "counts"; set \[eeg\] unit'):
        mapped([Column("Cz", unit="counts")])
    with pytest.raises(msgspec.ValidationError, match="`unit` must be one of"):
        msgspec.convert({"unit": "furlong"}, EegSettings)


def test_the_settings_label_rename_and_pick():
    assert mapped(",,", labels=("o1", "aux", "T4")).layout.channels == ("O1", "T8")
    assert mapped("Fp1,EXG1", rename={"exg1": "VEOG"}).layout.eog == ("VEOG",)
    assert mapped("EEG T3-Ref,O1,O2,A2", channels=("a2", "t7", "T3")).layout.channels == ("T7", "A2")


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ("ECG,Trigger", {}, "has no EEG"),
        ("O1,O2", {"labels": ("Cz",)}, "has 1 names and cap has 2"),
        ("O1,O2", {"channels": ("Cz",)}, "names Cz, which cap lacks; it has O1, O2"),
    ],
)
def test_a_mistake_is_named(labels, settings, message):
    with pytest.raises(UserError, match=message):
        mapped(labels, **settings)


def test_samples_that_need_no_change_are_not_copied():
    samples = np.zeros((5, 2), np.float32)
    assert mapped("O1,O2").chunk(np.zeros(5), samples).samples_uv is samples
