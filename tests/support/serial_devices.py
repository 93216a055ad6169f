"""Serial devices emulated on a pseudo-terminal, from the published byte layouts."""

import contextlib
import os
import select
import threading
import time
import tty
from pathlib import Path

import numpy as np

CYTON_UV = 4.5e6 / 24 / (2**23 - 1)
CGX_UV = 5 / 3 * 1e6 / 2**21


def cyton_packets(samples_uv, first=0):
    """(packets, 33) bytes for samples of 8 channels, or of 16 with a Daisy."""
    counts = np.rint(np.asarray(samples_uv) / CYTON_UV).clip(-(2**23), 2**23 - 1).astype(np.int64)
    if counts.shape[1] == 16:
        counts = np.stack([counts[:, 8:], counts[:, :8]], axis=1).reshape(-1, 8)
    packets = np.zeros((len(counts), 33), np.uint8)
    packets[:, 0], packets[:, 1], packets[:, 32] = 0xA0, (first + np.arange(len(counts))) % 256, 0xC0
    packets[:, 2:26] = ((counts[:, :, None] >> np.array([16, 8, 0])) & 255).reshape(-1, 24)
    return packets


def cgx_packets(samples_uv, codes=0, first=0, extra_bytes=0):
    """(packets, 6 + 3 x channels + extra_bytes) bytes."""
    counts = np.rint(np.asarray(samples_uv) / CGX_UV).clip(-(2**20), 2**20 - 1).astype(np.int64)
    tail = 2 + 3 * counts.shape[1]
    packets = np.zeros((len(counts), tail + 4 + extra_bytes), np.uint8)
    packets[:, 0], packets[:, 1] = 0xFF, (first + np.arange(len(counts))) % 128
    packets[:, 2:tail] = (((counts[:, :, None] >> np.array([14, 7, 0])) & 127) << 1).reshape(len(counts), -1)
    packets[:, tail], packets[:, tail + 1] = 0x12, 106
    packets[:, tail + 2], packets[:, tail + 3] = np.asarray(codes) >> 8, np.asarray(codes) & 255
    return packets


class Socket:
    """A serial port at a fixed path, which can be unplugged and plugged in again. As it is, it is a trigger box."""

    def __init__(self, path):
        self.path = Path(path)
        self.commands = b""  # all that the host has sent
        self.patience_s = 0.2
        self._thread = None

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.path.symlink_to(os.ttyname(self._slave))
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def unplug(self):
        if self._thread:
            self._unplugged.set()
            self._thread.join()
            self._thread = None
            self.path.unlink()
            os.close(self._master)
            os.close(self._slave)

    def write(self, data):
        """As on a real line, what the host does not take in time is lost."""
        with contextlib.suppress(BlockingIOError):
            while data and select.select([], [self._master], [], self.patience_s)[1]:
                data = data[os.write(self._master, data) :]

    def _run(self):
        while not self._unplugged.wait(0.016):
            with contextlib.suppress(BlockingIOError):
                for command in os.read(self._master, 64):
                    self.commands += bytes([command])
                    self._obey(chr(command))
            self._tick()

    def _obey(self, command):
        pass

    def _tick(self):
        pass


class _Headset(Socket):
    """Plays packets round and round in real time. Set `silent` for a headset that is switched off."""

    def __init__(self, path, packets, packet_hz, modulus):
        super().__init__(path)
        self.silent = False
        self._packets, self._packet_hz, self._modulus = packets, packet_hz, modulus
        self._started = None
        self._sent = 0

    def _start(self):
        self._started, self._sent = time.monotonic(), 0

    def _tick(self):
        if self._started is not None:
            due = np.arange(self._sent, int((time.monotonic() - self._started) * self._packet_hz))
            packets = self._packets[due % len(self._packets)]
            packets[:, 1] = due % self._modulus
            self._sent += len(due)
            if not self.silent:
                self.write(packets.tobytes())


class Cyton(_Headset):
    """`samples_uv` is (n, 8) at 250 Hz, or (n, 16) at 125 Hz for a Daisy."""

    def __init__(self, path, samples_uv):
        super().__init__(path, cyton_packets(samples_uv), 250, 256)
        self._daisy = b"On Daisy ADS1299 Device ID: 0x3E\n" if samples_uv.shape[1] == 16 else b""

    def plug(self):
        self._started = None
        super().plug()

    def _obey(self, command):
        if command in "vd" and self.silent:
            self.write(b"Failure: Communications timeout - Device failed to poll Host$$$")
        elif command == "v":
            self.write(
                b"OpenBCI V3 8-16 channel\nOn Board ADS1299 Device ID: 0x3E\n%sFirmware: v3.1.2\n$$$" % self._daisy
            )
        elif command == "d":
            self.write(b"updating channel settings to default$$$")
        elif command == "b":
            self._start()
        elif command == "s":
            self._started = None


class Cgx(_Headset):
    """Streams from the moment that it is plugged in. `packets` come from `cgx_packets`, or from a capture."""

    def __init__(self, path, packets, rate_hz=500):
        super().__init__(path, packets, rate_hz, 128)

    def plug(self):
        self._start()
        super().plug()

    def change_rate(self, rate_hz):
        self._started, self._packet_hz = time.monotonic() - self._sent / rate_hz, rate_hz
