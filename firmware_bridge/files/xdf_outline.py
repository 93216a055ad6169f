"""Other tools' XDF files, without holding their samples.

pyxdf takes microseconds for each sample, and holds them all twice. So it gets an outline of the file, with a hundredth
of the numeric samples, from which it reads the headers and markers and brings the streams onto one clock.
"""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import fromstring

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.chunks import Floats
from firmware_bridge.files import xdf_chunks as xdf
from firmware_bridge.files.opening import open_bytes
from firmware_bridge.files.streams import BLOCK_VALUES
from firmware_bridge.files.timing import CLOCK_JUMP_S

OUTLINE_STRIDE = 100
_TYPES = {"double64": "<f8", "float32": "<f4", "int64": "<i8", "int32": "<i4", "int16": "<i2", "int8": "i1"}
_BOUNDARY = bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")  # recorders write it every few seconds
_STATED_COUNT = re.compile(rb"(?<=<sample_count>)\d+")


class Numbers:
    """Where one numeric stream's samples lie in the file."""

    def __init__(self, path: Path, dtype: str, channels: int, rate_hz: float) -> None:
        self._path, self._dtype, self._channels = path, np.dtype(dtype), channels
        self._sample = xdf.sample_type(dtype, channels)
        self._step_s = 1 / rate_hz if rate_hz > 0 else 0.0
        self._spans: list[tuple[int, int]] = []  # each chunk's place and size
        self._stamps = bytearray()
        self._latest = 0.0
        self._outlined = np.empty(0, int)  # which samples the outline has
        self.footer = b""

    def add(self, place: int, content: bytes) -> None:
        starts, stamped = self._starts(content)
        stamps = np.concatenate(([self._latest], _take(content, starts[stamped] - xdf.STAMP_BYTES, "<f8", 1)[:, 0]))
        if not stamped.all():  # a sample with no stamp comes one step after the last
            count = np.arange(1, len(starts) + 1)
            stamps = stamps[stamped.cumsum()] + (count - np.maximum.accumulate(count * stamped)) * self._step_s
        if len(starts):
            self._spans.append((place, len(content)))
            self._stamps += stamps[-len(starts) :].tobytes()
            self._latest = stamps[-1]

    def outline(self, stream: int) -> bytes:
        """Its samples and footer. pyxdf drops what follows the footer's count where a bug of liblsl's put it there."""
        stamps = np.frombuffer(self._stamps)
        stated = int(match[0]) if (match := _STATED_COUNT.search(self.footer)) else len(stamps)
        kept = np.ones(len(stamps), bool)
        kept[1:-1] = ~(np.abs(stamps[2:] - stamps[:-2]) < CLOCK_JUMP_S)
        kept[::OUTLINE_STRIDE] = kept[max(0, stated - 1) : stated + 1] = True
        self._outlined = np.flatnonzero(kept & np.isfinite(stamps))
        samples = xdf.chunk(xdf.SAMPLES, stream, xdf.pack_numbers(self._sample, stamps[self._outlined], 0))
        footer = b"<info><sample_count>%d</sample_count></info>" % self._outlined.searchsorted(stated)
        return samples + xdf.chunk(xdf.STREAM_FOOTER, stream, footer)

    def synchronised(self, outline_stamps: Floats) -> Floats:
        """Every sample's stamp, moved as pyxdf moved those of the outline."""
        known = self._outlined[: len(outline_stamps)]
        if not len(known):
            return np.empty(0)
        stamps = np.frombuffer(self._stamps)[: known[-1] + 1]
        stamps += np.interp(np.arange(len(stamps), dtype=float), known, outline_stamps - stamps[known])
        return stamps

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The values, (n, channels) at a time."""
        parts, count = [], 0
        with open_bytes(self._path) as file:
            for place, size in self._spans:
                file.seek(place)
                content = file.read(size)
                parts.append(_take(content, self._starts(content)[0], self._dtype, self._channels))
                count += parts[-1].size
                if count >= BLOCK_VALUES or place == self._spans[-1][0]:
                    yield np.concatenate(parts)
                    parts, count = [], 0

    def _starts(self, content: bytes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Where each sample's values start in a chunk, and whether a stamp comes before them."""
        place, width = 1 + content[0], self._dtype.itemsize * self._channels
        count = int.from_bytes(content[1:place], "little")
        if len(content) == place + count * self._sample.itemsize:
            return np.arange(place + 1 + xdf.STAMP_BYTES, len(content), self._sample.itemsize), np.ones(count, bool)
        flags = []
        for _ in range(count):
            flags.append(place)
            place += 1 + content[place] + width
        stamp_bytes = np.frombuffer(content, np.uint8)[flags]
        if place > len(content) or (stamp_bytes & ~np.uint8(xdf.STAMP_BYTES)).any():
            raise IndexError("the samples do not fit their chunk")
        return np.array(flags, int) + 1 + stamp_bytes, stamp_bytes > 0


