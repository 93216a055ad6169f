"""XDF's framing, for our own recordings: a file is a magic word and then chunks, each with a length and a tag."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

MAGIC = b"XDF:"
FILE_HEADER, STREAM_HEADER, SAMPLES, CLOCK_OFFSET, BOUNDARY, STREAM_FOOTER = range(1, 7)
STAMP_BYTES = 8

# XDF lets a length take 1, 4 or 8 bytes. We always write 4, which gives every chunk the same opening.
_OPENING = struct.Struct("<BIHI")  # 4, the length from the tag on, the tag, the stream
_COUNT = struct.Struct("<BI")  # 4, a number of samples or of bytes
_TEXT_SAMPLE = struct.Struct("<BdBI")  # 8, the stamp, 4, the text's length
TAG_AND_STREAM_BYTES = 6


class XdfChunk(NamedTuple):
    """Where one chunk of a file lies."""

    tag: int
    stream: int
    place: int  # of its content
    size: int  # of its content

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.place)
        return file.read(self.size)

    def blank(self, file: IO[bytes]) -> None:
        """Make it a boundary chunk, which every reader skips."""
        file.seek(self.place - TAG_AND_STREAM_BYTES)
        file.write(struct.pack("<H", BOUNDARY))


def file_header(xml: bytes) -> bytes:
    return MAGIC + struct.pack("<BIH", 4, 2 + len(xml), FILE_HEADER) + xml


def read_file_header(file: IO[bytes]) -> bytes:
    _, length, _ = struct.unpack("<BIH", file.read(len(MAGIC) + 7)[len(MAGIC) :])
    return file.read(length - 2)


def chunk(tag: int, stream: int, content: bytes) -> bytes:
    return _OPENING.pack(4, TAG_AND_STREAM_BYTES + len(content), tag, stream) + content


def walk(file: IO[bytes], place: int, end: int) -> Iterator[XdfChunk]:
    """Each whole chunk from `place` to `end`."""
    while place + _OPENING.size <= end:
        file.seek(place)
        four, length, tag, stream = _OPENING.unpack(file.read(_OPENING.size))
        content, place = place + _OPENING.size, place + _COUNT.size + length
        if four != 4 or length < TAG_AND_STREAM_BYTES or place > end:  # after a power cut the tail may be zeros
            return
        yield XdfChunk(tag, stream, content, length - TAG_AND_STREAM_BYTES)


def sample_type(values: DTypeLike, channels: int) -> np.dtype[Any]:
    return np.dtype([("stamp_bytes", "u1"), ("time", "<f8"), ("values", values, (channels,))])


def pack_numbers(dtype: np.dtype[Any], times: Any, values: Any) -> bytes:
    samples = np.empty(len(times), dtype)
    samples["stamp_bytes"], samples["time"], samples["values"] = STAMP_BYTES, times, values
    return _COUNT.pack(4, len(times)) + samples.tobytes()


def unpack_numbers(dtype: np.dtype[Any], content: bytes) -> np.ndarray[Any, Any]:
    return np.frombuffer(content, dtype, offset=_COUNT.size)


def number_span(dtype: np.dtype[Any], file: IO[bytes], chunk: XdfChunk) -> tuple[int, float, float]:
    """The count of a chunk's samples and its first and last stamps, without reading their values."""
    count, start = (chunk.size - _COUNT.size) // dtype.itemsize, chunk.place + _COUNT.size + 1
    stamps: list[float] = []
    for index in (0, count - 1) if count else ():
        file.seek(start + index * dtype.itemsize)
        stamps += struct.unpack("<d", file.read(STAMP_BYTES))
    return (count, stamps[0], stamps[1]) if count else (0, np.inf, -np.inf)


def pack_text(time: float, text: bytes) -> bytes:
    return _COUNT.pack(4, 1) + _TEXT_SAMPLE.pack(STAMP_BYTES, time, 4, len(text)) + text


def unpack_text(content: bytes) -> tuple[float, bytes]:
    return _TEXT_SAMPLE.unpack_from(content, _COUNT.size)[1], content[_COUNT.size + _TEXT_SAMPLE.size :]
