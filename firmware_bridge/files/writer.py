"""Our own recordings: a journal of the engine's calls, as an XDF file that the field's tools open.

Each call is one XDF chunk, so the order of the chunks in the file is the order of the calls.
"""

from __future__ import annotations

import json
import os
import struct
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import msgspec
import numpy as np

from firmware_bridge.chunks import Chunk, EegChunk, EegLayout, GazeLayout, Item, Tick
from firmware_bridge.events import Arrival
from firmware_bridge.files import xdf_chunks as xdf
from firmware_bridge.files.streams import gaze_columns, gaze_samples

FORMAT = 1
TICKS, ARRIVALS, EVENTS = 1, 2, 3  # the streams that every recording has; the signals follow
TICK_TYPE, ARRIVAL_TYPE = xdf.sample_type("<f8", 1), xdf.sample_type("<f8", 2)


class Opening(msgspec.Struct, kw_only=True):
    """What the file's header holds for us."""

    format: int
    start_s: float
    unix_time: float
    snapshot: str


class Signal(msgspec.Struct, frozen=True, kw_only=True):
    """What a signal's header holds for us: all that it takes to give its chunks back as they came."""

    eeg: EegLayout | None = None
    gaze: GazeLayout | None = None
    dtypes: tuple[str, ...]  # of the samples, or of the position and the pupil

    @property
    def layout(self) -> EegLayout | GazeLayout:
        layout = self.eeg or self.gaze
        assert layout is not None
        return layout

    def sample_type(self) -> np.dtype[Any]:
        layout = self.layout
        channels = len(layout.channels + layout.eog) if isinstance(layout, EegLayout) else 3 * len(layout.eyes)
        return xdf.sample_type("<f4" if set(self.dtypes) == {"f"} else "<f8", channels)


@dataclass
class _Tally:
    id: int
    dtype: np.dtype[Any]
    samples: int = 0
    first: float = 0.0
    last: float = 0.0


class XdfWriter:
    """Appends to a new file that only its owner can read. Any method raises OSError on a full disk.

    What has been flushed outlasts the process, and the file reads up to its last whole chunk wherever it is cut.
    """

    def __init__(self, path: Path, snapshot: str, start_s: float, unix_time: float) -> None:
        """`start_s` is the time on the chunks' clock, and `unix_time` the same moment on the wall clock."""
        self.size = 0  # bytes, flushed or not
        self._start_s = start_s
        self._tallies: list[_Tally] = []
        self._signals: dict[Signal, _Tally] = {}
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=1 << 16)
        try:
            opening = Opening(format=FORMAT, start_s=start_s, unix_time=unix_time, snapshot=snapshot)
            began = datetime.fromtimestamp(unix_time, timezone.utc).isoformat()
            self._put(xdf.file_header(_xml({"version": "1.0", "datetime": began, "opstate": _json(opening)})))
            self._ticks = self._declare("opstate ticks", "Clock", TICK_TYPE, [{"label": "time", "unit": "seconds"}])
            arrival = [{"label": "arrived", "unit": "seconds"}, {"label": "queued"}]
            self._arrivals = self._declare("opstate arrivals", "Clock", ARRIVAL_TYPE, arrival)
            self._events = self._declare("opstate events", "Markers", np.dtype(object), [{"label": "event"}])
            self.flush()
        except OSError:
            self._file.close()
            raise

    def write(self, item: Item) -> None:
        if isinstance(item, Tick):
            self._numbers(self._ticks, [item.time], item.time)
        elif isinstance(item, Arrival):
            self._numbers(self._arrivals, [item.time], [item.arrived, item.queued])
            self._samples(self._events, [item.time], xdf.pack_text(item.time, msgspec.json.encode(item.event)))
        elif isinstance(item, EegChunk):
            self._numbers(self._tally(item), item.times, item.samples_uv)
        else:
            self._numbers(self._tally(item), item.times, gaze_samples(item.position_deg, item.pupil))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """Write the footers. The file is closed even when that fails."""
        if self._file.closed:
            return
        with self._file:
            for tally in self._tallies:
                footer = {"first_timestamp": tally.first, "last_timestamp": tally.last, "sample_count": tally.samples}
                self._put(xdf.chunk(xdf.STREAM_FOOTER, tally.id, _xml(footer)))

    def _tally(self, chunk: Chunk) -> _Tally:
        if isinstance(chunk, EegChunk):
            signal = Signal(eeg=chunk.layout, dtypes=(chunk.samples_uv.dtype.char,))
        else:
            signal = Signal(gaze=chunk.layout, dtypes=(chunk.position_deg.dtype.char, chunk.pupil.dtype.char))
        if signal not in self._signals:
            layout, kind = chunk.layout, "EEG" if signal.eeg else "Gaze"
            self._signals[signal] = self._declare(layout.name, kind, signal.sample_type(), _channels(layout), signal)
        return self._signals[signal]

    def _declare(
        self, name: str, kind: str, dtype: np.dtype[Any], channels: list[dict[str, str]], signal: Signal | None = None
    ) -> _Tally:
        tally = _Tally(len(self._tallies) + 1, dtype)
        self._tallies.append(tally)
        header = {
            "name": name,
            "type": kind,
            "channel_count": len(channels),
            "nominal_srate": signal.layout.rate_hz if signal else 0,
            "channel_format": {4: "float32", 8: "double64"}[dtype["values"].base.itemsize] if dtype.names else "string",
            "created_at": self._start_s,
            "desc": {"channels": {"channel": channels}, **({"opstate": _json(signal)} if signal else {})},
        }
        self._put(xdf.chunk(xdf.STREAM_HEADER, tally.id, _xml(header)))
        self._put(xdf.chunk(xdf.CLOCK_OFFSET, tally.id, struct.pack("<dd", self._start_s, 0.0)))  # all share one clock
        return tally

    def _numbers(self, tally: _Tally, times: Any, values: Any) -> None:
        self._samples(tally, times, xdf.pack_numbers(tally.dtype, times, values))

    def _samples(self, tally: _Tally, times: Any, content: bytes) -> None:
        self._put(xdf.chunk(xdf.SAMPLES, tally.id, content))
        if len(times):
            tally.first, tally.last = tally.first if tally.samples else float(times[0]), float(times[-1])
            tally.samples += len(times)

    def _put(self, data: bytes) -> None:
        self._file.write(data)
        self.size += len(data)


def _channels(layout: EegLayout | GazeLayout) -> list[dict[str, str]]:
    if isinstance(layout, EegLayout):
        labels = [(label, "EEG") for label in layout.channels] + [(label, "EOG") for label in layout.eog]
        return [{"label": label, "type": kind, "unit": "microvolts"} for label, kind in labels]
    return [msgspec.to_builtins(column) for column in gaze_columns(layout.eyes, "degrees", layout.pupil_unit)]


def _json(value: msgspec.Struct) -> str:
    return json.dumps(msgspec.to_builtins(value))  # in ASCII, since XML cannot hold every character


def _xml(fields: dict[str, Any]) -> bytes:
    root = Element("info")
    _grow(root, fields)
    return b'<?xml version="1.0"?>' + tostring(root)


def _grow(parent: Element, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        for each in value if isinstance(value, list) else [value]:
            child = SubElement(parent, name)
            if isinstance(each, dict):
                _grow(child, each)
            else:
                text = str(each)
                child.text = text if text.isprintable() else "".join(filter(str.isprintable, text))
