"""What every device driver offers the daemon."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec

from firmware_bridge.chunks import Chunk
from firmware_bridge.events import Arrival, EventError
from firmware_bridge.triggers import Triggers

Reading = Chunk | Arrival | EventError


class Station(NamedTuple):
    """What a driver may need of the station around it."""

    wake: Callable[[], None]  # has `read` called at once; safe from any thread
    triggers: Triggers
    state_dir: Path | None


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

    def read(self) -> list[Reading]:
        """Everything that came since the last call, on the host's monotonic clock. The first call starts it."""

    def status(self) -> DeviceStatus: ...

    def sign_in(self, operator: str | None) -> None:
        """Learn who is at the station, for devices that are calibrated to a person."""

    def close(self) -> None: ...
