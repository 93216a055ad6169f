"""The files behind a study's recording. They are opened at each use, so a study holds no signal in memory."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from edge.engine import Engine
from edge.state import load_state
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, EegLayout, GazeLayout
from firmware_bridge.files import Recording, SettingNeeded, open_recording
from firmware_bridge.files.recording import SIGNALS
from training.studies.settings import StudySettings


@dataclass
class RecordingFiles:
    """Files that were recorded together. Calling it streams their chunks."""

    paths: tuple[Path, ...]
    settings: StudySettings = field(default_factory=StudySettings)
    operator: str | None = None
    signals: Collection[str] = SIGNALS
    layouts: dict[str, tuple[float, EegLayout | GazeLayout]] = field(default_factory=dict)  # with its first time
    duration_s: float | None = None  # both are known after `describe`

    def __call__(self) -> Iterator[Chunk]:
        return chunks_of(self.open())

    def open(self) -> Recording:
        """Replay passes over an event that it cannot read. This refuses, since training would be quietly wrong."""
        settings = self.settings
        offsets = {str(path): s for path in self.paths for name, s in settings.offsets.items() if path.match(name)}
        try:
            recording = open_recording(
                self.paths,
                eeg=settings.eeg,
                gaze=settings.gaze,
                triggers=settings.triggers,
                offsets=offsets,
                person=self.operator,
                signals=self.signals,
                quiet=self.duration_s is not None,
            )
        except SettingNeeded as error:
            raise UserError(f"{error} (in a study: [{error.section}] in study.toml)") from None
        if problems := recording.problems:
            more = f", and {len(problems) - 1} more cannot be read" if len(problems) > 1 else ""
            raise UserError(f"{problems[0]}{more}; correct it, or describe it as a [[table]] in study.toml")
        return recording

    def describe(self, recording: Recording) -> None:
        """Note the length of the opened recording, and how each signal starts."""
        self.duration_s = recording.duration_s
        for chunk in chunks_of(recording):
            self.layouts.setdefault(chunk.kind, (float(chunk.times[0]) - recording.start_s, chunk.layout))
            if len(self.layouts) == len(recording.signals):
                return


def chunks_of(recording: Recording) -> Iterator[Chunk]:
    return (item for item in recording.items() if isinstance(item, Chunk) and len(item.times))


def prepare(engine: Engine, recording: Recording) -> None:
    if recording.snapshot:
        engine.restore(load_state(recording.snapshot))
