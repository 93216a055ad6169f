"""The `[workload]` section of the settings."""

from __future__ import annotations

from firmware_bridge.settings import Section


class WorkloadSettings(Section, frozen=True, kw_only=True):
    """The `[workload]` section."""
