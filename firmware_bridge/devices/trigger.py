"""A serial trigger box that sends one byte for each event."""

from __future__ import annotations

from typing import Annotated

import msgspec

from firmware_bridge import UserError
from firmware_bridge.devices.base import Device, Reading, Station
from firmware_bridge.devices.link import Inbox, Link
from firmware_bridge.devices.port import open_port
from firmware_bridge.settings import Section

_CODES_HELD = 4000
_IDLE_S = 1.0


class TriggerBoxSettings(Section, frozen=True, kw_only=True, tag_field="source", tag="trigger"):
    port: str | None = None
    baud: Annotated[int, msgspec.Meta(ge=300, le=12_000_000)] = 115_200

    def open(self, station: Station) -> Device:
        return _TriggerBox(self, station)


class _TriggerBox(Link):
    def __init__(self, settings: TriggerBoxSettings, station: Station) -> None:
        super().__init__("trigger", station)
        self._settings = settings
        self._inbox: Inbox[tuple[int, float]] = Inbox(_CODES_HELD)

    def _serve(self) -> None:
        if not self._station.triggers:
            raise UserError('no trigger code has a meaning; add a [triggers] section, with lines such as 1 = "prompt"')
        with open_port(self._settings.port, "markers", self._settings.baud) as port:
            self._status.name, self._advice = port.name, port.advice()
            self._flowing()
            while not self._closed.is_set():
                data, now = port.read(_IDLE_S)
                for code in data.replace(b"\0", b""):  # 0 only clears the lines
                    self._inbox.put((code, now))
                if data:
                    self._status.lost_samples = self._inbox.dropped
                    self._station.wake()

    def _collect(self) -> list[Reading]:
        return [arrival for code, now in self._inbox.take() for arrival in self._station.triggers.arrivals(code, now)]
