"""What the drivers share: a thread that finds the hardware again and again, and the status that it keeps."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from typing import Generic, TypeVar

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.clock import RateMeter
from firmware_bridge.devices.base import DeviceStatus, Reading, Station

SILENCE_S = 1.5  # longer than any burst of a working signal
RATE_TOLERANCE = 0.1
_RETRY_S = 0.5
_CLOSE_S = 0.15  # enough to stop a headset; a thread that waits in a library is left to end by itself

log = logging.getLogger(__name__)
T = TypeVar("T")


class Absent(UserError):
    """The hardware is not there, or has gone. Any other UserError is a fault that waiting will not mend."""


class Inbox(Generic[T]):
    """A bounded queue from a driver's thread to the loop. When it is full, the oldest goes."""

    def __init__(self, size: int) -> None:
        self.dropped = 0
        self._items: deque[T] = deque(maxlen=size)

    def put(self, item: T) -> None:
        self.dropped += len(self._items) == self._items.maxlen
        self._items.append(item)

    def take(self) -> list[T]:
        return [self._items.popleft() for _ in range(len(self._items))]


class Link:
    """A Device made of two methods: `_serve`, which may block and fail, and `_collect`, which does neither."""

    def __init__(self, source: str, station: Station) -> None:
        self._station = station
        self._status = DeviceStatus(source=source, state="searching")
        self._advice: str | None = None  # shown while streaming, when nothing worse is wrong
        self._heard: float | None = None  # when data last came
        self._interrupted = False
        self._meter = RateMeter()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_serving, name=source, daemon=True)

    def _serve(self) -> None:
        """On the driver's thread: connect, and stay until `_closed` is set or something goes wrong."""
        raise NotImplementedError

    def _collect(self) -> list[Reading]:
        """On the loop's thread: hand over what has come."""
        raise NotImplementedError

    def read(self) -> list[Reading]:
        if self._thread.ident is None:
            self._thread.start()
        try:
            return self._collect()
        except Exception as error:
            self._report(error)
            return []

    def status(self) -> DeviceStatus:
        return msgspec.structs.replace(self._status)

    def sign_in(self, operator: str | None) -> None:
        pass

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSE_S)

    def _keep_serving(self) -> None:
        while not self._closed.is_set():
            try:
                self._serve()
            except Exception as error:
                self._report(error)
            self._closed.wait(_RETRY_S)

    def _report(self, error: Exception) -> None:
        status = self._status
        detail = str(error) if isinstance(error, UserError) else f"the driver failed with {error!r}"
        if not isinstance(error, UserError) and detail != status.detail:
            log.error("the %s driver failed", status.source, exc_info=error)
        if isinstance(error, Absent):
            self._interrupted = self._heard is not None
            status.state, status.rate_hz = "lost" if self._interrupted else "searching", None
        else:
            status.state = "failed"
        status.detail = detail

    def _flowing(self, warning: str | None = None) -> None:
        self._status.reconnections += self._interrupted
        self._status.state, self._status.detail = "streaming", warning or self._advice
        self._heard, self._interrupted = time.monotonic(), False

    def _measure_rate(self, count: int, newest: float) -> float | None:
        rate_hz = self._meter.add(count, float(newest))
        self._status.rate_hz = rate_hz and round(rate_hz, 1)
        return rate_hz

    def _triggered(self, onsets: list[tuple[float, int]]) -> list[Reading]:
        """The events that the codes of a sampled trigger channel stand for."""
        now = time.monotonic()
        return [arrival for onset, code in onsets for arrival in self._station.triggers.arrivals(code, onset, now)]

    def _check_rate(self, times: Floats, newest: float, nominal_hz: float) -> None:
        """Note that EEG came. Raises UserError where its rate is not the declared one: every band would be shifted."""
        rate_hz = self._measure_rate(len(times), newest)
        if rate_hz is None or abs(rate_hz / nominal_hz - 1) <= RATE_TOLERANCE:
            return self._flowing()
        finding = f"{self._status.name} should give {nominal_hz:g} Hz and gives {rate_hz:.0f}"
        # Lost samples leave the usual step between stamps as it should be; a wrong rate does not.
        step_s = float(np.median(np.diff(times))) if len(times) > 1 else 1 / rate_hz
        if rate_hz > nominal_hz or step_s * nominal_hz > 1 + RATE_TOLERANCE:
            self._heard = time.monotonic()
            raise UserError(f"{finding}; correct the rate that is declared, or play a recording in real time")
        return self._flowing(f"{finding}; samples are being lost, or the declared rate is wrong")
