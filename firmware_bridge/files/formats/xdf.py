"""XDF files from LabRecorder and its kin, through pyxdf."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.channels import Column
from firmware_bridge.chunks import Floats, GazeChunk
from firmware_bridge.events import Marker
from firmware_bridge.files.contents import Contents, Options, Stream
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import reading
from firmware_bridge.files.streams import eeg_stream, end_of, gaze_channels, rows_where
from firmware_bridge.files.timing import checked_rate, settle
from firmware_bridge.files.xdf_chunks import MAGIC
from firmware_bridge.files.xdf_outline import Loaded, load
from firmware_bridge.gaze import map_gaze
from firmware_bridge.settings import EegSettings, GazeSettings
from firmware_bridge.triggers import TriggerChannel

_KINDS = {"eeg": "eeg", "exg": "eeg", "gaze": "gaze", "eyetracking": "gaze", "eyetracker": "gaze", "pupil": "gaze"}
_MARKER_TYPES = ("marker", "event", "trigger", "stim")


class _Stored:
    """One stream, without the samples that have no time."""

    def __init__(self, loaded: Loaded) -> None:
        info, stamps, self._values = loaded
        self.name, self.type = _text(info, "name"), _text(info, "type")
        self.declared_hz = float(_text(info, "nominal_srate"))
        self.is_text = isinstance(self._values, list)
        self.kind = None if self.is_text else _KINDS.get("".join(filter(str.isalpha, self.type.lower())))
        self._timed = np.isfinite(stamps)
        self.stamps = stamps[rows_where(self._timed)]
        described = _child(_child(info, "desc"), "channels").get("channel", [])
        self.columns = [_column(channel or {}) for channel in described]
        count = int(_text(info, "channel_count"))
        self.columns = (self.columns + [Column()] * count)[:count]

    def blocks(self) -> Iterator[tuple[Floats, NDArray[Any]]]:
        """The stamps and the values (n, channels)."""
        read = given = 0
        for values in [np.array(self._values, object)] if isinstance(self._values, list) else self._values.blocks():
            timed = self._timed[read : read + len(values)]
            read += len(values)
            values = values[: len(timed)][rows_where(timed)]
            yield self.stamps[given : given + len(values)], values
            given += len(values)


def recognises(file: File) -> bool:
    return file.head.startswith(MAGIC)


def read(file: File, options: Options) -> Contents:
    contents = Contents(format="XDF")
    streams = _load(file.path, contents.notes)
    wanted = {kind: getattr(settings, "name", None) for kind, settings in options._asdict().items()}
    for kind, name in wanted.items():  # the name that picks a stream live picks it here too
        if named := [stored for stored in streams if stored.name == name and not stored.is_text]:
            chosen = [stored for stored in named if stored.kind == kind] or named
            for stored in streams:
                stored.kind = kind if stored in chosen else None if stored.kind == kind else stored.kind
    for stored in streams:
        if not len(stored.stamps):
            contents.notes.append(f"the stream {stored.name!r} is empty")
        elif stored.kind == "eeg":
            stored.stamps, rate_hz, notes = settle(stored.stamps, stored.declared_hz)
            contents.streams.append(_eeg(stored, rate_hz, options.eeg))
            contents.notes += [f"{stored.name}: {note}" for note in notes]
        elif stored.kind == "gaze":
            rate_hz, notes = checked_rate(stored.stamps, stored.declared_hz)
            contents.streams.append(_gaze(stored, rate_hz, options.gaze))
            contents.notes += [f"{stored.name}: {note}" for note in notes]
        elif stored.is_text or stored.type.lower().startswith(_MARKER_TYPES):
            contents.markers += _markers(stored)
        else:
            contents.notes.append(f"the stream {stored.name!r} is of type {stored.type!r}, and is not used")
    starts = [stream.start_s for stream in contents.streams] + [marker.time for marker in contents.markers]
    contents.start_s = min(starts, default=0.0)
    return contents


def _load(path: Path, notes: list[str]) -> list[_Stored]:
    with reading(path, "XDF"):
        loaded, whole = load(path)
        streams = list(map(_Stored, loaded))
    if not streams:
        raise UserError(f"{path} holds no stream; it was cut off at its start, or nothing was recorded")
    if not whole:
        notes.append("it is cut off or damaged; what is whole is read")
    return streams


def _eeg(stored: _Stored, rate_hz: float, settings: EegSettings) -> Stream:
    def blocks(picked: Sequence[int]) -> Iterator[tuple[Floats, NDArray[Any]]]:
        return ((times, values[:, picked]) for times, values in stored.blocks())

    samples, start_s, end_s = len(stored.stamps), float(stored.stamps[0]), end_of(stored.stamps, rate_hz)
    return eeg_stream(
        stored.name, stored.columns, blocks, settings, rate_hz=rate_hz, samples=samples, start_s=start_s, end_s=end_s
    )


def _gaze(stored: _Stored, rate_hz: float, settings: GazeSettings) -> Stream:
    def chunks() -> Iterator[GazeChunk]:
        gaze = map_gaze(stored.name, rate_hz, stored.columns, settings)
        return starmap(gaze.chunk, stored.blocks())

    try:
        found = map_gaze(stored.name, rate_hz, stored.columns, settings, need_geometry=False)
        channels = gaze_channels(found.layout.eyes)
        unit = stored.columns[found.position.max()].unit
    except UserError:  # it can still be described; `chunks` meets the same error
        channels, unit = [column.label for column in stored.columns if column.label], ""
    return Stream(
        kind="gaze",
        name=stored.name,
        rate_hz=rate_hz,
        samples=len(stored.stamps),
        start_s=float(stored.stamps[0]),
        end_s=end_of(stored.stamps, rate_hz),
        channels=channels,
        unit=unit or "not stated",
        chunks=chunks,
    )


def _markers(stored: _Stored) -> list[Marker]:
    markers, channel = [], TriggerChannel()
    for times, values in stored.blocks():
        if not stored.is_text and stored.declared_hz:
            markers += [Marker(time, str(code), stored.name) for time, code in channel.onsets(times, values[:, 0])]
        else:
            texts = (value if stored.is_text else f"{value:.15g}" for value in values[:, 0])
            markers += [Marker(time, text, stored.name) for time, text in zip(times.tolist(), texts, strict=True)]
    return markers


def _column(channel: dict[str, Any]) -> Column:
    label = _text(channel, "label") or _text(channel, "name")
    return Column(label, _text(channel, "type"), _text(channel, "unit"), _text(channel, "eye"))


def _child(element: dict[str, Any], name: str) -> dict[str, Any]:
    child = (element.get(name) or [None])[0]
    return child if isinstance(child, dict) else {}


def _text(element: dict[str, Any], name: str) -> str:
    text = (element.get(name) or [None])[0]
    return text.strip() if isinstance(text, str) else ""
