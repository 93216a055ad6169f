"""Our own recordings, read a chunk at a time in the order that they were written."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import fromstring

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, EegChunk, EegLayout, GazeChunk, Item, Tick
from firmware_bridge.events import Arrival, decode_event
from firmware_bridge.files import xdf_chunks as xdf
from firmware_bridge.files.contents import Contents, Journal, Options, Stream
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import open_bytes, reading
from firmware_bridge.files.streams import gaze_channels
from firmware_bridge.files.writer import ARRIVAL_TYPE, ARRIVALS, EVENTS, FORMAT, TICK_TYPE, TICKS, Opening, Signal


@dataclass
class _Stored:
    signal: Signal
    dtype: np.dtype[Any]
    samples: int = 0
    first: float = math.inf
    last: float = -math.inf

    def chunk(self, content: bytes) -> Chunk:
        stored = xdf.unpack_numbers(self.dtype, content)
        layout, dtypes = self.signal.layout, self.signal.dtypes
        times, values = stored["time"].copy(), stored["values"]
        if isinstance(layout, EegLayout):
            return EegChunk(layout, times, values.astype(dtypes[0]))
        values = values.reshape(len(times), len(layout.eyes), 3)
        return GazeChunk(layout, times, values[:, :, :2].astype(dtypes[0]), values[:, :, 2].astype(dtypes[1]))


def recognises(file: File) -> bool:
    return file.head.startswith(xdf.MAGIC) and b"</datetime><opstate>" in file.head[:256]


def read(file: File, options: Options) -> Contents:
    with open_bytes(file.path) as stored, reading(file.path, "a recording"):
        opening = json.loads(fromstring(xdf.read_file_header(stored)).findtext("opstate", ""))
        if opening["format"] != FORMAT:
            raise UserError(f"{file.path} is in format {opening['format']}, and this reads {FORMAT}; upgrade opstate")
        opening = msgspec.convert(opening, Opening)
        reader = _Reader(file.path, stored, opening.start_s)
    return Contents(
        format="opstate recording (XDF)",
        streams=[reader.stream(each) for each in reader.signals.values() if each.samples],
        events=reader.events,
        start_s=opening.start_s,
        notes=[] if reader.closed else ["it was cut off or is still being written; what is whole is read"],
        journal=Journal(opening.snapshot, opening.unix_time, reader.end_s, reader.items),
    )


class _Reader:
    def __init__(self, path: Path, file: IO[bytes], start_s: float) -> None:
        """Go through the chunks that follow the file's header, skipping the samples' values."""
        self._path = path
        self._start, self._end = file.tell(), file.seek(0, 2)  # a file that is still growing is read this far
        self.signals: dict[int, _Stored] = {}
        self.events: list[Arrival] = []
        self.end_s = start_s
        self.closed = False
        arrived, queued = start_s, False
        file.seek(self._start)
        for tag, stream, size in xdf.spans(file, self._end):
            self.closed = tag == xdf.STREAM_FOOTER
            if tag == xdf.STREAM_HEADER and stream > EVENTS:
                signal = msgspec.json.decode(fromstring(file.read(size)).findtext("desc/opstate", ""), type=Signal)
                self.signals[stream] = _Stored(signal, signal.sample_type())
            elif tag != xdf.SAMPLES:
                continue
            elif stream == TICKS:
                self.end_s = max(self.end_s, _tick(file.read(size)).time)
            elif stream == ARRIVALS:
                arrived, queued = xdf.unpack_numbers(ARRIVAL_TYPE, file.read(size))["values"][0].tolist()
            elif stream == EVENTS:
                time, text = xdf.unpack_text(file.read(size))
                self.events.append(Arrival(decode_event(text), time, arrived, bool(queued)))
                self.end_s = max(self.end_s, arrived)
            else:
                stored = self.signals[stream]
                count, first, last = xdf.number_span(stored.dtype, file, size)
                stored.samples += count
                stored.first, stored.last = min(stored.first, first), max(stored.last, last)
                self.end_s = max(self.end_s, last)

    def items(self) -> Iterator[Item]:
        events = iter(self.events)
        with open_bytes(self._path) as file:
            file.seek(self._start)
            for tag, stream, size in xdf.spans(file, self._end):
                if tag != xdf.SAMPLES or stream == ARRIVALS:
                    continue
                if stream == EVENTS:
                    yield next(events)
                else:
                    yield _tick(file.read(size)) if stream == TICKS else self.signals[stream].chunk(file.read(size))

    def stream(self, stored: _Stored) -> Stream:
        layout = stored.signal.layout
        return Stream(
            kind="eeg" if isinstance(layout, EegLayout) else "gaze",
            name=layout.name,
            rate_hz=layout.rate_hz,
            samples=stored.samples,
            start_s=stored.first,
            end_s=stored.last + 1 / layout.rate_hz if layout.rate_hz else stored.last,
            channels=layout.channels if isinstance(layout, EegLayout) else gaze_channels(layout.eyes),
            unit="uV" if isinstance(layout, EegLayout) else "deg",
            chunks=lambda: (item for item in self.items() if isinstance(item, Chunk) and item.layout is layout),
            eog=layout.eog if isinstance(layout, EegLayout) else (),
        )


def _tick(content: bytes) -> Tick:
    return Tick(float(xdf.unpack_numbers(TICK_TYPE, content)["time"][0]))
