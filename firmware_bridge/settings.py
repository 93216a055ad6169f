"""The settings that hold for a signal whether it comes from a device or from a file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from firmware_bridge.units import MICROVOLTS, microvolts_per

Positive = Annotated[float, Meta(gt=0, le=1e9)]
GazeUnit = Literal["deg", "px", "mm", "normalized"]

# The [triggers] section: for each code or marker text, an event's type, its fields, or a list of either.
TriggerSettings = dict[str, str | dict[str, Any] | list[str | dict[str, Any]]]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One section of the settings file."""


class EegSettings(Section, frozen=True, kw_only=True):
    unit: str | Positive | None = None  # overrides the source's own: a name, or the microvolts in one of its units
    labels: tuple[str, ...] = ()  # a label for each column in order, in place of the source's own
    rename: dict[str, str] = {}  # the source's label -> ours
    channels: tuple[str, ...] = ()  # use only these scalp channels
    mains_hz: Literal[50, 60] | None = None  # both are removed unless it is set

    def __post_init__(self) -> None:
        if isinstance(self.unit, str) and microvolts_per(self.unit) is None:
            raise ValueError(f"`unit` must be one of {', '.join(MICROVOLTS)}, or the microvolts in one unit")


class GazeSettings(Section, frozen=True, kw_only=True):
    # The lower limits catch metres, and most cases of centimetres or inches.
    screen_mm: tuple[Annotated[float, Meta(ge=70, le=20_000)], Annotated[float, Meta(ge=40, le=20_000)]] | None = None
    screen_px: tuple[Positive, Positive] | None = None
    distance_mm: Annotated[float, Meta(ge=150, le=20_000)] | None = None  # from the eyes to the screen
    unit: GazeUnit | None = None  # of the coordinates; overrides the source's own
    labels: tuple[str, ...] = ()  # a label for each column of a stream in order, in place of its own description
    steady_lighting: bool = False  # pupils follow brightness, so the shipped pupil model needs this promise
