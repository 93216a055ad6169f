"""XDF files from LabRecorder and its kin, through pyxdf."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from firmware_bridge import UserError
from firmware_bridge.channels import Column
from firmware_bridge.chunks import GazeChunk
from firmware_bridge.files.contents import Contents, Marker, Options, Stream
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import open_bytes, reading
from firmware_bridge.files.streams import end_of, gaze_channels, slices, stamped_eeg
from firmware_bridge.files.timing import checked_rate, settle
from firmware_bridge.files.xdf_chunks import MAGIC
from firmware_bridge.gaze import map_gaze
from firmware_bridge.settings import GazeSettings
from firmware_bridge.triggers import TriggerChannel

_KINDS = {"eeg": "eeg", "exg": "eeg", "gaze": "gaze", "eyetracking": "gaze", "eyetracker": "gaze", "pupil": "gaze"}
_MARKER_TYPES = ("marker", "event", "trigger", "stim")


class _Stored:
    """One stream as pyxdf gives it, without the samples that have no time."""

    def __init__(self, stream: dict[str, Any]) -> None:
        info = stream["info"]
        self.name, self.type = _text(info, "name"), _text(info, "type")
        self.declared_hz = float(_text(info, "nominal_srate").replace(",", ".") or 0)
        self.is_text = _text(info, "channel_format") == "string"
        self.kind = None if self.is_text else _KINDS.get("".join(filter(str.isalpha, self.type.lower())))
        self.stamps, self.values = stream["time_stamps"], stream["time_series"]
        timed = np.isfinite(self.stamps)
        if not timed.all():
            self.stamps, self.values = self.stamps[timed], np.asarray(self.values)[timed]
        described = _child(_child(info, "desc"), "channels").get("channel", [])
        self.columns = [_column(channel or {}) for channel in described]
        count = int(_text(info, "channel_count"))
        self.columns = (self.columns + [Column()] * count)[:count]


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
            times, rate_hz, notes = settle(stored.stamps, stored.declared_hz)
            contents.streams.append(
                stamped_eeg(stored.name, stored.columns, times, stored.values, options.eeg, rate_hz)
            )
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
    import pyxdf

    logging.getLogger("pyxdf").setLevel(logging.CRITICAL)  # it logs tracebacks for what it goes on to mend
    with open_bytes(path) as file, reading(path, "XDF"):
        size = file.seek(0, 2)
        whole = _whole_chunks(file, size)
        file.seek(0)
        if whole != size:
            notes.append("it is cut off or damaged; what is whole is read")
        source = file if whole in (size, None) else io.BytesIO(file.read(whole))
        # Its own dejittering would close gaps of up to a second or two, and move markers that declare a rate.
        streams = [_Stored(stream) for stream in pyxdf.load_xdf(source, dejitter_timestamps=False)[0]]
    if not streams:
        raise UserError(f"{path} holds no stream; it was cut off at its start, or nothing was recorded")
    return streams


def _whole_chunks(file: IO[bytes], size: int) -> int | None:
    """Where the last whole chunk ends. None for damage on the way there, which pyxdf can skip."""
    place = len(MAGIC)
    while place < size:
        file.seek(place)
        width = file.read(1)[0]
        if width not in (1, 4, 8):
            return None
        end = place + 1 + width + int.from_bytes(file.read(width), "little")
        if end > size:
            break
        place = end
    return place


def _gaze(stored: _Stored, rate_hz: float, settings: GazeSettings) -> Stream:
    def chunks() -> Iterator[GazeChunk]:
        gaze = map_gaze(stored.name, rate_hz, stored.columns, settings)
        for part in slices(len(stored.stamps), len(stored.columns)):
            yield gaze.chunk(stored.stamps[part], stored.values[part])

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
    if not stored.is_text and stored.declared_hz:
        onsets = TriggerChannel().onsets(stored.stamps, stored.values[:, 0])
        return [Marker(time, str(code), stored.name) for time, code in onsets]
    texts = (str(sample[0]) if stored.is_text else f"{sample[0]:.15g}" for sample in stored.values)
    return [Marker(time, text, stored.name) for time, text in zip(stored.stamps.tolist(), texts, strict=True)]


def _column(channel: dict[str, Any]) -> Column:
    label = _text(channel, "label") or _text(channel, "name")
    return Column(label, _text(channel, "type"), _text(channel, "unit"), _text(channel, "eye"))


def _child(element: dict[str, Any], name: str) -> dict[str, Any]:
    child = (element.get(name) or [None])[0]
    return child if isinstance(child, dict) else {}


def _text(element: dict[str, Any], name: str) -> str:
    text = (element.get(name) or [None])[0]
    return text.strip() if isinstance(text, str) else ""
