"""The devices that the settings name."""

from __future__ import annotations

from collections.abc import Callable

from edge.settings import Settings
from firmware_bridge.devices import DEFAULT_SOURCES, open_device
from firmware_bridge.devices.base import Device
from firmware_bridge.triggers import Triggers


def open_devices(settings: Settings, wake: Callable[[], None]) -> dict[str, Device]:
    triggers = Triggers(settings.triggers)
    sections = {kind: getattr(settings, kind) for kind in DEFAULT_SOURCES}
    return {kind: open_device(found, wake, triggers, settings.state_dir) for kind, found in sections.items() if found}
