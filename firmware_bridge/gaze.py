"""From screen coordinates, and a stream's own description of its columns, to gaze in degrees."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.channels import Column
from firmware_bridge.chunks import Floats, GazeChunk, GazeLayout
from firmware_bridge.settings import GazeSettings
from firmware_bridge.units import gaze_unit

MIN_CONFIDENCE = 0.6  # of 1; a flag of 0 or 1 passes through the same test

# Tobii's LSL connector, for when it describes no channels.
_TOBII_COLUMNS = [
    Column(type=kind, unit=unit, eye=eye)
    for eye in ("left", "right")
    for kind, unit in (("ScreenX", "normalized"), ("ScreenY", "normalized"), ("Diameter", "mm"))
]
_ROLES = {"screenx": "x", "screeny": "y", "diameter": "pupil", "pupilsize": "pupil", "radius": "radius"}
_NOT_ON_SCREEN = {"direction", "position", "origin", "normal", "center", "centre", "user", "3d", "z", "pupil"}
_NEEDS = {
    "deg": (),
    "mm": ("screen_mm", "distance_mm"),
    "normalized": ("screen_mm", "distance_mm"),
    "px": ("screen_mm", "screen_px", "distance_mm"),
}
_EXAMPLES = {"screen_mm": "[527, 296]", "screen_px": "[1920, 1080]", "distance_mm": "650"}


def require_geometry(name: str, unit: str, settings: GazeSettings) -> None:
    """Raise UserError, naming the keys, unless the settings can turn `unit` into degrees."""
    missing = [f"{key} (such as {_EXAMPLES[key]})" for key in _NEEDS[unit] if getattr(settings, key) is None]
    if missing:
        raise UserError(f"{name} gives gaze in {unit} coordinates; under [gaze], set {', '.join(missing)}")


def to_degrees(position: Floats, unit: str, settings: GazeSettings, distance_mm: Floats | None = None) -> Floats:
    """Visual angle from the middle of the screen, for `position` (..., 2) measured from its top left corner.

    `distance_mm`, where measured, broadcasts against `position`. Degrees pass through.
    """
    if unit == "deg":
        return position
    size_mm = np.asarray(settings.screen_mm)
    extent = np.asarray({"normalized": 1.0, "px": settings.screen_px, "mm": size_mm}[unit])
    distance = np.asarray(settings.distance_mm if distance_mm is None else distance_mm)
    return np.degrees(np.arctan((position / extent - 0.5) * size_mm / distance))


class GazeColumns(NamedTuple):
    """How to take gaze out of a stream's samples. An index of -1 stands for a column that it lacks."""

    layout: GazeLayout
    position: NDArray[np.intp]  # (eyes, 2)
    pupil: NDArray[np.intp]  # (eyes,)
    confidence: NDArray[np.intp]  # (eyes,)
    pupil_scale: float
    unit: str
    settings: GazeSettings

    def chunk(self, times: Floats, samples: NDArray[Any]) -> GazeChunk:
        """`samples` is (n, the stream's columns)."""
        padded = np.column_stack([samples, np.full(len(samples), np.nan)])
        position, pupil = padded[:, self.position], padded[:, self.pupil] * self.pupil_scale
        doubted = padded[:, self.confidence] < MIN_CONFIDENCE
        lost = doubted | ~np.isfinite(position).all(axis=2)
        if self.unit != "deg":  # trackers without NaN mark loss as (0, 0) or (-1, -1)
            lost |= (position == 0).all(axis=2) | (position == -1).all(axis=2)
        position[lost] = np.nan
        pupil[doubted | (pupil <= 0) | np.isinf(pupil)] = np.nan
        return GazeChunk(self.layout, times, to_degrees(position, self.unit, self.settings), pupil)


def map_gaze(
    name: str, rate_hz: float, columns: Sequence[Column], settings: GazeSettings, *, need_geometry: bool = True
) -> GazeColumns:
    """Find each eye's columns by the XDF conventions or by their labels, or raise UserError.

    Without `need_geometry` only the layout of the result is of use.
    """
    if settings.labels:
        if len(settings.labels) != len(columns):
            raise UserError(f"[gaze] labels has {len(settings.labels)} names and {name} has {len(columns)} channels")
        columns = [Column(label) for label in settings.labels]
    elif len(columns) == len(_TOBII_COLUMNS) and not any(column.label or column.type for column in columns):
        columns = _TOBII_COLUMNS
    places: dict[tuple[str, str], int] = {}
    for index, column in enumerate(columns):
        places.setdefault((_eye(column), _role(column)), index)

    def find(eye: str, *roles: str) -> int:
        return next((places[key] for side in (eye, "both") for role in roles if (key := (side, role)) in places), -1)

    sides = tuple(eye for eye in ("left", "right") if any((eye, role) in places for role in ("x", "pupil", "radius")))
    eyes = sides or ("both",)
    position = np.array([[find(eye, "x"), find(eye, "y")] for eye in eyes])
    pupil = np.array([find(eye, "pupil", "radius") for eye in eyes])
    if position.min(axis=1).max() < 0 and pupil.max() < 0:
        raise UserError(
            f"{name} describes no screen position or pupil size; name its {len(columns)} channels in [gaze] labels, "
            'such as ["left_x", "left_y", "left_pupil_mm"]'
        )
    unit = (settings.unit or _unit(columns[position.max()])) if position.max() >= 0 else "deg"
    if need_geometry:
        if unit is None:
            raise UserError(f"{name} does not state its coordinates; set [gaze] unit to one of {', '.join(_NEEDS)}")
        require_geometry(name, unit, settings)
    size = columns[pupil.max()] if pupil.max() >= 0 else Column(unit="mm")
    in_mm = _unit(size) == "mm" or (size.type, size.unit) == ("pupilsize", "")  # as Tobii's connector has it
    layout = GazeLayout(name=name, rate_hz=float(rate_hz), eyes=eyes, pupil_unit="mm" if in_mm else "arbitrary")
    confidence = np.array([find(eye, "confidence") for eye in eyes])
    pupil_scale = 2.0 if _role(size) == "radius" else 1.0
    return GazeColumns(layout, position, pupil, confidence, pupil_scale, unit or "deg", settings)


def _words(label: str) -> list[str]:
    """`LeftGazeX`, `left_gaze_x` and `Left gaze X` all give the same words."""
    return re.findall(r"3d|[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())


def _eye(column: Column) -> str:
    words = {*_words(column.eye or column.label)}
    return "left" if words & {"left", "l"} else "right" if words & {"right", "r"} else "both"


def _role(column: Column) -> str:
    stated = column.type.strip().lower()
    if stated in _ROLES:
        return _ROLES[stated]
    words = {*_words(column.label), *_words(column.type)}
    if words & {"confidence", "validity", "valid"}:
        return "" if words & _NOT_ON_SCREEN else "confidence"
    axes = words & {"x", "y", "z"}
    if axes:
        return "" if words & _NOT_ON_SCREEN else min(axes)
    return "radius" if "radius" in words else "pupil" if words & {"pupil", "diameter"} else ""


def _unit(column: Column) -> str | None:
    return next(filter(None, map(gaze_unit, [column.unit, *_words(column.label)])), None)
