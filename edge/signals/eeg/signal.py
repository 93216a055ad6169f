"""The EEG of one operator: front end, baseline, cleaning and features, put together."""

from __future__ import annotations

import msgspec
import numpy as np

from edge.signals.base import HOP_S, BaselineStatus, EegBlock, Frame, SignalStatus
from edge.signals.eeg.baseline import TOO_SHORT, Baseline, BaselineTaker, Span
from edge.signals.eeg.features import KIND, WINDOW_S, supports_workload
from edge.signals.eeg.front import Filtered, FrontEnd, refusal
from edge.signals.eeg.quality import Problem
from edge.signals.eeg.reader import Reader
from edge.state import State
from firmware_bridge.chunks import EegChunk, EegLayout, Floats

STATE_FORMAT = 2  # a snapshot of another format is dropped: a baseline costs only a rest to take again
LATE_S = 2.0  # how long after a baseline's end its last samples may still come
TAKE_ONE = "have the operator rest with eyes open, and run `opstate send baseline`"

TAKING = Problem("warming_up", "the baseline is being taken; the operator should rest with eyes open")
WRONG_SITES = Problem(
    "unsupported_montage",
    "workload needs electrodes with 10-05 names, one of them behind the ears or the crown (such as TP9, P3 or O1); "
    "name them with [eeg] labels",
)


