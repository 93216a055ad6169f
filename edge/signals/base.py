"""What a signal stage offers the engine, and what it hands to the estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.messages import Reason
from edge.state import State
from firmware_bridge.chunks import Floats

HOP_S = 0.25


class Frame(NamedTuple):
    """One window's input for one kind of model, or the reason why there is none."""

    kind: str  # the model that reads it: "eeg-workload", "pupil-workload" or "gaze-trust"
    time: float  # the end of the window
    window_s: float
    values: Floats | None  # (features,), finite
    reason: Reason | None = None
    detail: str | None = None


class EegBlock(NamedTuple):
    """One hop of filtered and decimated EEG, cleaned as far as the baseline allows."""

    channels: tuple[str, ...]
    rate_hz: float
    times: Floats  # (n,)
    samples_uv: Floats  # (n, channels), against the average reference
    reference_uv: Floats  # (n,): the average that was subtracted
    usable: NDArray[np.bool_]  # (channels,): measured well or interpolated; all false in a rejected hop
    continuous: bool  # false after a break, and while the filters settle

    @property
    def kind(self) -> str:
        return "eeg"


class BaselineStatus(msgspec.Struct, kw_only=True):
    state: Literal["none", "taking", "ready", "refused"] = "none"
    progress: float = 0.0  # 0 to 1
    age_s: float | None = None  # since the end of the baseline that is in use
    detail: str | None = None


class SignalStatus(msgspec.Struct, kw_only=True):
    quality: float | None = None  # the share of channels, or of recent gaze samples, that can be used
    channels: dict[str, str] = {}  # for each channel or eye, "good" or the name of its fault
    breaks: int = 0  # gaps and clock jumps that restarted the windows
    detail: str | None = None
    baseline: BaselineStatus = msgspec.field(default_factory=BaselineStatus)


class Signal(Protocol):
    """The features of one stream for one operator. The engine builds a new one at each sign-in."""

    def push(self, chunk: Any) -> Sequence[Frame | EegBlock]:
        """Take any number of samples. The output depends on the samples and their times, never on the chunking."""

    def start_baseline(self, start: float, duration_s: float) -> None:
        """Take the baseline from the samples dated in this span."""

    def tick(self, now: float) -> None:
        """Let time pass, so that a baseline whose samples never came is refused."""

    def status(self) -> SignalStatus: ...

    def snapshot(self, *, running: bool) -> State:
        """The finished baseline, which holds no time; with `running`, also all that an exact replay needs."""

    def restore(self, state: State) -> None:
        """Take either kind of snapshot. A baseline that does not fit the stream that follows is dropped."""
