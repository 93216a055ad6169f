"""Our reading of other tools' XDF files, against pyxdf's."""

import struct

import numpy as np
import pytest
import pyxdf
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.files import xdf_chunks as xdf
from firmware_bridge.files.xdf_outline import load

HEADER = (
    "<info><name>amp</name><nominal_srate>100</nominal_srate><channel_count>3</channel_count>"
    "<channel_format>{}</channel_format></info>"
)
BOUNDARY = b"\x01\x12\x05\x00" + bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")


def chunks(dtype="int16", sizes=(250,) * 4, stamped_share=0.5):
    """A stream on a clock that drifts, with a boundary after each chunk. LabRecorder omits stamps that are regular."""
    random, count = np.random.default_rng(0), 0
    parts = [xdf.file_header(b"<info/>"), xdf.chunk(xdf.STREAM_HEADER, 7, HEADER.format(dtype).encode())]
    for size in sizes:
        content = struct.pack("<BI", 4, size)
        for index in range(count, count + size):
            stamped = not index or random.random() < stamped_share
            content += struct.pack("<Bd", 8, 50 + index / 100 + random.normal(0, 1e-3)) if stamped else b"\0"
            content += random.integers(-99, 99, 3).astype(dtype).tobytes()
        count += size
        offset = xdf.chunk(xdf.CLOCK_OFFSET, 7, struct.pack("<dd", 50 + count / 100, 9 + count * 1e-6))
        parts += [xdf.chunk(xdf.SAMPLES, 7, content), BOUNDARY + offset * bool(size)]
    return parts


def assert_as_pyxdf(path):
    ((_, stamps, numbers),), whole = load(path)
    (theirs,), _ = pyxdf.load_xdf(path, dejitter_timestamps=False)
    np.testing.assert_allclose(stamps, theirs["time_stamps"], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(np.concatenate(list(numbers.blocks()))[: len(stamps)], theirs["time_series"])
    return len(stamps), whole


@settings(max_examples=20)
@given(st.sampled_from(["int8", "int16", "float32"]), st.lists(st.integers(0, 300), max_size=5), st.floats(0, 1))
def test_samples_and_stamps_are_those_of_pyxdf(tmp_path_factory, dtype, sizes, share):
    path = tmp_path_factory.getbasetemp() / "outline.xdf"
    path.write_bytes(b"".join(chunks(dtype, [1, *sizes], share)))
    assert assert_as_pyxdf(path) == (1 + sum(sizes), True)


def test_reading_goes_on_after_damage(tmp_path):
    parts = chunks(stamped_share=1)
    parts[4] = b"\x77" + parts[4][1:]
    (tmp_path / "r.xdf").write_bytes(b"".join(parts))
    assert assert_as_pyxdf(tmp_path / "r.xdf") == (750, False)


@pytest.mark.parametrize(("last_offset", "samples"), [(b"", 1000), (struct.pack("<dd", 9e5, -9e5), 999)])
def test_a_sample_beyond_the_footer_is_dropped_only_with_a_wild_clock_offset(tmp_path, last_offset, samples):
    offset = xdf.chunk(xdf.CLOCK_OFFSET, 7, last_offset) if last_offset else b""
    footer = xdf.chunk(xdf.STREAM_FOOTER, 7, b"<info><sample_count>999</sample_count></info>")
    (tmp_path / "r.xdf").write_bytes(b"".join([*chunks(), offset, footer]))
    assert assert_as_pyxdf(tmp_path / "r.xdf") == (samples, True)
