"""One eye tracker's chunks in, frames for the pupil workload and gaze trust models out."""

from __future__ import annotations

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from edge.messages import Reason
from edge.signals.base import HOP_S, Frame, SignalStatus
from edge.signals.gaze import pupil, scanning
from edge.signals.gaze.baseline import PupilBaseline
from edge.signals.gaze.grid import BREAK_AHEAD_S, HOP, LEAST_RATE_HZ, SETTLE, Grid, Stage, unbroken_runs
from edge.signals.gaze.quality import CURES, EyeQuality
from edge.state import State
from firmware_bridge.chunks import Floats, GazeChunk, GazeLayout

WINDOW_HOPS = round(pupil.WINDOW_S / HOP_S)
SHORT_HOPS = round(4 / HOP_S)  # half of the window must hold a clean pupil or, after a fault, half of these last hops
RECENT_HOPS = round(1.5 / HOP_S)  # longer than a blink with its spoiled edges
SCAN_HOPS = round(1 / HOP_S)


class _Run:
    """All that restarts at a break."""

    def __init__(self, layout: GazeLayout, hop: int, scans: bool) -> None:
        eyes = len(layout.eyes)
        self.layout = layout
        self.hop = hop  # the last that has ended
        self.rows: Floats = np.empty((0, pupil.SIZES.start + eyes))
        self.grid = Grid(layout, hop * HOP - SETTLE)
        self.quality = EyeQuality(eyes)
        self.cleaner = pupil.PupilCleaner(eyes)
        self.scan = scanning.ScanWindow(eyes, self.grid.next_cell) if scans else None

    def advance(self, chunk: GazeChunk) -> Iterator[float]:
        """Work through each hop that this chunk ends, and give its time."""
        self.grid.add(chunk)
        reached = math.floor(chunk.times[-1] / HOP_S)
        if reached > self.hop:
            for cells in self.grid.take(reached * HOP - SETTLE).hops():
                cells = self.quality.screen(cells)
                if self.scan:
                    self.scan.add(cells)
                self.rows = np.concatenate((self.rows[1 - WINDOW_HOPS :], self.cleaner.row(cells)[None]))
                self.hop += 1
                yield self.hop * HOP_S

    def snapshot(self) -> State:
        stages = {name: stage.snapshot() for name, stage in vars(self).items() if isinstance(stage, Stage)}
        return {"layout": msgspec.to_builtins(self.layout), "hop": self.hop, "rows": self.rows, "stages": stages}

    @classmethod
    def restored(cls, state: State, scans: bool) -> _Run:
        run = cls(msgspec.convert(state["layout"], GazeLayout), state["hop"], scans)
        run.rows = state["rows"]
        for name, stored in state["stages"].items():
            if stage := getattr(run, name):
                stage.restore(stored)
        return run


class GazeSignal:
    """The `Signal` of an eye tracker. A frame comes with the first sample dated at or after it."""

    def __init__(self, *, scans: bool = True) -> None:
        """Without `scans` there are no "gaze-trust" frames, whose events take nearly half of the time."""
        self._scans = scans
        self._baseline = PupilBaseline()
        self._run: _Run | None = None
        self._latest: float | None = None
        self._breaks = 0
        self._silent = False

    def push(self, chunk: GazeChunk) -> list[Frame]:
        frames = []
        for broken, part in unbroken_runs(chunk, self._latest):
            if self._run is None or broken or part.layout != self._run.layout:
                self._breaks += self._run is not None
                self._run = _Run(part.layout, math.floor(part.times[0] / HOP_S), self._scans)
                self._baseline.serve(part.layout)
            run, self._latest, self._silent = self._run, float(part.times[-1]), False
            for time in run.advance(part):
                self._baseline.add(time, run.rows[-1])
                frames.append(self._pupil_frame(run, time))
                if run.scan and run.hop % SCAN_HOPS == 0:
                    frames.append(_scan_frame(run, time, run.scan.features(time, run.rows)))
        return frames

    def start_baseline(self, start: float, duration_s: float) -> None:
        self._baseline = PupilBaseline.starting(start, duration_s)
        if self._run:
            self._baseline.serve(self._run.layout)

    def tick(self, now: float) -> None:
        self._baseline.tick(now)
        self._silent = self._latest is not None and now - self._latest > BREAK_AHEAD_S

    def status(self) -> SignalStatus:
        status = SignalStatus(breaks=self._breaks, baseline=self._baseline.status())
        if self._run and not self._silent:
            status.quality = self._run.quality.share()
            status.channels = dict(zip(self._run.layout.eyes, self._run.quality.verdicts(), strict=False))
            status.detail = _fault(self._run)
        return status

    def snapshot(self, *, running: bool) -> State:
        if not running:
            return {} if self._baseline.levels is None else {"baseline": self._baseline.snapshot()}
        return {
            "baseline": self._baseline.snapshot(),
            "run": self._run.snapshot() if self._run else None,
            "latest": self._latest,
            "breaks": self._breaks,
        }

    def restore(self, state: State) -> None:
        self._baseline = PupilBaseline()
        self._baseline.restore(state.get("baseline", {}))
        self._run = _Run.restored(state["run"], self._scans) if state.get("run") else None
        self._latest, self._breaks = state.get("latest"), state.get("breaks", 0)

    def _pupil_frame(self, run: _Run, time: float) -> Frame:
        def withheld(reason: Reason, detail: str | None) -> Frame:
            return Frame("pupil-workload", time, pupil.WINDOW_S, None, reason, detail)

        baseline = self._baseline
        if baseline.levels is None or baseline.resting is None:
            return withheld("warming_up" if baseline.taking else "no_baseline", baseline.status().detail)
        dilations = pupil.dilation(run.rows, baseline.levels)
        clean = np.isfinite(dilations)
        if len(clean) >= RECENT_HOPS and not clean[-RECENT_HOPS:].any():
            return withheld("poor_signal", _fault(run) or "no pupil that the baseline saw is measured now")
        if clean.sum() >= WINDOW_HOPS / 2 or clean[-SHORT_HOPS:].sum() >= SHORT_HOPS / 2:
            return Frame("pupil-workload", time, pupil.WINDOW_S, pupil.features(run.rows, dilations, baseline.resting))
        if len(clean) < SHORT_HOPS:
            return withheld("warming_up", "the pupil window is filling")
        return withheld("poor_signal", _fault(run) or "the pupil was lost for most of the window")


def _scan_frame(run: _Run, time: float, values: Floats | None) -> Frame:
    frame = Frame("gaze-trust", time, scanning.WINDOW_S, None)
    if values is not None and not {"good", "intermittent"}.isdisjoint(run.quality.verdicts()):
        return frame._replace(values=values)
    if values is None and len(run.rows) * HOP_S < scanning.WINDOW_S:
        return frame._replace(reason="warming_up", detail="the gaze window is filling")
    return frame._replace(reason="poor_signal", detail=_fault(run) or "gaze was lost for much of the window")


def _fault(run: _Run) -> str | None:
    """What is wrong with the first eye that is not good, and its cure."""
    for eye, verdict in zip(run.layout.eyes, run.quality.verdicts(), strict=False):
        if verdict != "good" and 0 < run.layout.rate_hz < LEAST_RATE_HZ:
            return f"gaze comes at {run.layout.rate_hz:g} Hz; set the tracker to 30 Hz or more"
        if verdict != "good":
            return f"{'the gaze' if eye == 'both' else f'the {eye} eye'} {CURES[verdict]}"
    return None
