"""Recordings through the engine, as fast as it goes."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from edge.assembly import build_engine, load_models
from edge.engine import Engine
from edge.messages import Ack, Estimate, as_fields
from edge.operators import Seat
from edge.recordings import RecordingContext
from edge.settings import Settings, parse_settings
from firmware_bridge.chunks import Item
from firmware_bridge.files import Recording, open_recording

log = logging.getLogger(__name__)


def open_files(
    settings: Settings | None,
    files: Iterable[Path],
    offsets: Mapping[str, float] | None = None,
    person: str | None = None,
) -> Recording:
    """Open files as one recording. The files are the devices, so the devices' settings serve for them."""
    settings = settings or Settings()
    return open_recording(
        files, eeg=settings.eeg, gaze=settings.gaze, triggers=settings.triggers, offsets=offsets, person=person
    )


def context_of(recording: Recording) -> RecordingContext | None:
    """What one of our own recordings says of its start, or None for another tool's files."""
    return RecordingContext.of(recording.journals[0].opening) if recording.journals else None


def engine_for(recording: Recording, settings: Settings | None = None) -> Engine:
    """An engine as it stood when the recording began, under the recorded settings unless others are given.

    Only our own recordings know either; others start clean, under the defaults.
    """
    context = context_of(recording)
    if context is None:
        return build_engine(settings or Settings(), recording.signals, run=secrets.token_hex(4))
    signals = context.signals or recording.signals
    used = settings or parse_settings(context.settings)
    registry = load_models(used, signals, tolerant=settings is None)
    if settings is None:
        _warn_of_other_models(recording, registry.labels(), registry.withheld)
    engine = build_engine(used, signals, registry, run=context.run)
    engine.station, engine.seq = context.station or used.station, dict(context.seq)
    engine.take_seat(Seat(context.operator), context.profile)
    engine.resume_standing(context.standing)
    prepare(engine, recording)
    return engine


def prepare(engine: Engine, recording: Recording) -> None:
    """Give an engine's signals the baselines that were in force when one of our own recordings began."""
    context = context_of(recording)
    for kind, carried in context.baselines.items() if context else ():
        signal, span = engine.signals.get(kind), carried.span
        if signal is None:
            continue
        if carried.statistics is not None:
            engine.resume_baseline(kind, carried.statistics, span.end if span else None)
        elif span:
            signal.start_baseline(span.start, span.duration_s)
            for chunk in recording.journals[0].rest(kind, span):
                signal.push(chunk)
            signal.tick(recording.start_s)
        signal.last_present = recording.start_s


def estimates(engine: Engine, items: Iterable[Item]) -> Iterator[Estimate]:
    """The estimates that these items give. An event that the engine refuses is logged."""
    for message in engine.play(items):
        if not isinstance(message, Ack):
            yield message
        elif message.result == "refused":
            log.warning("refused the %s event %s: %s", message.type, message.id or "without an id", message.reason)


def json_line(message: Estimate, start_s: float) -> bytes:
    """One line of `opstate replay`'s output, with its times counted from `start_s`."""
    return msgspec.json.encode({"topic": message.topic, **as_fields(message, -start_s)}) + b"\n"


def _warn_of_other_models(recording: Recording, labels: Mapping[str, str | None], withheld: Mapping[str, str]) -> None:
    contexts = (RecordingContext.of(journal.opening) for journal in recording.journals)
    for kind, label in dict.fromkeys(pair for context in contexts for pair in context.models.items()):
        if label and labels.get(kind) is None:
            log.warning("the %s model %s that it was recorded with is missing: %s", kind, label, withheld.get(kind))
        elif label and labels[kind] != label:
            log.warning("it was recorded with the %s model %s, and replays with %s", kind, label, labels[kind])
