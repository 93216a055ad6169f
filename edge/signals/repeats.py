"""Finds a device or a driver that sends the same buffer over and over."""

from __future__ import annotations

from collections import deque

from edge.signals.base import HOP_S

MEMORY_S = 12.0  # the longest buffer that is found
STEP_HOPS = 4
LASTING_STEPS = 2  # one packet that came twice is no fault


class RepeatDetector:
    """Looks for the newest samples, bit for bit, among those before them. Measured noise never comes again."""

    def __init__(self, sample_bytes: int, compared_samples: int) -> None:
        self._sample_bytes, self._compared_bytes = sample_bytes, sample_bytes * compared_samples
        self._hops: deque[bytes] = deque(maxlen=round(MEMORY_S / HOP_S) + STEP_HOPS)
        self._count = 0
        self._repeats = 0  # in a row

    @property
    def repeating(self) -> bool:
        return self._repeats >= LASTING_STEPS

    def restart(self) -> None:
        """Forget the samples before a break."""
        self._hops.clear()
        self._repeats = 0

    def push(self, samples: bytes) -> None:
        """Take one hop of raw samples, row after row."""
        self._hops.append(samples)
        self._count += 1
        if self._count % STEP_HOPS and self._repeats != 1:
            return
        history, size = b"".join(self._hops), self._sample_bytes
        newest = history[-self._compared_bytes :]
        # A flat, lost or coarsely measured signal comes again by itself.
        varied = 2 * len({newest[at : at + size] for at in range(0, len(newest), size)}) * size > self._compared_bytes
        found = varied and history.find(newest, 0, len(history) - size) >= 0
        self._repeats = self._repeats + 1 if found else 0
