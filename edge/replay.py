"""Recordings through the engine, as fast as it goes."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from edge.assembly import build_engine
from edge.engine import STATE_FORMAT, Engine
from edge.messages import Ack, Estimate, as_fields
from edge.settings import Settings
from edge.state import load_state
from firmware_bridge import UserError
from firmware_bridge.chunks import Item
from firmware_bridge.files import Recording, open_recording

log = logging.getLogger(__name__)


def open_files(
    settings: Settings, files: Iterable[Path], offsets: Mapping[str, float] | None = None, person: str | None = None
) -> Recording:
    """The files are the devices, so the devices' settings serve for them."""
    return open_recording(
        files, eeg=settings.eeg, gaze=settings.gaze, triggers=settings.triggers, offsets=offsets, person=person
    )


def engine_for(recording: Recording, settings: Settings) -> Engine:
    """An engine as it stood when the recording began. Only our own recordings know that; others start clean."""
    if recording.snapshot is None:
        return build_engine(settings, recording.signals, run=secrets.token_hex(4))
    state = load_state(recording.snapshot)
    if state["format"] > STATE_FORMAT:
        raise UserError(f"{recording.paths[0]} was recorded by a newer opstate; upgrade to replay it")
    engine = build_engine(settings, tuple(state["signals"]) or recording.signals, run=secrets.token_hex(4))
    engine.restore(state)
    return engine


def estimates(engine: Engine, items: Iterable[Item]) -> Iterator[Estimate]:
    """An event that the engine refuses is logged."""
    for message in engine.play(items):
        if not isinstance(message, Ack):
            yield message
        elif message.result == "refused":
            log.warning("refused the %s event %s: %s", message.type, message.id or "without an id", message.reason)


def json_line(message: Estimate, start_s: float) -> bytes:
    return msgspec.json.encode({"topic": message.topic, **as_fields(message, -start_s)}) + b"\n"
