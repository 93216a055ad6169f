"""The `[desk]` section of the settings."""

from __future__ import annotations

from firmware_bridge.settings import Section


class DeskSettings(Section, frozen=True, kw_only=True):
    """The `[desk]` section."""
