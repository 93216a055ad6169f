"""The nine gaze features of Wang, Hou, Ma & Hong 2024 (Table 7), in degrees and seconds."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from edge.signals.base import HOP_S, GazeBlock
from edge.signals.gaze.events import EventDetector, GazeEvent, detect_events
from edge.signals.gaze.grid import CELL_HZ, HOP, Grid, cell_at, unbroken_runs
from edge.signals.gaze.pupil import SIZES, PupilCleaner
from edge.signals.windows import FeatureWindow
from firmware_bridge.chunks import Floats, GazeChunk

WINDOW_S = 10.0
GAZE_FEATURES: dict[str, Any] = {
    "version": 1,
    "names": [
        "sac_fix",
        "sac_time",
        "fix_time",
        "pos_x_sd",
        "speed_var",
        "fix_mode",
        "pupil_sd",
        "speed_gap",
        "speed_mean",
    ],
    "window_s": WINDOW_S,
}
TRACKED_SHARE = 0.5
MODE_WIDTH_S = 0.1
STRIDE = 25  # dispersion needs only one position in 50 ms
RECENT = round(1.5 * CELL_HZ / STRIDE)  # gaze that has been lost for longer than any blink ends the estimates
WINDOW_HOPS = round(WINDOW_S / HOP_S)
STEP_HOPS = round(1 / HOP_S)


class GazeFeatures:
    """The `FeatureExtractor` of GAZE_FEATURES. It gives a window each second, and detects the events that it needs."""

    signal: ClassVar[str] = "gaze"
    definition: ClassVar[dict[str, Any]] = GAZE_FEATURES

    def __init__(self) -> None:
        self._detector: EventDetector | None = None
        self._events: list[GazeEvent] = []
        self._x_deg: deque[Floats] = deque(maxlen=WINDOW_HOPS)  # (eyes, n) for each hop
        self._sizes: deque[Floats] = deque(maxlen=WINDOW_HOPS)  # (eyes,) for each hop

    def push(self, block: GazeBlock) -> FeatureWindow | None:
        if self._detector is None or not block.continuous:
            self._detector, self._events = EventDetector(len(block.cells.position), block.cells.first), []
            self._x_deg.clear()
            self._sizes.clear()
        self._detector.add(block.cells)
        self._x_deg.append(block.cells.position.real[:, ::STRIDE].copy())
        self._sizes.append(block.row[SIZES])
        if round(block.time / HOP_S) % STEP_HOPS:
            return None
        values = self._measure(self._detector, block.time - WINDOW_S)
        if values is not None and block.tracked:
            return FeatureWindow(block.time, WINDOW_S, values)
        if values is None and len(self._sizes) < WINDOW_HOPS:
            return FeatureWindow(block.time, WINDOW_S, None, "warming_up", "the gaze window is filling")
        detail = block.fault or "gaze was lost for much of the window"
        return FeatureWindow(block.time, WINDOW_S, None, "poor_signal", detail)

    def _measure(self, detector: EventDetector, start: float) -> Floats | None:
        """None unless the gaze was tracked for half of the window, and lately."""
        self._events = [event for event in self._events + detector.detect() if event.offset_s > start]
        x_deg = np.concatenate(self._x_deg, axis=1)
        if np.isnan(x_deg[:, -RECENT:]).all():
            return None
        return _nine(self._events + detector.fixating(), start, WINDOW_S, x_deg, np.array(self._sizes).T)


def gaze_features(chunk: GazeChunk) -> Floats | None:
    """The features of one stretch of samples, such as a trial. None if under half of it is tracked."""
    x_deg, sizes, duration_s = [], [], 0.0
    for _, run in unbroken_runs(chunk, None):
        grid, cleaner = Grid(run.layout, cell_at(run.times[0])), PupilCleaner(len(run.layout.eyes))
        grid.add(run)
        cells = grid.take(cell_at(run.times[-1]) + HOP)
        x_deg.append(cells.position.real[:, ::STRIDE])
        sizes += [cleaner.row(hop)[SIZES] for hop in cells.hops()]
        duration_s += run.times[-1] - run.times[0]
    if not duration_s:
        return None
    return _nine(list(detect_events([chunk])), -np.inf, duration_s, np.hstack(x_deg), np.array(sizes).T)


def _nine(events: Sequence[GazeEvent], start: float, window_s: float, x_deg: Floats, sizes: Floats) -> Floats | None:
    """Times are shares of the tracked time, so that neither the window's length nor lost gaze shows in them."""
    seconds = dict.fromkeys(("fixation", "saccade", "pso", "blink", "lost"), 0.0)
    for event in events:
        seconds[event.label] += event.offset_s - max(start, event.onset_s)
    looking_s = seconds["fixation"] + seconds["saccade"]
    if looking_s < TRACKED_SHARE * window_s:
        return None
    tracked_s = looking_s + seconds["pso"] + seconds["blink"]
    speeds = np.array([event.speed_deg_s for event in events if event.label == "saccade"] or [0.0])
    fixations_s = [event.offset_s - max(start, event.onset_s) for event in events if event.label == "fixation"]
    return np.array(
        [
            seconds["saccade"] / looking_s,
            seconds["saccade"] / tracked_s,
            seconds["fixation"] / tracked_s,
            _spread_within_eyes(x_deg),
            speeds.var(),
            _mode(np.sort(fixations_s or [0.0])),
            _spread_within_eyes(sizes),
            np.ptp(speeds),
            speeds.mean(),
        ]
    )


def _spread_within_eyes(tracks: Floats) -> float:
    """The standard deviation of (eyes, n) values about each eye's own mean, which leaves their offset out."""
    seen = np.isfinite(tracks)
    means = tracks.sum(axis=1, where=seen) / np.maximum(seen.sum(axis=1), 1)
    return float(np.sqrt(np.square(tracks - means[:, None]).sum(where=seen) / max(seen.sum(), 1)))


def _mode(ordered_s: Floats) -> float:
    """The mean of the durations in the most crowded span of MODE_WIDTH_S."""
    ends = ordered_s.searchsorted(ordered_s + MODE_WIDTH_S + 0.5 / CELL_HZ)
    first = int((ends - np.arange(len(ends))).argmax())
    return float(ordered_s[first : ends[first]].mean())
