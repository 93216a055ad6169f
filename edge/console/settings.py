"""The `[console]` section of the settings."""

from __future__ import annotations

from firmware_bridge.settings import Section


class ConsoleSettings(Section, frozen=True, kw_only=True):
    """The `[console]` section."""
