"""What every device driver offers the daemon."""

from __future__ import annotations

from typing import Literal, Protocol

import msgspec

from firmware_bridge.chunks import Chunk
from firmware_bridge.events import Arrival, EventError


class DeviceStatus(msgspec.Struct, kw_only=True):
    source: str
    state: Literal["searching", "streaming", "lost", "failed"]
    name: str | None = None
    detail: str | None = None  # what is wrong, and the cure
    rate_hz: float | None = None  # measured
    lost_samples: int = 0
    reconnections: int = 0


class Device(Protocol):
    """A source that finds its hardware, and finds it again, by itself. No method blocks or raises."""

    def read(self) -> list[Chunk | Arrival | EventError]:
        """Everything that came since the last call, on the host's monotonic clock."""

    def status(self) -> DeviceStatus: ...

    def sign_in(self, operator: str | None) -> None:
        """Learn who is at the station, for devices that are calibrated to a person."""

    def close(self) -> None: ...
