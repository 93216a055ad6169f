"""The `[workload]` section of the settings."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from firmware_bridge.settings import Section


class WorkloadSettings(Section, frozen=True, kw_only=True):
    """The `[workload]` section."""

    false_alarm_rate: Annotated[float, Meta(ge=0.005, le=0.3)] = 0.05  # the share of low load that may be `high`
    dwell_s: Annotated[float, Meta(ge=0, le=600)] = 3.0  # how long the evidence must last before `level` is `high`
    learn: bool = True  # false leaves the operator's own model unlearnt and unused
