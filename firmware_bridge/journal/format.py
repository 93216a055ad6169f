"""What a recording's XML headers hold for opstate."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import numpy as np

from firmware_bridge.chunks import Chunk, EegChunk, EegLayout, Floats, GazeChunk, GazeLayout
from firmware_bridge.journal import framing

FORMAT = 2
TICKS, ARRIVALS, EVENTS = 1, 2, 3  # the streams that every recording has
TICK_TYPE, ARRIVAL_TYPE = framing.sample_type("<f8", 1), framing.sample_type("<f8", 2)


class Opening(msgspec.Struct, kw_only=True):
    """The file's header."""

    format: int = FORMAT
    start_s: float  # on the samples' clock
    unix_time: float  # the same moment on the wall clock
    id: str | None = None
    follows: str | None = None  # the id of the file that this one continues
    context: dict[str, Any] = {}  # who, and under which settings: see edge.recordings.RecordingContext
    snapshot: str | None = None  # what format 1 has in place of `context`


class RestSpan(msgspec.Struct, frozen=True):
    """When a baseline was taken."""

    start: float
    duration_s: float

    @property
    def end(self) -> float:
        return self.start + self.duration_s


class StreamFormat(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One stream's header: all that it takes to give its samples back as they came."""

    eeg: EegLayout | None = None
    gaze: GazeLayout | None = None
    dtypes: tuple[str, ...] = ()  # of a chunk's arrays, after its times
    rest: RestSpan | None = None  # set where these are the samples of a baseline from before the file began
    text: Literal["markers", "published"] | None = None
    name: str = ""  # the markers' source, or the messages' topic

    @classmethod
    def of(cls, chunk: Chunk, rest: RestSpan | None = None) -> StreamFormat:
        dtypes = tuple(array.dtype.char for array in _arrays(chunk))
        if isinstance(chunk, EegChunk):
            return cls(eeg=chunk.layout, dtypes=dtypes, rest=rest)
        return cls(gaze=chunk.layout, dtypes=dtypes, rest=rest)

    @property
    def kind(self) -> str:
        return "eeg" if self.eeg else "gaze"

    @property
    def layout(self) -> EegLayout | GazeLayout:
        layout = self.eeg or self.gaze
        assert layout is not None
        return layout

    def channels(self) -> list[dict[str, str]]:
        """The columns, described by XDF's conventions."""
        layout = self.layout
        if isinstance(layout, EegLayout):
            labels = [(label, "EEG") for label in layout.channels] + [(label, "EOG") for label in layout.eog]
            return [{"label": label, "type": kind, "unit": "microvolts"} for label, kind in labels]
        columns = (("x", "ScreenX", "degrees"), ("y", "ScreenY", "degrees"), ("pupil", "Diameter", layout.pupil_unit))
        distance = [{"label": "distance", "type": "Distance", "unit": "mm"}] * (len(self.dtypes) == 3)
        return [
            {"label": label if eye == "both" else f"{eye}_{label}", "type": kind, "unit": unit, "eye": eye}
            for eye in layout.eyes
            for label, kind, unit in columns
        ] + distance

    def sample_type(self) -> np.dtype[Any]:
        return framing.sample_type("<f4" if set(self.dtypes) == {"f"} else "<f8", len(self.channels()))

    def chunk(self, times: Floats, values: Floats) -> Chunk:
        """The inverse of `columns_of`."""
        layout, dtypes = self.layout, self.dtypes
        if isinstance(layout, EegLayout):
            return EegChunk(layout, times, values.astype(dtypes[0]))
        eyes = values[:, : 3 * len(layout.eyes)].reshape(len(times), len(layout.eyes), 3)
        distance_mm = values[:, -1].astype(dtypes[2]) if len(dtypes) == 3 else None
        return GazeChunk(layout, times, eyes[:, :, :2].astype(dtypes[0]), eyes[:, :, 2].astype(dtypes[1]), distance_mm)


def columns_of(chunk: Chunk) -> Floats:
    """A chunk's values as (samples, channels). Gaze has x, y and pupil for each eye, and then any distance."""
    if isinstance(chunk, EegChunk):
        return chunk.samples_uv
    samples, eyes = chunk.pupil.shape
    values = np.concatenate([chunk.position_deg, chunk.pupil[:, :, None]], axis=2).reshape(samples, 3 * eyes)
    return values if chunk.distance_mm is None else np.column_stack([values, chunk.distance_mm])


def _arrays(chunk: Chunk) -> list[Any]:
    return [array for array in chunk[2:] if array is not None]
