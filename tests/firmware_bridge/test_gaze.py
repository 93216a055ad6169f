"""Gaze conventions and screen geometry."""

import numpy as np
import pytest

from firmware_bridge import UserError
from firmware_bridge.columns import Column
from firmware_bridge.gaze import map_gaze, to_degrees
from firmware_bridge.settings import GazeSettings

SCREEN = {"screen_mm": (500, 300), "screen_px": (2000, 1000), "distance_mm": 500}
ANGLES = np.degrees(np.arctan([0.5, -0.15]))  # at the right edge, a quarter of the way down
NAN = np.nan


def chunk_of(columns, row, **settings):
    columns = [Column(each) if isinstance(each, str) else each for each in columns]
    return map_gaze("eyes", 60, columns, GazeSettings(**SCREEN, **settings)).chunk(np.zeros(1), np.array([row]))


@pytest.mark.parametrize(
    ("unit", "point"), [("px", (2000, 250)), ("normalized", (1, 0.25)), ("mm", (500, 75)), ("deg", ANGLES)]
)
def test_every_unit_gives_the_same_angle(unit, point):
    np.testing.assert_allclose(to_degrees(np.array(point), unit, GazeSettings(**SCREEN)), ANGLES)


def test_the_xdf_convention_with_confidence_and_radius():
    kinds = [("PositionX", "mm"), ("PupilX", "pixels"), ("ScreenX", "pixels"), ("ScreenY", "pixels")]
    kinds += [("Radius", "mm"), ("Confidence", "normalized")]
    columns = [Column("", kind, unit, eye) for eye in ("right", "left") for kind, unit in kinds]
    chunk = chunk_of(columns, [9, 9, 2000, 250, 2, 0.1, 9, 9, 2000, 250, 1.5, 0.9])
    np.testing.assert_allclose(chunk.position_deg[0], [ANGLES, [NAN, NAN]])
    np.testing.assert_allclose(chunk.pupil[0], [3, NAN])


@pytest.mark.parametrize(
    ("columns", "row", "settings", "eyes", "pupil_unit"),
    [
        ([""] * 6, [1, 0.25, 3, 0, 0, -1], {}, ("left", "right"), "mm"),
        (["x_px", "y_px", "pupil_mm"], [2000, 250, 3], {}, ("both",), "mm"),
        (
            ["RightGazeX", "RightGazeY", "RightPupilDiameter"],
            [1, 0.25, 3],
            {"unit": "normalized"},
            ("right",),
            "arbitrary",
        ),
        (["gaze_x_deg", "gaze_y_deg", "left_pupil_mm", "right_pupil_mm"], [*ANGLES, 3, 4], {}, ("left", "right"), "mm"),
        (["a", "b", "c"], [3, 2000, 250], {"labels": ("pupil", "x_px", "y_px")}, ("both",), "arbitrary"),
    ],
)
def test_labels_serve_where_there_are_no_types(columns, row, settings, eyes, pupil_unit):
    chunk = chunk_of(columns, row, **settings)
    assert (chunk.layout.eyes, chunk.layout.pupil_unit, chunk.pupil[0, 0]) == (eyes, pupil_unit, 3)
    np.testing.assert_allclose(chunk.position_deg[0, 0], ANGLES)


@pytest.mark.parametrize("row", [[0, 0, 0], [-1, -1, -1], [NAN, 5, NAN], [np.inf, 5, np.inf]])
def test_each_mark_of_loss_becomes_nan(row):
    chunk = chunk_of(["x_px", "y_px", "pupil"], row)
    assert np.isnan(chunk.position_deg).all()
    assert np.isnan(chunk.pupil).all()


def test_a_pupil_alone_needs_no_geometry():
    chunk = map_gaze("eyes", 60, [Column("pupil_mm")], GazeSettings()).chunk(np.zeros(1), np.array([[3.0]]))
    assert chunk.pupil.tolist() == [[3]]
    assert np.isnan(chunk.position_deg).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("x y", r"set \[gaze\] unit"),
        ("x_px y_px", "set screen_mm .*screen_px .*distance_mm"),
        ("a b", r"\[gaze\] labels"),
    ],
)
def test_what_is_unknown_is_asked_for(labels, message):
    with pytest.raises(UserError, match=message):
        map_gaze("eyes", 60, [*map(Column, labels.split())], GazeSettings())
