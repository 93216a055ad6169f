"""The estimates that a station publishes, and the answer to each event."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import msgspec

Reason = Literal[
    "no_operator",  # nobody is signed in
    "no_signal",  # the device is absent or silent
    "poor_signal",  # it streams, but what comes cannot be used
    "wrong_unit",  # amplitudes are impossible for the stated unit
    "unsupported_montage",  # the channels or the rate cannot carry this estimate
    "warming_up",  # filters are settling, or the baseline is being taken
    "no_baseline",  # none was taken, or it was refused
    "no_model",  # no model is set, or its card does not entitle it to run
    "no_evidence",  # nothing has been seen yet that bears on this estimate
]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Call = Literal["under", "calibrated", "over"]
Fidelity = Literal["normal", "high", "delegate"]


class Estimate(msgspec.Struct, kw_only=True):
    """The envelope. An estimator leaves `run`, `seq`, `station`, `operator` and `valid` to the engine."""

    topic: ClassVar[str]
    retained: ClassVar[bool] = False

    time: float
    expires: float | None = None
    run: str = ""
    seq: int = 0
    station: str = ""
    operator: str | None = None
    event: str | int | None = None
    valid: bool = False
    reason: Reason | None = None
    detail: str | None = None  # for people: the cause and its cure
    interval: tuple[Probability, Probability] | None = None
    evidence: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


class Trust(Estimate, kw_only=True):
    """The trust in the automation that the operator would report now."""

    topic = "trust"
    retained = True

    value: Probability | None = None
    calibration: Call | None = None
    rating_due: bool = False  # no report is recent enough to support a call
    automation: str | None = None  # the name of the aid
    reliability: Probability | None = None
    p_high: Probability | None = None
    p_rely: Probability | None = None


class SelfConfidence(Estimate, kw_only=True):
    """The confidence in their own ability that the operator would report now."""

    topic = "self_confidence"
    retained = True

    value: Probability | None = None
    calibration: Call | None = None
    rating_due: bool = False  # no report is recent enough to support a call
    accuracy: Probability | None = None  # of the operator's unaided work
    p_high: Probability | None = None


class Workload(Estimate, kw_only=True):
    """The probability that workload is high."""

    topic = "workload"

    value: Probability | None = None
    level: Literal["normal", "high"] | None = None


class Confidence(Estimate, kw_only=True):
    """The probability that one decision was made with confidence."""

    topic = "confidence"

    value: Probability | None = None
    review: bool | None = None
    context: dict[str, float | str] | None = None  # the decision's


class Recommendation(Estimate, kw_only=True):
    """The fidelity at which to take the next task."""

    topic = "recommendation"
    retained = True

    value: Fidelity | None = None
    queue_length: int | None = None
    action_values: dict[Fidelity, float] | None = None


ESTIMATES: tuple[type[Estimate], ...] = (Trust, SelfConfidence, Workload, Confidence, Recommendation)


class Ack(msgspec.Struct, kw_only=True):
    """What became of one event."""

    topic: ClassVar[str] = "ack"
    retained: ClassVar[bool] = False

    type: str | None
    id: str | int | None
    result: Literal["applied", "duplicate", "refused"]
    reason: str | None = None
    operator: str | None = None  # for whom it counted


class Activity(msgspec.Struct, kw_only=True):
    """An event that the station applied, whichever way it came."""

    topic: ClassVar[str] = "activity"
    retained: ClassVar[bool] = False

    time: float
    run: str
    seq: int
    station: str
    operator: str | None
    event: str | int | None  # its id
    type: str
    fields: dict[str, Any]  # the others that it had


def as_fields(message: Estimate, shift_s: float) -> dict[str, Any]:
    """The message's fields, with its times moved from the engine's clock to the reader's."""
    fields = msgspec.structs.asdict(message)
    fields["time"] = round(message.time + shift_s, 4)
    if message.expires is not None:
        fields["expires"] = round(message.expires + shift_s, 4)
    return fields
