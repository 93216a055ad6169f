"""The one engine behind live running, replay and training: chunks and events in, messages out.

It opens no socket, starts no thread and reads no clock.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import msgspec

from edge.estimates.base import Estimator
from edge.messages import Ack, Estimate, Workload
from edge.migrations import upgrade
from edge.signals.base import HOP_S, Frame, Signal
from edge.state import State
from firmware_bridge.chunks import Chunk, Item, Tick
from firmware_bridge.events import Arrival, Baseline, Event, Operator

ANONYMOUS = "anonymous"
STATE_FORMAT = 1
RECENT_EVENTS = 1024  # above the 1,000 messages that Mosquitto queues for an absent client
CLOCK_SLACK_S = 1.0  # how far ahead of ours a synchronised sender's clock may be
STALE_BASELINE_S = 2.0
IMPLAUSIBLE_AGE_S = 30 * 86_400
_UNOWNED = "nobody is signed in, so it counts for no one"
_SIGN_IN = "nobody is signed in; send an `operator` event"


SignalFactories = Mapping[str, Callable[[], Signal]]
EstimatorFactory = Callable[[], Sequence[Estimator]]


class Profiles(Protocol):
    """What is known of the people who are not signed in. A dictionary will do."""

    def get(self, operator: str, /) -> State | None: ...

    def __setitem__(self, operator: str, profile: State, /) -> None: ...


class Engine:
    def __init__(
        self,
        signals: SignalFactories,
        estimators: EstimatorFactory,
        *,
        station: str = "",
        run: str = "",
        sign_in_s: float = 12 * 3600,
        profiles: Profiles | None = None,
    ) -> None:
        """`signals` and `estimators` build the parts anew for each operator."""
        self.station = station
        self.run = run
        self._build_signals = signals
        self._build_estimators = estimators
        self._sign_in_s = sign_in_s
        self._profiles: Profiles = {} if profiles is None else profiles
        self._seq: dict[str, int] = {}
        self._recent: dict[str, None] = {}  # fingerprints of events, oldest first
        self._estimators: Sequence[Estimator] = ()
        self._seat(ANONYMOUS, 0.0)

    def push(self, chunk: Chunk) -> list[Estimate]:
        signal = self.signals.get(chunk.kind)
        if signal is None:
            return []
        messages: list[Estimate] = []
        for output in signal.push(chunk):
            for estimator in self._estimators:
                messages += estimator.on_frame(output) if isinstance(output, Frame) else estimator.on_block(output)
        return self._stamp(messages)

    def apply(self, arrival: Arrival) -> tuple[Ack, list[Estimate]]:
        event = arrival.event
        messages = self._expire(arrival.arrived)
        key = _fingerprint(event)
        if key in self._recent:
            return Ack(type=event.type, id=event.id, result="duplicate"), messages
        refusal = self._refusal(arrival)
        if refusal:
            return Ack(type=event.type, id=event.id, result="refused", reason=refusal), messages

        if isinstance(event, Operator):
            messages += self._sign_in(event.operator, arrival.time, event.id)
        else:
            if isinstance(event, Baseline):
                for signal in self.signals.values():
                    signal.start_baseline(arrival.arrived, event.duration_s)
            messages += self._stamp([m for each in self._estimators for m in each.on_event(arrival)], event.id)
        if key:
            self._recent[key] = None
            if len(self._recent) > RECENT_EVENTS:
                del self._recent[next(iter(self._recent))]
        unowned = self.operator is None and not isinstance(event, Operator)
        return Ack(type=event.type, id=event.id, result="applied", reason=_UNOWNED if unowned else None), messages

    def tick(self, now: float) -> list[Estimate]:
        """Let time pass: call it once a hop, after pushing what has arrived."""
        messages = self._expire(now)
        for signal in self.signals.values():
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

    def use(self, signals: SignalFactories, estimators: EstimatorFactory) -> None:
        """Change models, keeping the operator and their baseline. Nothing changes if the new parts cannot be built."""
        state = self.snapshot(running=True)
        Engine(signals, estimators).restore(state)
        self._build_signals, self._build_estimators = signals, estimators
        self.restore(state)

    def snapshot(self, *, running: bool = False) -> State:
        """Who is signed in and what is known of them; with `running`, also all that an exact replay needs.

        Without `running`, `signed_in` is the only time in it.
        """
        state = {
            "format": STATE_FORMAT,
            "operator": self.operator,
            "signed_in": self._signed_in,
            "recent": list(self._recent),
            "profile": self.profile(running=running),
            "signals": {kind: signal.snapshot(running=running) for kind, signal in self.signals.items()},
        }
        return {**state, "seq": dict(self._seq), "run": self.run, "station": self.station} if running else state

    def restore(self, state: State) -> None:
        self._seat(state["operator"], state["signed_in"], state["profile"])
        self._recent = dict.fromkeys(state["recent"])
        self._seq = dict(state.get("seq", self._seq))
        self.run, self.station = state.get("run", self.run), state.get("station", self.station)
        for kind, signal in self.signals.items():
            if kind in state["signals"]:
                signal.restore(state["signals"][kind])

    def profile(self, *, running: bool = False) -> State:
        return {
            each.name: msgspec.to_builtins(each.profile()) if each.Profile else each.snapshot(running=running)
            for each in self._estimators
        }

    def status(self) -> dict[str, Any]:
        """What the estimators have to say in `status`, by name."""
        return {each.name: status for each in self._estimators if (status := each.status())}

    def _seat(self, operator: str | None, time: float, profile: State | None = None) -> None:
        self.operator = operator
        self._signed_in = time
        self._recent = {}
        self.signals = {kind: build() for kind, build in self._build_signals.items()}
        self._estimators = self._build_estimators()
        for estimator in self._estimators:
            if profile and estimator.name in profile and estimator.Profile:
                stored = upgrade(estimator.name, profile[estimator.name])
                estimator.resume(msgspec.convert(stored, estimator.Profile))
            elif profile and estimator.name in profile:
                estimator.restore(profile[estimator.name])

    def _sign_in(self, operator: str | None, time: float, event: str | int | None) -> list[Estimate]:
        if operator == self.operator:
            self._signed_in = time
            return self.current(time, event)
        messages = self.flush(time)
        if self.operator and self.operator != ANONYMOUS:
            self._profiles[self.operator] = self.profile()
        self._seat(operator, time, self._profiles.get(operator) if operator else None)
        return messages + self.current(time, event)

    def _expire(self, now: float) -> list[Estimate]:
        return self._sign_in(None, now, None) if now >= self._sign_out_time() else []

    def _sign_out_time(self) -> float:
        return float("inf") if self.operator in (None, ANONYMOUS) else self._signed_in + self._sign_in_s

    def _refusal(self, arrival: Arrival) -> str | None:
        event = arrival.event
        age_s = arrival.arrived - arrival.time
        if age_s < -CLOCK_SLACK_S:
            return f"`time` is {-age_s:.1f} s in the future; send Unix seconds, or leave it out"
        if age_s > IMPLAUSIBLE_AGE_S and not arrival.queued:
            return f"`time` is {age_s / 86_400:.0f} days ago; send Unix seconds, or leave it out"
        if isinstance(event, Operator):
            return None
        if event.operator is not None and event.operator != self.operator:
            return f"`operator` is {event.operator}, who is not signed in"
        if isinstance(event, Baseline):
            if self.operator is None:
                return _SIGN_IN
            if arrival.queued or age_s > STALE_BASELINE_S:
                return "the baseline was queued or is stale, so the operator may not be resting; send it again"
        return None

    def _stamp(self, messages: list[Estimate], event: str | int | None = None) -> list[Estimate]:
        for index, message in enumerate(messages):
            if self.operator is None:
                expires = message.time + 8 * HOP_S if isinstance(message, Workload) else None
                message = messages[index] = type(message)(
                    time=message.time, expires=expires, event=message.event, reason="no_operator", detail=_SIGN_IN
                )
            message.seq = self._seq[message.topic] = self._seq.get(message.topic, 0) + 1
            message.run, message.station, message.operator = self.run, self.station, self.operator
            message.valid = message.reason is None
            if message.event is None:
                message.event = event
        return messages


def _fingerprint(event: Event) -> str | None:
    if event.id is None:
        return None
    return hashlib.blake2b(msgspec.json.encode(event, order="deterministic"), digest_size=8).hexdigest()
