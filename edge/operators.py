"""Who is at the station, and which events may count for them."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

import msgspec

from edge.state import State
from firmware_bridge.events import Arrival, Baseline, Forget, Operator, Resend

ANONYMOUS = "anonymous"
SIGN_IN = "nobody is signed in; send an `operator` event"
CLOCK_SLACK_S = 1.0  # how far ahead of ours a synchronised sender's clock may be
TRANSIT_S = 0.1  # a sign-in that is dated by its arrival was sent up to this much earlier
ROUNDING_S = 0.001  # of the conversion from Unix time
STALE_BASELINE_S = 2.0
IMPLAUSIBLE_AGE_S = 30 * 86_400


def is_person(operator: str | None) -> TypeGuard[str]:
    """Whether this is someone of whom things are stored."""
    return operator is not None and operator != ANONYMOUS


class Seat(msgspec.Struct):
    """One sign-in."""

    operator: str | None
    since: float | None = None  # no event of theirs is older; None where the sign-in's time is unknown
    renewed: float = 0.0  # the time of their last `operator` event

    @classmethod
    def of(cls, arrival: Arrival, *, live: bool) -> Seat:
        since = None
        if arrival.event.time is not None:
            since = arrival.time - ROUNDING_S
        elif live and not arrival.queued:
            since = arrival.time - TRANSIT_S
        return cls(arrival.event.operator, since, arrival.time)

    def predated_by(self, arrival: Arrival) -> bool:
        """An event that only its arrival dates is in order, even after a sign-in from a clock that is ahead."""
        dated = arrival.event.time is not None or arrival.time != arrival.arrived
        return dated and self.since is not None and arrival.time < self.since


class Profiles:
    """The profiles of the people who are not signed in, in memory. The daemon's subclass keeps them on disk."""

    def __init__(self) -> None:
        self._left: dict[str, tuple[State, float]] = {}

    def take(self, operator: str, now: float) -> tuple[State, float | None]:
        """A person's profile, and the seconds since it was last in use."""
        profile, left = self._left.pop(operator, ({}, now))
        return profile, max(now - left, 0.0)

    def put(self, operator: str, profile: State, now: float) -> None:
        self._left[operator] = profile, now

    def drop(self, operator: str) -> None:
        self._left.pop(operator, None)


class Refusal(NamedTuple):
    """Why an event is not applied. It names nobody, since `status` shows it to whoever comes next."""

    reason: str
    in_doubt: bool = False  # the person who is signed in may have left


def refusal(arrival: Arrival, seat: Seat, *, live: bool) -> Refusal | None:
    """Why an event cannot be applied, or None. In a file, times may start again at each sign-in."""
    event = arrival.event
    if isinstance(event, Forget):
        return None
    if isinstance(event, Resend):
        return Refusal("only a running station can send messages again")
    if wrong_time := _wrong_time(arrival):
        if isinstance(event, Operator) and event.operator != seat.operator:
            return Refusal(f"{wrong_time}. Nobody is signed in now", in_doubt=True)
        return Refusal(wrong_time)
    if isinstance(event, Operator):
        late = live and event.operator != seat.operator and seat.predated_by(arrival)
        if late and seat.operator is not None:
            return Refusal("it is dated before the last sign-in, so nobody is signed in now; send it again", True)
        return None
    if seat.operator is None:
        return Refusal(SIGN_IN)
    if event.operator not in (None, seat.operator):
        return Refusal("its `operator` is not signed in")
    if seat.predated_by(arrival):
        return Refusal("it is dated before the present operator signed in, so it is not theirs")
    if isinstance(event, Baseline) and (arrival.queued or arrival.arrived - arrival.time > STALE_BASELINE_S):
        return Refusal("the baseline was queued or is stale, so the operator may not be resting; send it again")
    return None


def _wrong_time(arrival: Arrival) -> str | None:
    age_s = arrival.arrived - arrival.time
    if age_s < -CLOCK_SLACK_S:
        return f"`time` is {-age_s:.1f} s in the future; send Unix seconds, or leave it out"
    if age_s > IMPLAUSIBLE_AGE_S and not arrival.queued:
        return f"`time` is {age_s / 86_400:.0f} days ago; send Unix seconds, or leave it out"
    return None
