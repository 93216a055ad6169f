"""The serial decoders, on real captures, against plain references and under damage."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.clock import CounterClock
from firmware_bridge.devices.cgx import CgxDecoder
from firmware_bridge.devices.cyton import CytonDecoder, DaisyDecoder
from tests.support.serial_devices import cgx_packets, cyton_packets

# name: (a new decoder, the encoder, channels, the rail and one step in µV)
KINDS = {
    "cyton": (CytonDecoder, cyton_packets, 8, 187_000, 0.03),
    "daisy": (DaisyDecoder, lambda samples: cyton_packets(samples, first=2), 16, 187_000, 0.03),
    "cgx": (lambda: CgxDecoder(20, 66), cgx_packets, 20, 833_000, 0.8),
}


def decode(decoder, data, cuts=()):
    edges = [0, *sorted(cuts), len(data)]
    parts = [decoder.decode(data[start:end]) for start, end in pairwise(edges)]
    return np.concatenate([part.counters for part in parts]), np.concatenate([part.values_uv for part in parts])


def stream_of(kind, seed, count=120):
    _, encode, channels, rail_uv, _ = KINDS[kind]
    samples = np.random.default_rng(seed).uniform(-rail_uv, rail_uv, (count, channels))
    return samples, encode(samples).tobytes()


def plain_cgx_uv(packet, channel):
    first, second, third = packet[2 + 3 * channel : 5 + 3 * channel]
    value = first << 24 | second << 17 | third << 10
    return (value - 2**32 * (value >= 2**31)) * 5 / 3 / 2**32 * 1e6


def test_the_real_cognionics_capture_decodes_with_no_lost_packet(data):
    capture = (data / "formats/serial/cognionics_binary_2.dat").read_bytes()
    decoder = CgxDecoder.fitting(capture[:30_000])
    counters, values = decode(decoder, capture, range(4000, len(capture), 40_001))

    assert (decoder.channels, len(counters)) == (20, (len(capture) - 1) // 66)
    assert (np.diff(counters.astype(int)) % 128 == 1).all()
    for row in range(0, len(counters), 997):
        expected = [plain_cgx_uv(capture[1 + 66 * row :][:66], channel) for channel in range(20)]
        np.testing.assert_allclose(values[row], expected, rtol=1e-6)
    spectrum = abs(np.fft.rfft(np.diff(values[:20_001], axis=0), axis=0)).sum(axis=1)
    frequencies = np.fft.rfftfreq(20_000, 1 / 500)
    band = (frequencies > 30) & (frequencies < 70)
    assert frequencies[band][spectrum[band].argmax()] == pytest.approx(50, abs=0.1)


def test_the_real_cyton_log_loses_only_what_is_damaged(data):
    lines = (data / "formats/serial/cyton_raw_packets.log").read_text().splitlines()
    packets = [bytes.fromhex("".join(line.split()[2:])) for line in lines if line.strip()]
    counters, values = decode(CytonDecoder(), b"".join(packets))

    whole = packets[:639] + packets[641:-2]
    assert counters.tolist() == [packet[1] for packet in whole]
    counts = [[int.from_bytes(p[at : at + 3], "big", signed=True) for at in range(2, 26, 3)] for p in whole]
    np.testing.assert_allclose(values, np.array(counts) * 0.022351744, rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 3900), max_size=40))
def test_any_chunking_gives_every_sample_but_the_last(kind, seed, cuts):
    samples, data = stream_of(kind, seed)
    _, values = decode(KINDS[kind][0](), data, cuts)
    np.testing.assert_allclose(values, samples[:-1], atol=KINDS[kind][4])


damages = st.tuples(st.sampled_from(["drop", "flip", "insert"]), st.floats(0, 1), st.binary(min_size=1, max_size=30))


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), faults=st.lists(damages, min_size=1, max_size=5), cuts=st.lists(st.integers(0, 3700)))
def test_damage_costs_a_few_packets_and_every_gap_is_counted(kind, seed, faults, cuts):
    samples, clean = stream_of(kind, seed)
    data = bytearray(clean)
    for fault, place, junk in faults:
        at = int(len(data) * (0.1 + 0.8 * place))
        if fault == "flip":
            data[at] ^= junk[0] or 1
        else:
            data[at : at + len(junk) * (fault == "drop")] = junk * (fault == "insert")
    decoder = KINDS[kind][0]()
    counters, values = decode(decoder, bytes(data), cuts)

    rows = counters - counters[0]
    wrong = (abs(values - samples[rows]) > KINDS[kind][4]).any(axis=1)
    assert wrong.sum() <= sum(fault == "flip" for fault, *_ in faults) + len(faults) // 2  # there is no checksum
    assert len(rows) >= len(samples) - 1 - 3 * len(faults)
    clock = CounterClock(250, decoder.modulus)
    np.testing.assert_allclose(clock.date(counters, 10 + rows / 250), 10 + rows / 250)
    assert clock.lost == len(samples) - 1 - len(rows)


@pytest.mark.parametrize("kind", KINDS)
def test_noise_gives_no_samples(kind):
    assert not len(decode(KINDS[kind][0](), np.random.default_rng(0).bytes(100_000))[0])


def test_data_that_looks_like_packets_is_not_taken_for_them():
    packets = cyton_packets(np.zeros((50, 8)))
    packets[:, 10], packets[:, 11], packets[:, 12] = 0xC0, 0xA0, np.arange(100, 150)
    assert decode(CytonDecoder(), packets.tobytes(), range(0, 1600, 7))[0].tolist() == list(range(49))


def test_a_daisy_drops_its_first_packet_and_any_half_sample():
    packets = cyton_packets(np.ones((6, 16)))
    assert decode(DaisyDecoder(), np.delete(packets, 6, axis=0).tobytes())[0].tolist() == [1, 2, 4]


@pytest.mark.parametrize(("channels", "extra_bytes"), [(8, 0), (23, 0), (23, 3), (64, 0), (128, 3)])
def test_the_cgx_layout_is_measured_though_the_trigger_looks_like_a_sync_byte(channels, extra_bytes):
    samples = np.random.default_rng(0).normal(0, 1e4, (200, channels))
    data = cgx_packets(samples, np.where(np.arange(200) % 5, 0, 0xFF01), extra_bytes=extra_bytes).tobytes()
    decoded = CgxDecoder.fitting(data[17:]).decode(data)
    np.testing.assert_allclose(decoded.values_uv, samples[:-1], atol=0.8)
    assert decoded.codes[:6].tolist() == [0xFF01, 0, 0, 0, 0, 0xFF01]


@pytest.mark.parametrize(
    "data", [b"", b"\xff" * 999, b"\xff\x00\x00" * 999, np.random.default_rng(0).bytes(30_000)], ids=len
)
def test_no_cgx_layout_fits_other_bytes(data):
    assert CgxDecoder.fitting(data) is None