class EegSignal:
    """Follows `edge.signals.base.Signal`: each hop gives an EegBlock and then a Frame."""

    def __init__(self, mains_hz: float | None = None) -> None:
        self._mains_hz = mains_hz
        self._layout: EegLayout | None = None
        self._front: FrontEnd | None = None  # None also for a layout that is refused
        self._reader: Reader | None = None
        self._unsupported: Problem | None = None
        self._refused_hop: int | None = None
        self._baseline: Baseline | None = None
        self._span: Span | None = None  # of the baseline that is being taken
        self._taker: BaselineTaker | None = None
        self._refusal: str | None = None  # of the last baseline

    def push(self, chunk: EegChunk) -> list[Frame | EegBlock]:
        if chunk.layout != self._layout:
            self._connect(chunk.layout)
        if self._front is None:
            return self._refuse(chunk.times)
        outputs: list[Frame | EegBlock] = []
        for hop in self._front.push(chunk.times, chunk.samples_uv):
            taking = self._take(hop, self._front)
            assert self._reader is not None
            block, values = self._reader.push(hop)
            outputs += block, self._frame(hop.end, self._withheld(taking) or values)
            if self._span and self._taker and (self._taker.seen + 0.5) * HOP_S > self._span.duration_s:
                self._finish_baseline()
        return outputs

    def start_baseline(self, start: float, duration_s: float) -> None:
        self._span, self._taker, self._refusal = Span(start, duration_s), None, None

    def tick(self, now: float) -> None:
        if self._span and now > sum(self._span) + LATE_S:
            self._finish_baseline()

    def status(self) -> SignalStatus:
        status = SignalStatus(baseline=self._baseline_status(), detail=self._unsupported and self._unsupported.detail)
        if self._front and self._reader:
            status.channels = self._front.quality.report()
            scalp = [status.channels[name] for name in self._front.layout.channels]
            status.quality = 0.0 if self._reader.problem else scalp.count("good") / len(scalp)
            status.breaks = self._front.hopper.breaks
            problem = self._reader.problem and self._reader.problem.detail
            status.detail = problem or self._front.rate_complaint() or status.detail or self._left_out(status.channels)
        return status

    def snapshot(self, *, running: bool) -> State:
        state: State = {"format": STATE_FORMAT, "baseline": self._baseline and self._baseline.snapshot()}
        if running:
            stages = {"front": self._front, "reader": self._reader, "taker": self._taker}
            state["running"] = {
                "layout": msgspec.to_builtins(self._layout),
                "mains_hz": self._mains_hz,
                "span": self._span,
                "refusal": self._refusal,
                "refused_hop": self._refused_hop,
                **{name: stage and stage.snapshot() for name, stage in stages.items()},
            }
        return state

    def restore(self, state: State) -> None:
        if state.get("format") != STATE_FORMAT:
            return
        self._baseline = state["baseline"] and Baseline.restored(state["baseline"])
        self._layout = self._front = self._reader = self._span = self._taker = None
        if not (running := state.get("running")):
            return
        self._mains_hz = running["mains_hz"]  # the filters' state is of no use to other filters
        if running["layout"]:
            self._connect(msgspec.convert(running["layout"], EegLayout))
        self._span = running["span"] and Span(*running["span"])
        self._refusal, self._refused_hop = running["refusal"], running["refused_hop"]
        if self._front and self._reader:
            self._front.restore(running["front"])
            self._reader.restore(running["reader"])
            if running["taker"]:
                self._taker = BaselineTaker(self._front)
                self._taker.restore(running["taker"])

    def _connect(self, layout: EegLayout) -> None:
        if self._baseline and self._baseline.layout != layout:
            self._baseline = None
        self._layout, self._unsupported = layout, refusal(layout)
        self._front = self._reader = self._taker = None
        if self._unsupported is None:
            self._front = FrontEnd(layout, self._mains_hz)
            self._reader = Reader(self._front, self._baseline)
            self._unsupported = None if supports_workload(self._front.places) else WRONG_SITES

    def _refuse(self, times: Floats) -> list[Frame | EegBlock]:
        """A frame for each hop of time that a refused stream enters."""
        assert self._unsupported is not None
        times = times[np.isfinite(times)]
        hops = [self._refused_hop, *(times // HOP_S).astype(int).tolist()]
        self._refused_hop = hops[-1]
        entries = [time for time, old, new in zip(times.tolist(), hops, hops[1:], strict=False) if new != old]
        return [self._frame(time, self._unsupported) for time in entries]

    def _take(self, hop: Filtered, front: FrontEnd) -> bool:
        """Give the hop to the baseline if its middle lies in the span."""
        middle = (hop.start + hop.end) / 2
        if self._span is None or middle < self._span.start:
            return False
        if middle > sum(self._span):
            self._finish_baseline()
            return False
        self._taker = self._taker or BaselineTaker(front)
        self._taker.push(hop)
        return True

    def _finish_baseline(self) -> None:
        assert self._span is not None
        if self._front and self._taker:
            result = self._taker.finish(self._span.duration_s)
        else:
            result = self._unsupported.detail if self._unsupported and not self._front else TOO_SHORT
        if isinstance(result, str):
            self._refusal = f"the baseline was refused: {result}"
        else:
            assert self._front is not None and self._taker is not None
            self._baseline, self._reader = result, Reader(self._front, result)
            for hop in self._taker.tail:
                self._reader.push(hop)
        self._span = self._taker = None

    def _withheld(self, taking: bool) -> Problem | None:
        """What stands in the way of an estimate, with what the user should mend first coming first."""
        assert self._reader is not None
        if problem := self._unsupported or self._reader.problem:
            return problem
        if taking or (self._span and self._baseline is None):
            return TAKING
        if self._baseline is None:
            return Problem("no_baseline", f"{self._refusal or 'no baseline has been taken'}; {TAKE_ONE}")
        return None

    def _frame(self, time: float, values: Floats | Problem) -> Frame:
        if isinstance(values, Problem):
            return Frame(KIND, time, WINDOW_S, None, *values)
        return Frame(KIND, time, WINDOW_S, values)

    def _baseline_status(self) -> BaselineStatus:
        if self._span:
            seen = self._taker.seen if self._taker else 0
            return BaselineStatus(state="taking", progress=min(seen * HOP_S / self._span.duration_s, 1.0))
        if self._refusal:
            kept = "; the earlier one stays in use" if self._baseline else ""
            return BaselineStatus(state="refused", detail=self._refusal + kept)
        return BaselineStatus(state="ready", progress=1.0) if self._baseline else BaselineStatus(detail=TAKE_ONE)

    def _left_out(self, channels: dict[str, str]) -> str | None:
        if self._baseline is None:
            return None
        layout = self._baseline.layout
        columns = zip(layout.channels + layout.eog, self._baseline.measured, strict=True)
        names = [name for name, measured in columns if not measured and channels[name] == "good"]
        return f"left out until the next baseline, having failed in the last: {', '.join(names)}" if names else None