class Loaded(NamedTuple):
    info: dict[str, Any]  # as pyxdf gives it
    stamps: Floats  # on the recorder's clock
    values: Numbers | list[list[str]]


def load(path: Path) -> tuple[list[Loaded], bool]:
    """The streams, and whether the file is whole."""
    import pyxdf

    logging.getLogger("pyxdf").setLevel(logging.CRITICAL)  # it logs tracebacks for what it goes on to mend
    outline, numeric, whole = [xdf.MAGIC], dict[int, Numbers](), True
    with open_bytes(path) as file:
        size = file.seek(0, 2)
        file.seek(len(xdf.MAGIC))
        while (start := file.tell()) < size:
            try:
                tag, stream, content = _read_chunk(file, size)
                if tag == xdf.SAMPLES and stream in numeric:
                    numeric[stream].add(file.tell() - len(content), content)
                    continue
            except IndexError:
                whole = False
                _skip_to_boundary(file, start + 1)
                continue
            if tag == xdf.STREAM_FOOTER and stream in numeric:
                numeric[stream].footer = content
            elif tag in (xdf.STREAM_HEADER, xdf.SAMPLES, xdf.CLOCK_OFFSET, xdf.STREAM_FOOTER):
                outline.append(xdf.chunk(tag, stream, content))
            if tag == xdf.STREAM_HEADER:
                numeric |= _numeric(path, stream, content)
    outline += [numbers.outline(stream) for stream, numbers in numeric.items()]
    loaded = []
    # Its own dejittering would close gaps of up to a second or two, and move markers that declare a rate.
    for each in pyxdf.load_xdf(io.BytesIO(b"".join(outline)), dejitter_timestamps=False)[0]:
        numbers, stamps = numeric.get(each["info"]["stream_id"]), each["time_stamps"]
        stamps = numbers.synchronised(stamps) if numbers else stamps
        loaded.append(Loaded(each["info"], stamps, numbers or each["time_series"]))
    return loaded, whole


def _read_chunk(file: IO[bytes], size: int) -> tuple[int, int, bytes]:
    """The tag, the stream and the content. Raises IndexError where there is no whole chunk."""
    width = file.read(1)[0]
    length = int.from_bytes(file.read(width), "little")
    if width not in (1, 4, 8) or not xdf.TAG_AND_STREAM_BYTES <= length <= size - file.tell():
        raise IndexError("no whole chunk")
    tag, stream = int.from_bytes(file.read(2), "little"), int.from_bytes(file.read(4), "little")
    return tag, stream, file.read(length - xdf.TAG_AND_STREAM_BYTES)


def _skip_to_boundary(file: IO[bytes], start: int) -> None:
    file.seek(start)
    while block := file.read(1 << 20):
        if (found := block.find(_BOUNDARY)) >= 0:
            file.seek(found + len(_BOUNDARY) - len(block), 1)
            return


def _numeric(path: Path, stream: int, header: bytes) -> dict[int, Numbers]:
    info = fromstring(header.decode(errors="replace"))
    dtype = _TYPES.get(info.findtext("channel_format", ""))
    channels, rate_hz = int(info.findtext("channel_count", "")), float(info.findtext("nominal_srate", ""))
    return {stream: Numbers(path, dtype, channels, rate_hz)} if dtype else {}


def _take(content: bytes, starts: NDArray[np.intp], dtype: Any, count: int) -> NDArray[Any]:
    """(starts, count): the numbers that begin at these bytes."""
    size = np.dtype(dtype).itemsize
    every = np.ndarray((max(0, len(content) - size * count + 1), count), dtype, content, strides=(1, size))
    return every[starts]
