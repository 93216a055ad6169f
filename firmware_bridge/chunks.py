"""The forms in which signals reach the engine, whatever device or file they came from.

Times are seconds on one clock: the host's monotonic clock live, and the recording's clock in a file.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge.events import Arrival

Floats = NDArray[np.floating[Any]]


class EegLayout(msgspec.Struct, frozen=True, kw_only=True):
    """What an EEG stream carries. Equal layouts are the same stream, so a baseline outlasts a reconnection."""

    name: str  # the stream, port or file
    rate_hz: float  # nominal
    channels: tuple[str, ...]  # scalp channels, under their standard names where they have one
    eog: tuple[str, ...] = ()  # eye channels, whose columns follow those of `channels`
    rail_uv: float | None = None  # the amplifier's limit, where known
    source_id: str = ""  # tells the stream from others of its name


class EegChunk(NamedTuple):
    """Consecutive samples of one EEG stream, in microvolts."""

    layout: EegLayout
    times: Floats  # (n,) float64; lost samples are simply absent
    samples_uv: Floats  # (n, channels + eog), float32 or float64; may hold NaN

    @property
    def kind(self) -> str:
        return "eeg"


class GazeLayout(msgspec.Struct, frozen=True, kw_only=True):
    """What a gaze stream carries: its rate, its eyes and the unit of its pupils."""

    name: str
    rate_hz: float
    eyes: tuple[str, ...]  # ("left", "right"), or one of "left", "right" and "both" (already combined)
    pupil_unit: str = "mm"  # "arbitrary" where the tracker gives a diameter in units of its own
    source_id: str = ""
    head_mounted: bool = False  # its angles are measured from straight ahead, and are no places on the screen


class GazeChunk(NamedTuple):
    """Gaze of one eye or two. NaN is lost signal, for position and pupil separately."""

    layout: GazeLayout
    times: Floats  # (n,) float64
    position_deg: Floats  # (n, eyes, 2): visual angle from the middle of the screen, x right and y down
    pupil: Floats  # (n, eyes): diameter in `layout.pupil_unit`
    distance_mm: Floats | None = None  # (n,): from the eyes to the screen, where the tracker measures it; else NaN

    @property
    def kind(self) -> str:
        return "gaze"


class Tick(NamedTuple):
    """The passing of time. Our own recordings keep their ticks, so that they replay to what was published."""

    time: float


Chunk = EegChunk | GazeChunk
Item = EegChunk | GazeChunk | Arrival | Tick
AnyChunk = TypeVar("AnyChunk", bound=Chunk)


def take_rows(chunk: AnyChunk, rows: slice | NDArray[Any]) -> AnyChunk:
    """Some of a chunk's samples."""
    parts: Any = chunk[1:]
    kind: Any = type(chunk)
    return kind(chunk.layout, *(None if part is None else part[rows] for part in parts))


def join_chunks(chunks: Sequence[AnyChunk]) -> AnyChunk:
    """The samples of consecutive chunks of one layout, as one chunk. An array that any of them lacks is left out."""
    parts = zip(*(chunk[1:] for chunk in chunks), strict=True)
    kind: Any = type(chunks[0])
    return kind(chunks[0].layout, *(None if any(a is None for a in part) else np.concatenate(part) for part in parts))
