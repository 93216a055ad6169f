"""How well each eye is tracked."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge.signals.base import HOP_S
from edge.signals.gaze.grid import HOP, Cells, Points

RECENT_HOPS = round(2 / HOP_S)
STRIDE = 25  # one cell in 50 ms is kept: further apart than any tracker's samples, so that their noise shows whole
LOST_SHARE = 0.1
INTERMITTENT_SHARE = 0.6  # three blinks in two seconds leave more than this
NOISY_DEG = 2.0  # the median jump between kept cells; at this, most saccades on a screen are lost in the noise
STILL = 1e-9  # above the rounding error of averaging equal samples

CURES = {
    "lost": "is not seen; check that the operator faces the tracker, within its range",
    "frozen": "repeats one value; restart the tracker's software",
    "intermittent": "comes and goes; check the operator's distance, and glasses or hair in the way",
    "noisy": "jumps about; calibrate the tracker, keep sunlight off it, and check the screen's size in the settings",
}


class EyeQuality:
    """Judges each eye by its last two seconds."""

    def __init__(self, eyes: int) -> None:
        self._position: Points = np.empty((eyes, 0), complex)
        self._seen = np.empty((eyes, 0), bool)
        self._still_hops = np.zeros(eyes, int)

    def screen(self, hop: Cells) -> Cells:
        """Note one hop, and return it without the eyes that are frozen: a tracker may repeat its last good sample."""
        position, pupil = hop.position[:, ::STRIDE], hop.pupil[:, ::STRIDE]
        seen = np.isfinite(position) | np.isfinite(pupil)
        changes = (np.abs(position - position[:, :1]) > STILL) | (np.abs(pupil - pupil[:, :1]) > STILL)
        self._still_hops = (self._still_hops + 1) * (seen & ~changes).all(axis=1)
        kept = RECENT_HOPS * HOP // STRIDE
        self._position = np.concatenate((self._position, position), axis=1)[:, -kept:]
        self._seen = np.concatenate((self._seen, seen), axis=1)[:, -kept:]
        if self._still_hops.max() < RECENT_HOPS:
            return hop
        frozen = self._frozen[:, None]
        return hop._replace(position=np.where(frozen, np.nan, hop.position), pupil=np.where(frozen, np.nan, hop.pupil))

    def share(self) -> float | None:
        """How much of the last two seconds had a usable eye."""
        return float(self._seen[~self._frozen].any(axis=0).mean()) if self._seen.size else None

    def verdicts(self) -> list[str]:
        """For each eye, "good" or a key of CURES; nothing before the first hop."""
        return [self._verdict(eye) for eye in range(len(self._seen))] if self._seen.size else []

    @property
    def _frozen(self) -> NDArray[np.bool_]:
        return self._still_hops >= RECENT_HOPS

    def _verdict(self, eye: int) -> str:
        share = self._seen[eye].mean()
        if share < LOST_SHARE:
            return "lost"
        if self._frozen[eye]:
            return "frozen"
        if share < INTERMITTENT_SHARE:
            return "intermittent"
        jumps = np.abs(np.diff(self._position[eye]))
        return "noisy" if (jumps > NOISY_DEG).sum() > (jumps <= NOISY_DEG).sum() else "good"
