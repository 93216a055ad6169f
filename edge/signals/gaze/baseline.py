"""The operator's pupils and blinks at rest."""

from __future__ import annotations

import numpy as np

from edge.signals.base import HOP_S, BaselineStatus
from edge.signals.gaze.grid import Stage
from edge.signals.gaze.pupil import SIZES, dilation, unrest
from firmware_bridge.chunks import Floats, GazeLayout

CLEAN_SHARE = 0.5  # of the baseline's hops, for an eye to count
LARGEST_DRIFT = 0.3  # in log diameter between the two halves; mental effort moves a pupil by a third of this
LARGEST_CHANGE = 0.08  # the median change of log diameter from hop to hop; a resting pupil shows 0.01 to 0.02
PATIENCE_S = 2.0  # how long after its end a baseline waits for late samples
HOW = "have the operator rest with eyes on the screen, and run `opstate send baseline`"


class PupilBaseline(Stage):
    def __init__(self) -> None:
        self.levels: Floats | None = None  # (eyes,): mean log diameter, NaN for an eye that was not seen enough
        self.resting: Floats | None = None  # its `unrest`
        self._refusal: str | None = None
        self._stream: list[str] | None = None
        self._span: tuple[float, float] | None = None  # while it is being taken
        self._rows: Floats | None = None
        self._progress = 0.0

    @classmethod
    def starting(cls, start: float, duration_s: float) -> PupilBaseline:
        baseline = cls()
        baseline._span = (start, start + duration_s)
        return baseline

    @property
    def taking(self) -> bool:
        return self._span is not None

    def serve(self, layout: GazeLayout) -> None:
        """Drop what was measured on another stream. The rate is left out, since a file's is measured."""
        stream = [layout.name, layout.pupil_unit, *layout.eyes]
        if self._stream not in (None, stream):
            if self.levels is not None:
                self._refusal = "it was taken with another eye tracker"
            self.levels = self.resting = self._rows = None
        self._stream = stream

    def add(self, time: float, row: Floats) -> None:
        """Take the hop that ends at `time`."""
        if self._span is None or time <= self._span[0]:
            return
        start, end = self._span
        if time < end + HOP_S:
            self._rows = row[None] if self._rows is None else np.vstack((self._rows, row))
        self._progress = min(1.0, (time - start) / (end - start))
        if time >= end:
            self._finish(end - start)

    def tick(self, now: float) -> None:
        if self._span and now > self._span[1] + PATIENCE_S:
            self._finish(self._span[1] - self._span[0])

    def status(self) -> BaselineStatus:
        if self.taking:
            return BaselineStatus(state="taking", progress=self._progress, detail="the baseline is being taken")
        if self.levels is not None:
            return BaselineStatus(state="ready", progress=1.0)
        if self._refusal:
            return BaselineStatus(state="refused", detail=f"the pupil baseline was refused: {self._refusal}; {HOW}")
        return BaselineStatus(detail=f"there is no pupil baseline; {HOW}")

    def _finish(self, duration_s: float) -> None:
        rows, self._rows, self._span = self._rows, None, None
        self._refusal = "no gaze samples came" if rows is None else self._fit(rows, duration_s)

    def _fit(self, rows: Floats, duration_s: float) -> str | None:
        """Take the baseline from these hops, or say what is wrong with them."""
        seen = np.isfinite(rows[:, SIZES])
        counts = seen.sum(axis=0)
        enough = counts * HOP_S >= CLEAN_SHARE * duration_s
        if not counts.any():
            return "no pupil size came, or none of 1.5 to 9 mm (check the tracker's pupil unit)"
        if not enough.any():
            return f"a pupil was measured cleanly for only {counts.max() * HOP_S:.0f} s of {duration_s:.0f} s"
        levels = rows[:, SIZES].sum(axis=0, where=seen) / np.where(enough, counts, np.nan)
        dilations = dilation(rows, levels)
        known = dilations[np.isfinite(dilations)]
        if np.median(np.abs(np.diff(known))) > LARGEST_CHANGE:
            return "the pupil size is too noisy (check for glasses, sunlight or a flashing screen)"
        early, late = (half.mean() for half in np.array_split(known, 2))
        if abs(late - early) > LARGEST_DRIFT:
            return f"the pupil changed by {np.expm1(late - early):+.0%} (keep the lighting steady)"
        self.levels, self.resting = levels, unrest(rows, known)
        return None
