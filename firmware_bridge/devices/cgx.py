"""Cognionics (CGX) headsets.

A packet is 0xFF, a counter of 7 bits, three bytes a channel, the state of the impedance check, the battery and a
trigger word. Some systems add three more bytes.
"""

from __future__ import annotations

import time
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.channels import Column, map_eeg
from firmware_bridge.devices.base import Device, Station
from firmware_bridge.devices.link import Absent
from firmware_bridge.devices.packets import Bytes, Framer, Samples, SerialHeadset, words
from firmware_bridge.devices.port import Port, open_port
from firmware_bridge.settings import EegSettings

SYNC = 0xFF
IMPEDANCE_ON, IMPEDANCE_OFF = 0x11, 0x12
UV_PER_UNIT = 5 / 3 * 1e6 / 2**32  # of the 21 bits once they stand at the top of an int32
RAIL_UV = UV_PER_UNIT * 2**31
RATES_HZ = np.array([250.0, 500.0, 1000.0, 2000.0])
QUICK_20 = tuple("F7 Fp1 Fp2 F8 F3 Fz F4 C3 Cz P8 P7 Pz P4 T3 P3 O1 O2 C4 T4 A2".split())  # noqa: SIM905
_KNOWN_LABELS = {20: QUICK_20, 23: (*QUICK_20, "ACC X", "ACC Y", "ACC Z")}
_LISTEN_S = 0.8


class CgxSettings(EegSettings, frozen=True, kw_only=True, tag_field="source", tag="cgx"):
    port: str | None = None
    baud: Annotated[int, msgspec.Meta(ge=9600, le=12_000_000)] = 3_000_000
    rate_hz: Annotated[float, msgspec.Meta(ge=100, le=2000)] | None = None  # else the nearest of RATES_HZ

    def open(self, station: Station) -> Device:
        return _Cgx(self, station)


class CgxDecoder:
    modulus = 128

    def __init__(self, channels: int, length: int) -> None:
        self.channels = channels
        self.bytes_per_sample = length
        self._tail = 2 + 3 * channels
        self._framer = Framer(SYNC, length, self.modulus, self._well_formed)

    @classmethod
    def fitting(cls, data: bytes) -> CgxDecoder | None:
        """The decoder for a stretch of the stream, from the spacing of its sync bytes; None if there is none."""
        stream = np.frombuffer(data, np.uint8)
        syncs = np.flatnonzero((stream[:-1] == SYNC) & (stream[1:] < cls.modulus))
        spacings = np.diff(syncs)
        for length in np.argsort(-np.bincount(spacings[spacings < 1024]))[:3].tolist():
            for other_bytes in (6, 9):
                if length > other_bytes and length % 3 == 0:
                    shape = (length - other_bytes) // 3, length
                    if len(cls(*shape).decode(data).counters) > max(4, len(data) / length / 2):
                        return cls(*shape)
        return None

    def decode(self, data: bytes) -> Samples:
        packets, ends = self._framer.feed(data)
        raw = words(packets, self.channels)
        values = (raw & -0x02000000) | (raw & 0xFE0000) << 1 | (raw & 0xFE00) << 2  # bit 0 of each byte is padding
        codes = packets[:, self._tail + 2].astype(np.int32) << 8 | packets[:, self._tail + 3]
        return Samples(packets[:, 1], values.astype(np.float32) * np.float32(UV_PER_UNIT), ends, codes)

    def _well_formed(self, packets: Bytes) -> NDArray[np.bool_]:
        check = packets[:, self._tail]
        padded = np.bitwise_or.reduce(packets[:, 2 : self._tail], axis=1) & 1 == 0
        return padded & (packets[:, 1] < self.modulus) & ((check == IMPEDANCE_ON) | (check == IMPEDANCE_OFF))


class _Cgx(SerialHeadset):
    def __init__(self, settings: CgxSettings, station: Station) -> None:
        super().__init__("cgx", station)
        self._settings = settings

    def _serve(self) -> None:
        settings = self._settings
        with open_port(settings.port, "eeg", settings.baud, rtscts=True) as port:
            port.write(bytes([IMPEDANCE_OFF]))  # its carrier, at a quarter of the rate, outweighs the EEG
            data, span_s = self._listen(port)
            decoder = CgxDecoder.fitting(data)
            if decoder is None:
                raise Absent(
                    f"no CGX packets come on {port.name}; switch the headset on, or correct [eeg] port or baud"
                )
            labels = _KNOWN_LABELS.get(decoder.channels, ("",) * decoder.channels)
            if not any(labels) and not settings.labels:
                raise UserError(
                    f"the CGX headset on {port.name} sends {decoder.channels} channels and does not say which; "
                    'name them in order in [eeg] labels, with "aux" for those that are not EEG'
                )
            # By the counter, which also runs through lost packets.
            steps = np.diff(decoder.decode(data).counters) % decoder.modulus
            nearest_hz = RATES_HZ[np.argmin(abs(np.log(RATES_HZ * span_s / steps.sum())))]
            columns = map_eeg("CGX", settings.rate_hz or nearest_hz, [*map(Column, labels)], settings, RAIL_UV)
            self._stream(port, decoder, columns)

    def _check_session(self, rate_hz: float) -> None:
        measured_hz = self._status.rate_hz
        if measured_hz and not self._settings.rate_hz and not 0.7 < measured_hz / rate_hz < 1.4:
            raise Absent(f"the headset gives {measured_hz:g} Hz, not {rate_hz:g}; if this lasts, set [eeg] rate_hz")

    def _listen(self, port: Port) -> tuple[bytes, float]:
        """A stretch of the stream, and its seconds. What the first read gives may have waited in a buffer."""
        blocks, (_, start) = [], port.read(_LISTEN_S)
        newest = start
        while time.monotonic() - start < _LISTEN_S and not self._closed.wait(0.005):
            data, now = port.read()
            blocks.append(data)
            newest = now if data else newest
        return b"".join(blocks), newest - start
