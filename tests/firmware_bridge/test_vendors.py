"""Each vendor's stream and headings, read by its description."""

import msgspec
import numpy as np
import pytest

from edge.settings import parse_settings
from firmware_bridge import UserError
from firmware_bridge.channels import map_eeg
from firmware_bridge.columns import TYPES, Column
from firmware_bridge.devices.lsl import map_stream
from firmware_bridge.gaze import map_gaze
from firmware_bridge.headers import parse_header, select_streams
from firmware_bridge.settings import EegSettings, GazeSettings
from firmware_bridge.vendors import vendors
from tests.support.vendor_streams import ANGLES, SCREEN, STREAMS

TIMES = np.arange(100) / 250
HEADSETS = [name for name, stream in STREAMS.items() if stream.sites]


def section(kind, text):
    return getattr(parse_settings(msgspec.toml.decode(f'[{kind}]\nsource = "lsl"\n{text}')), kind)


def mapped(name, kind):
    header = parse_header(STREAMS[name].xml())
    assert header.kind == kind
    return map_stream(header, section(kind, STREAMS[name].needs[1]))


@pytest.mark.parametrize("name", HEADSETS)
def test_a_headset_gives_its_sites_in_microvolts_and_its_codes(name):
    stream, columns = STREAMS[name], mapped(name, "eeg")
    eeg_uv = np.random.default_rng(0).normal(0, 20, (100, len(stream.sites)))
    samples = stream.samples(eeg_uv)
    assert list(columns.layout.channels) == stream.sites
    np.testing.assert_allclose(columns.chunk(TIMES, samples).samples_uv, eeg_uv)
    markers = columns.trigger_reader().markers(TIMES, samples[:, columns.triggers])
    assert [marker[:2] for marker in markers] == [(TIMES[30], "5")] * any(isinstance(v, tuple) for v in stream.values)


@pytest.mark.parametrize("name", [name for name in STREAMS if name not in HEADSETS])
def test_a_tracker_gives_angles_a_diameter_and_its_losses(name):
    chunk = mapped(name, "gaze").chunk(TIMES, STREAMS[name].samples(np.empty((100, 0))))
    angles = {"pupil-core": [np.nan, np.nan], "pupil-neon": [25.75, 0]}.get(name, ANGLES)
    np.testing.assert_allclose(chunk.position_deg[0], [angles, angles], atol=1e-3)
    np.testing.assert_allclose(chunk.pupil[[0, 30], 0], [3.5, np.nan])
    assert chunk.layout.pupil_unit == ("arbitrary" if name in ("eyelink", "smi") else "mm")
    assert chunk.layout.head_mounted == (name == "pupil-neon")
    assert np.isnan(chunk.position_deg[30, 0]).all() or chunk.layout.head_mounted
    assert chunk.distance_mm[0] == 600 if name == "gazepoint" else chunk.distance_mm is None


@pytest.mark.parametrize(
    ("headings", "channels", "triggers", "counter"),
    [
        ("Delta_TP9,Raw Tp9,RAW_AF7,AUX_RIGHT,HeadBandOn,HSI_TP9", "TP9,AF7", (), None),
        ("EEG.Counter,EEG.Interpolated,EEG.AF3,CQ.AF3,POW.AF3.Theta,MarkerIndex,MarkerValueInt", "AF3", (6,), (0, 0)),
        ("Sample Index,EXG Channel 0,Accel Channel 0,Not Used,Marker Channel", "EXG Channel 0", (4,), (0, 256)),
        ("F3,CM,X1,Trigger,Time_Offset,ADC_Status,ADC_Sequence,Event", "F3", (3,), (6, 256)),
    ],
)
def test_a_tables_headings_tell_its_vendor(headings, channels, triggers, counter):
    columns = map_eeg("file.csv", 250, [*map(Column, headings.split(","))], EegSettings())
    assert (",".join(columns.layout.channels), columns.triggers, columns.counter) == (channels, triggers, counter)


def test_a_scene_cameras_picture_is_the_screen_only_where_the_user_says_so():
    columns = [*map(Column, ["confidence", "norm_pos_x", "norm_pos_y"])]
    with pytest.raises(UserError, match="no place on the screen"):
        map_gaze("gaze_positions.csv", 120, columns, section("gaze", SCREEN))
    found = map_gaze("gaze_positions.csv", 120, columns, section("gaze", SCREEN + 'unit = "normalized"'))
    np.testing.assert_allclose(found.chunk(TIMES[:1], np.array([[1, 0.75, 0.75]])).position_deg[0, 0], ANGLES)


def test_a_user_describes_another_vendor():
    eeg = '[eeg.columns]\n1 = {label = "Cz", scale = 0.5, lost = [-999]}\n'
    eeg += 'b = {type = "trigger", bits = 15}\nc.type = "Misc"'
    columns = map_eeg("amp", 250, [*map(Column, "abc")], section("eeg", eeg))
    samples = np.array([[8, 16, 1], [-999, 19, 1]])
    np.testing.assert_array_equal(columns.chunk(TIMES[:2], samples).samples_uv, [[4], [np.nan]])
    assert [marker.text for marker in columns.trigger_reader().markers(TIMES[:2], samples[:, columns.triggers])] == [
        "3"
    ]

    gaze = '[gaze.columns]\nsize = {type = "Area", unit = "mm2"}\nshut = {type = "Blink"}'
    columns = map_gaze("eyes", 60, [*map(Column, ["pupil_px", "size", "shut"])], section("gaze", gaze))
    np.testing.assert_allclose(
        columns.chunk(TIMES[:2], np.array([[9, np.pi, 0], [9, np.pi, 1]])).pupil, [[2], [np.nan]]
    )
    assert columns.layout.pupil_unit == "mm"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('vendor = "eyelink"', "one of unicorn, emotiv"),
        ('columns.a = {type = "ScreenX"}', "one of EEG, EOG"),
        ("columns.a = {scael = 2}", "did you mean `scale`"),
        ("columns.z = {scale = 2}", "names z, which amp lacks; it has a"),
    ],
)
def test_a_mistake_in_a_description_is_named(text, cause):
    with pytest.raises(UserError, match=cause):
        map_eeg("amp", 250, [Column("a")], section("eeg", text))


def test_the_descriptions_use_only_known_types():
    assert all(rule.type in TYPES[each.kind] for each in vendors().values() for rule in each.columns.values())


def test_a_name_or_a_source_id_chooses_a_stream_of_any_type_and_prefers_the_right_one():
    def header(name, type, source_id):
        fields = f"<name>{name}</name><type>{type}</type><source_id>{source_id}</source_id>"
        return parse_header(f"<info>{fields}<channel_count>3</channel_count></info>")

    streams = [
        header("Muse", "EEG", "A"),
        header("Muse", "ACC", "A"),
        header("Muse", "EEG", "B"),
        header("x", "Raw", "A"),
    ]
    choices = [({}, [0, 2]), ({"name": "Muse"}, [0, 2]), ({"source_id": "A"}, [0]), ({"name": "x"}, [3])]
    for keys, places in choices:
        assert select_streams(streams, "eeg", EegSettings(**keys)) == [streams[place] for place in places]
    assert select_streams(streams, "gaze", GazeSettings()) == []
    assert header("a", "EEG", -5732948172634019283).identity == header("a", "EEG", 8172634019283573294).identity


def test_a_header_past_the_limit_is_refused():
    with pytest.raises(UserError, match="limit is 4096"):
        parse_header("<info><name>a</name><channel_count>900000000</channel_count></info>")
