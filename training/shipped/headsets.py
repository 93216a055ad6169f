"""Alterations that make a study look as if other hardware had recorded it, with nothing cleaned offline."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np

from edge.estimates.workload.eeg_features import supports_workload
from edge.signals.eeg.montage import positions
from firmware_bridge.chunks import Chunk, EegChunk, Floats
from training.shipped.eeg_artifacts import everyday_noise
from training.studies.study import StudyRecording

SPELL_S = 40  # noise and contact change this often, so that rest differs from its own baseline as it does in a shift
CONTACT_SPREAD = 0.07  # of the log gain, for each channel and for all together


@dataclass(frozen=True)
class Headset:
    """An `Alteration`. All of a person's recordings keep the same channels."""

    channels: Sequence[str] = ()  # keep these
    count: range | None = None  # or so many at random
    noisy: bool = False
    seed: int = 0

    def __call__(self, take: StudyRecording, chunk: Chunk) -> Chunk:
        if not isinstance(chunk, EegChunk):
            return chunk
        layout = chunk.layout
        kept = tuple(self.channels) or layout.channels
        if self.count:
            kept = _random_montage(kept, self.count, _seed(self.seed, take.operator))
        samples = chunk.samples_uv[:, [layout.channels.index(name) for name in kept]].astype(np.float64)
        if self.noisy:
            spells, rows = np.divmod(np.rint(chunk.times * layout.rate_hz).astype(int), round(SPELL_S * layout.rate_hz))
            for spell in np.unique(spells):
                gains, added = _spell(kept, layout.rate_hz, _seed(self.seed, take.name, spell))
                samples[spells == spell] = samples[spells == spell] * gains + added[rows[spells == spell]]
        return EegChunk(msgspec.structs.replace(layout, channels=kept, eog=()), chunk.times, samples)


def _seed(*parts: object) -> int:
    return zlib.crc32("/".join(map(str, parts)).encode())


@lru_cache(maxsize=1)
def _random_montage(channels: tuple[str, ...], count: range, seed: int) -> tuple[str, ...]:
    rng = np.random.default_rng(seed)
    while True:
        kept = tuple(rng.choice(channels, rng.choice(count), replace=False).tolist())
        if supports_workload(positions(kept)):
            return kept


@lru_cache(maxsize=1)
def _spell(channels: tuple[str, ...], rate_hz: float, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    gains = rng.lognormal(0, CONTACT_SPREAD) * rng.lognormal(0, CONTACT_SPREAD, len(channels))
    return gains, everyday_noise(channels, rate_hz, round(SPELL_S * rate_hz), seed + 1)
