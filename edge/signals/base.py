"""What a signal offers the engine, and the blocks that it hands to the estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.messages import Reason
from firmware_bridge.chunks import Floats

if TYPE_CHECKING:
    from edge.signals.eeg.baseline import EegRest
    from edge.signals.eeg.spectra import Segment
    from edge.signals.gaze.baseline import GazeRest
    from edge.signals.gaze.grid import Cells

HOP_S = 0.25


class Problem(NamedTuple):
    """Why there is no estimate, and the cure."""

    reason: Reason
    detail: str


class EegBlock(NamedTuple):
    """One hop of filtered and decimated EEG, cleaned as far as the baseline allows."""

    channels: tuple[str, ...]
    rate_hz: float
    times: Floats  # (n,); empty for a stream that cannot be processed
    samples_uv: Floats  # (n, channels), against the average reference
    reference_uv: Floats  # (n,): the average that was subtracted
    usable: NDArray[np.bool_]  # (channels,): measured well or interpolated; all false in a rejected hop
    continuous: bool  # false after a break, and while the filters settle
    time: float = 0.0  # the end of the hop
    problem: Problem | None = None  # why nothing may be read against the baseline now
    baseline: EegRest | None = None  # the same object until another baseline is taken
    segment: Segment | None = None  # the last second's spectrum, if there is a baseline and the second was clean
    lead_in: tuple[EegBlock, ...] = ()  # after a new baseline, its last 2 s as cleaned by it, to open a window

    @property
    def kind(self) -> str:
        return "eeg"


class GazeBlock(NamedTuple):
    """One hop of gaze on a regular grid, with its blinks and its cleaned pupils."""

    time: float  # the end of the hop
    cells: Cells  # without the eyes that are frozen
    row: Floats  # blinks and log pupil diameters, in the columns of edge.signals.gaze.pupil
    continuous: bool  # false for the first hop after a break
    tracked: bool  # whether an eye's position can be believed
    fault: str | None  # what is wrong with an eye, and its cure
    problem: Problem | None  # why the pupil may not be read against the baseline now
    baseline: GazeRest | None  # the same object until another baseline is taken

    @property
    def kind(self) -> str:
        return "gaze"


class BaselineStatus(msgspec.Struct, kw_only=True):
    """Where a signal's baseline stands."""

    state: Literal["none", "taking", "ready", "refused"] = "none"
    progress: float = 0.0  # 0 to 1
    age_s: float | None = None  # of the baseline in use; null without one, or where its time is unknown
    detail: str | None = None


class SignalStatus(msgspec.Struct, kw_only=True):
    """The quality of one stream."""

    quality: float | None = None  # the share of channels, or of recent gaze samples, that can be used
    channels: dict[str, str] = {}  # for each channel or eye, "good" or the name of its fault
    breaks: int = 0  # gaps and clock jumps that restarted the windows
    detail: str | None = None
    baseline: BaselineStatus = msgspec.field(default_factory=BaselineStatus)


class Signal(Protocol):
    """The cleaning and quality of one stream for one operator. The engine builds a new one at each sign-in."""

    Baseline: ClassVar[type[msgspec.Struct]]  # its stored baseline; it has a `version` field
    baseline_time: float | None  # when the baseline in use ended
    last_present: float | None  # the end of the last hop that held a head, or an eye

    def push(self, chunk: Any) -> Sequence[Any]:
        """A block for each hop. They depend on the samples and their times, never on the chunking."""

    def start_baseline(self, start: float, duration_s: float) -> None:
        """Take the baseline from the samples dated in this span."""

    def tick(self, now: float) -> None:
        """Let time pass, so that a baseline whose samples never came is refused."""

    def status(self) -> SignalStatus: ...

    def baseline(self) -> msgspec.Struct | None:
        """The baseline in use, as a `Baseline`. It holds no time, and takes milliseconds to build."""

    def resume(self, baseline: Any, time: float | None = None) -> None:
        """Take up a `Baseline` that ended at `time`, or drop the one in use for None. It serves only its own stream."""
