"""The one engine behind live running, replay and training: chunks and events in, messages out.

It opens no socket, starts no thread and reads no clock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from edge.estimates.base import Estimator
from edge.messages import Ack, Estimate, Workload
from edge.migrations import upgrade
from edge.operators import ANONYMOUS, SIGN_IN, Profiles, Seat, is_person, refusal
from edge.signals.base import HOP_S, Signal
from edge.state import State
from firmware_bridge import UserError
from firmware_bridge.chunks import Chunk, Item, Tick
from firmware_bridge.events import Arrival, Baseline, Block, Forget, Operator, Prompt, Queue

SITTING_S = 600.0  # after this long without a head, the headset has been off and its baseline is void

SignalFactories = Mapping[str, Callable[[], Signal]]
EstimatorFactory = Callable[[str | None], Sequence[Estimator]]  # given the operator


class Engine:
    """The estimates of one station. `opstate.build_engine` makes one from settings.

    Give it chunks with `push`, events with `apply` and the passing of time with `tick`, or a whole recording with
    `play`. All times are seconds on one clock. Each method returns the messages that it caused.
    """

    def __init__(
        self,
        signals: SignalFactories,
        estimators: EstimatorFactory,
        *,
        station: str = "",
        run: str = "",
        sign_in_s: float | None = None,
        profiles: Profiles | None = None,
    ) -> None:
        """`signals` and `estimators` build the parts anew for each operator. Only a live station has `sign_in_s`."""
        self.station, self.run = station, run
        self.seq: dict[str, int] = {}  # of each topic's last message
        self._build_signals, self._build_estimators = signals, estimators
        self._sign_in_s = sign_in_s
        self._profiles = Profiles() if profiles is None else profiles
        self.take_seat(Seat(ANONYMOUS))

    @property
    def operator(self) -> str | None:
        """Who is signed in: `anonymous` until someone first does, and None after a sign-out."""
        return self.seat.operator

    def push(self, chunk: Chunk) -> list[Estimate]:
        """Take any number of samples of one signal."""
        signal = self.signals.get(chunk.kind)
        if signal is None or not len(chunk.times):
            return []
        _end_sitting_if_absent(signal, chunk.times[0])
        messages: list[Estimate] = []
        for block in signal.push(chunk):
            for estimator in self._estimators:
                messages += estimator.on_block(block)
        return self._stamp(messages)

    def apply(self, arrival: Arrival) -> tuple[Ack, list[Estimate]]:
        """Take one event, and say what became of it."""
        event, now = arrival.event, arrival.arrived
        messages = self._expire(now)
        refused = refusal(arrival, self.seat, live=self._sign_in_s is not None)
        if refused and refused.in_doubt:
            messages += self.sign_out(now)
        reason = refused.reason if refused else None
        if reason is None and isinstance(event, Operator):
            reason = self._sign_in(arrival, messages)
        elif reason is None and isinstance(event, Forget):
            messages += self.sign_out(now) if event.operator == self.operator else []
            self._profiles.drop(event.operator)
        elif reason is None:
            messages += self._stamp(self._deliver(arrival), event.id)
        if reason:
            return Ack(type=event.type, id=event.id, result="refused", reason=reason), messages
        counted_for = None if isinstance(event, Forget) else self.operator
        return Ack(type=event.type, id=event.id, result="applied", operator=counted_for), messages

    def tick(self, now: float) -> list[Estimate]:
        """Let time pass: call it once a hop, after pushing what has arrived."""
        messages = self._expire(now)
        for signal in self.signals.values():
            _end_sitting_if_absent(signal, now)
            signal.tick(now)
        return messages + self._stamp([m for estimator in self._estimators for m in estimator.tick(now)])

    def current(self, now: float, event: str | int | None = None) -> list[Estimate]:
        """A fresh message for each retained topic."""
        return self._stamp([m for estimator in self._estimators for m in estimator.current(now)], event)

    def flush(self, now: float) -> list[Estimate]:
        """The estimates that were waiting for signal that will not come."""
        return self._stamp([m for estimator in self._estimators for m in estimator.flush(now)])

    def play(self, items: Iterable[Item]) -> Iterator[Estimate | Ack]:
        """Run a recording through, with an Ack for each event."""
        now = 0.0
        for item in items:
            if isinstance(item, Tick):
                now = item.time
                yield from self.tick(now)
            elif isinstance(item, Arrival):
                now = item.arrived
                ack, messages = self.apply(item)
                yield from messages
                yield ack
            else:
                yield from self.push(item)
        yield from self.flush(now)

    def sign_out(self, now: float) -> list[Estimate]:
        """Leave nobody signed in."""
        if self.operator is None:
            return []
        return self._leave(now) + self.current(now)

    def take_seat(self, seat: Seat, profile: State | None = None, away_s: float | None = None) -> None:
        """Start afresh with this person, who was last here `away_s` ago. Raises UserError for a bad profile."""
        self._estimators = _resumed(self._build_estimators, seat.operator, profile or {}, away_s)
        self.signals = {kind: build() for kind, build in self._build_signals.items()}
        self.seat = seat
        self.standing: dict[type, Arrival] = {}  # the last event of each type that stays in force

    def resume_baseline(self, kind: str, stored: State, ended: float | None = None) -> None:
        """Give a signal a stored baseline of any version."""
        stored = upgrade(kind, stored)
        if kind in self.signals and "layout" in stored:  # 0.1.0 stored something for a signal without one too
            self.signals[kind].resume(msgspec.convert(stored, self.signals[kind].Baseline), ended)

    def resume_standing(self, arrivals: Iterable[Arrival]) -> None:
        """Tell new estimators of the events that are still in force."""
        for arrival in arrivals:
            self._deliver(arrival)

    def use(self, estimators: EstimatorFactory) -> None:
        """Change models, keeping the operator and their baseline. Call `flush` first."""
        self._estimators = _resumed(estimators, self.operator, self.profile(), None)
        self._build_estimators = estimators
        self.resume_standing(list(self.standing.values()))

    def profile(self) -> State:
        """What has been learnt of the operator, by estimator."""
        return {each.name: msgspec.to_builtins(each.profile()) for each in self._estimators if each.Profile}

    def status(self) -> dict[str, Any]:
        """What the estimators have to say in `status`, by name."""
        return {each.name: status for each in self._estimators if (status := each.status())}

    def _deliver(self, arrival: Arrival) -> list[Estimate]:
        event = arrival.event
        if isinstance(event, Baseline):
            for signal in self.signals.values():
                signal.start_baseline(arrival.arrived, event.duration_s)
        elif isinstance(event, Block | Prompt | Queue):
            self.standing[type(event)] = max(
                arrival, self.standing.get(type(event), arrival), key=lambda each: each.time
            )
        return [message for estimator in self._estimators for message in estimator.on_event(arrival)]

    def _sign_in(self, arrival: Arrival, messages: list[Estimate]) -> str | None:
        """Add the messages of a sign-in or a sign-out, and return the reason if it fails."""
        operator, reason = arrival.event.operator, None
        if operator == self.operator:
            self.seat.renewed = max(self.seat.renewed, arrival.time)
        else:
            messages += self._leave(arrival.time)
            try:
                profile, away_s = self._profiles.take(operator, arrival.time) if is_person(operator) else ({}, None)
                self.take_seat(Seat.of(arrival, live=self._sign_in_s is not None), profile, away_s)
            except UserError as error:
                reason = f"{error}; nobody is signed in now"
        messages += self.current(arrival.time, arrival.event.id)
        return reason

    def _leave(self, now: float) -> list[Estimate]:
        messages = self.flush(now)
        if is_person(self.operator):
            self._profiles.put(self.operator, self.profile(), now)
        self.take_seat(Seat(None))
        return messages

    def _expire(self, now: float) -> list[Estimate]:
        if self._sign_in_s is None or not is_person(self.operator) or now < self.seat.renewed + self._sign_in_s:
            return []
        return self.sign_out(now)

    def _stamp(self, messages: list[Estimate], event: str | int | None = None) -> list[Estimate]:
        for index, message in enumerate(messages):
            if self.operator is None:
                expires = message.time + 8 * HOP_S if isinstance(message, Workload) else None
                message = messages[index] = type(message)(
                    time=message.time, expires=expires, event=message.event, reason="no_operator", detail=SIGN_IN
                )
            message.seq = self.seq[message.topic] = self.seq.get(message.topic, 0) + 1
            message.run, message.station, message.operator = self.run, self.station, self.operator
            message.valid = message.reason is None
            if message.event is None:
                message.event = event
        return messages


def _resumed(
    build: EstimatorFactory, operator: str | None, profile: State, away_s: float | None
) -> Sequence[Estimator]:
    """New estimators that have taken up a stored profile of any version."""
    estimators = build(operator)
    for estimator in estimators:
        if estimator.Profile and profile.get(estimator.name):
            try:
                estimator.resume(msgspec.convert(upgrade(estimator.name, profile[estimator.name]), estimator.Profile))
            except msgspec.ValidationError as error:
                raise UserError(f"the stored {estimator.name} profile cannot be read ({error})") from None
            if away_s is not None:
                estimator.elapse(away_s)
    return estimators


def _end_sitting_if_absent(signal: Signal, now: float) -> None:
    if signal.last_present is not None and now - signal.last_present > SITTING_S:
        signal.resume(None)
        signal.last_present = None
