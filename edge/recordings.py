"""What a recording's header says of the station, besides its samples and events."""

from __future__ import annotations

from typing import Any

import msgspec

from edge.migrations.recording import context_of
from edge.settings import Settings
from edge.state import State
from firmware_bridge.events import Arrival
from firmware_bridge.journal.format import Opening, RestSpan
from firmware_bridge.settings import GazeSettings


class CarriedBaseline(msgspec.Struct, kw_only=True):
    """A baseline that outlasts the file, or the daemon, in which it was taken."""

    span: RestSpan | None = None  # unknown for one that 0.1.0 stored
    statistics: State | None = None  # the signal's stored baseline; a recording that has the raw rest leaves it out


class RecordingContext(msgspec.Struct, kw_only=True):
    """Who was recorded, what was known of them at the start, and under which settings and models."""

    opstate: str = ""  # the version that recorded it
    station: str = ""
    run: str = ""
    operator: str | None = None
    seq: dict[str, int] = {}  # of each topic's last message before the file
    signals: tuple[str, ...] = ()
    settings: dict[str, Any] = {}  # those that bear on estimates, as in a settings file
    models: dict[str, str | None] = {}  # as in `status`
    profile: State = {}
    baselines: dict[str, CarriedBaseline] = {}  # by signal
    standing: list[Arrival] = []  # the events from before the file that are still in force

    @classmethod
    def of(cls, opening: Opening) -> RecordingContext:
        return msgspec.convert(context_of(opening), cls)


def estimate_settings(settings: Settings) -> dict[str, Any]:
    """The settings that bear on the estimates from given samples and events, as in a settings file."""
    sections: dict[str, Any] = {name: getattr(settings, name) for name in ("workload", "queue", "confidence")}
    sections["models"] = {**settings.models.chosen, "allow": settings.models.allow}
    if settings.eeg:
        sections["eeg"] = {"mains_hz": settings.eeg.mains_hz}
    if settings.gaze:
        sections["gaze"] = {name: getattr(settings.gaze, name) for name in GazeSettings.__struct_fields__}
    table: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(sections))
    return table
