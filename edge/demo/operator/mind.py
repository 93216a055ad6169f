"""What a simulated person feels and does: the hidden states, and the events that follow from them."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.events import Arrival, Baseline, Decision, Event, Operator, Prompt, Queue, Report, Task, Trial

Stance = Literal["under", "calibrated", "over"]

TRUST_PER_RELIABILITY: dict[Stance, float] = {"under": 0.55, "calibrated": 1.0, "over": 1.35}
STANCE_ROUNDS = (16, 24)
WORKLOAD_SPELL_S = (20.0, 40.0)  # short enough for a change within a demo's first minute
SPELL_ENDS = {"normal": 0.2, "high": 0.45, "delegate": 0.0}  # chance a round, once a spell may end
BLINK_S = 0.22
REMEMBERED_ROUNDS = 2048


class Hidden(NamedTuple):
    """The truth from `time` until the next round."""

    time: float
    high_workload: bool
    trust: float
    self_confidence: float
    calibration: Stance
    confident: bool | None = None  # of the decision that is prompted at `time`; None at rest
    decision: str | None = None  # its id


class Mind:
    """Plans one round at a time: a prompt and its decision, a trial, a queue task and any reports that are due."""

    def __init__(
        self, rng: np.random.Generator, name: str, start: float, baseline_s: float, pace_s: float, report_every: int
    ) -> None:
        self._rng = rng
        self._pace_s = pace_s
        self._report_every = report_every
        self.reliability = float(rng.uniform(0.62, 0.76))  # of the automation; leaves room for over-trust
        self._learning_rate = rng.uniform(0.05, 0.09)
        self._habit = rng.normal(0, 0.8)  # log odds of relying
        self._skill = rng.uniform(0.55, 0.8)
        self._usual_reaction_s = rng.uniform(0.6, 0.9)
        self._blink_gap_s = rng.uniform(3, 5)

        self._round = 0
        self._next_round = self._spell_start = start + baseline_s + 0.5
        self._next_blink = start + 1.0
        self._high_workload = False
        self._stances: deque[Stance] = deque()
        self._plan_stances()
        self._seen_reliability = self.reliability
        self._trust_ratio = TRUST_PER_RELIABILITY[self._stances[0]]
        self._self_confidence = float(self._skill)
        self._failures_due = rng.random()
        self._queue = 2

        self.events = deque([Arrival.at(start, Operator(id="sign-in", operator=name))])
        if baseline_s:
            self.events.append(Arrival.at(start, Baseline(id="rest", duration_s=baseline_s)))
        self._history = deque([self._hidden(start)], maxlen=REMEMBERED_ROUNDS)
        self._blinks: deque[float] = deque(maxlen=16)

    def plan(self, until: float) -> None:
        while self._next_round <= until:
            self._play_round(self._next_round)
        while self._next_blink <= until:
            self._blinks.append(self._next_blink)
            gap_s = self._blink_gap_s * (0.75 if self.at(self._next_blink).high_workload else 1)
            self._next_blink += 1.0 + self._rng.exponential(gap_s - 1.0)

    def at(self, time: float) -> Hidden:
        index = bisect_right(self._history, time, key=lambda hidden: hidden.time)
        if not index:
            raise ValueError(f"{time} s is before the start, or more than {REMEMBERED_ROUNDS} rounds ago")
        return self._history[index - 1]

    def blinks(self, start: float, end: float) -> list[float]:
        """The onsets of the blinks that touch a span."""
        return [onset for onset in self._blinks if start - 2 * BLINK_S < onset < end + BLINK_S]

    def _hidden(self, time: float, confident: bool | None = None, decision: str | None = None) -> Hidden:
        return Hidden(
            time, self._high_workload, self._trust(), self._self_confidence, self._stances[0], confident, decision
        )

    def _trust(self) -> float:
        return float(min(self._seen_reliability * self._trust_ratio, 0.99))

    def _play_round(self, start: float) -> None:
        self._round += 1
        length_s = self._pace_s * self._rng.uniform(0.9, 1.1)
        self._next_round = start + length_s
        self._decide(start, length_s)
        self._send(start + 0.85 * length_s, self._trial(length_s))
        if self._round % self._report_every == 0:
            trust, own = self._rate(self._trust()), self._rate(self._self_confidence)
            self._send(start + 0.88 * length_s, Report(id=f"r-{self._round}", trust=trust, self_confidence=own))
        task = self._task()
        self._send(start + 0.92 * length_s, task)
        self._send(start + 0.95 * length_s, Queue(id=f"q-{self._round}", length=self._queue))
        self._shift_workload(start + 0.99 * length_s, task)
        self._shift_stance()

    def _decide(self, start: float, length_s: float) -> None:
        rng, id = self._rng, f"d-{self._round}"
        difficulty = int(rng.integers(1, 6))
        confident = bool(rng.random() < 0.87 - 0.09 * difficulty)
        deadline_s = 0.75 * length_s
        reaction_s = min(self._usual_reaction_s * rng.lognormal(0 if confident else 0.3, 0.25), deadline_s)
        opted_out = not confident and bool(rng.random() < 0.07)
        self._history.append(self._hidden(start, confident, id))
        self._send(start, Prompt(id=id))
        context: dict[str, float | str] = {"difficulty": difficulty, "display": "map" if rng.random() < 0.5 else "list"}
        decision = Decision(id=id, reaction_time_s=round(reaction_s, 3), opted_out=opted_out, context=context)
        self._send(start + reaction_s, decision)
        rating = self._rate(0.8 if confident else 0.25, noise=0.08)
        self._send(start + 0.8 * length_s, Report(id=f"c-{self._round}", confidence=rating, decision=id))

    def _trial(self, length_s: float) -> Trial:
        rng = self._rng
        # Failures are spread evenly, as in a designed experiment, so that a few minutes show the reliability.
        self._failures_due += 1 - self.reliability
        automation_correct = bool(self._failures_due < rng.uniform(0.2, 1.8))
        self._failures_due -= not automation_correct
        log_odds = self._habit + 5 * (self._trust() - self._self_confidence)
        relied = bool(rng.random() < 1 / (1 + math.exp(-log_odds)))
        correct = automation_correct if relied else bool(rng.random() < self._skill - 0.15 * self._high_workload)
        self._seen_reliability += self._learning_rate * (automation_correct - self._seen_reliability)
        self._self_confidence += (0.05 if relied else 0.18) * (correct - self._self_confidence)
        return Trial(
            id=f"t-{self._round}",
            automation_correct=automation_correct,
            relied=relied,
            correct=correct,
            errors=0 if correct else 1 + int(rng.poisson(0.7)),
            duration_s=round(0.85 * length_s, 2),
            assistance=("low", "medium", "high")[rng.integers(3)],
        )

    def _task(self) -> Task:
        rng, loaded, id = self._rng, self._high_workload, f"k-{self._round}"
        choice = rng.random()
        if choice < 0.03 * self._queue:
            self._queue -= 1
            return Task(id=id, fidelity="delegate")
        careful = choice > 0.5 + 0.04 * self._queue
        self._queue = max(self._queue - 1 + int(rng.poisson(1.5 if careful else 0.6)), 0)
        detected = (0.92 - 0.08 * loaded) if careful else (0.8 - 0.3 * loaded)
        return Task(
            id=id,
            fidelity="high" if careful else "normal",
            detected_fraction=self._rate(detected, noise=0.08),
            false_alarms=int(rng.poisson(0.1 + loaded * (0.6 if careful else 1.4))),
            reaction_time_s=round(rng.lognormal(math.log(0.85 if loaded else 0.55), 0.15), 3),
        )

    def _shift_workload(self, time: float, task: Task) -> None:
        """A spell ends with a rating that covers it. Delegating leaves the workload as it was."""
        shortest_s, longest_s = WORKLOAD_SPELL_S
        spell_s = time - self._spell_start
        chance = SPELL_ENDS[task.fidelity]
        if chance and spell_s >= shortest_s and (spell_s >= longest_s or self._rng.random() < chance):
            rating = self._rate(0.8 if self._high_workload else 0.2)
            self._send(time, Report(id=f"w-{self._round}", workload=rating, duration_s=round(spell_s, 2)))
            self._high_workload = not self._high_workload
            self._spell_start = self._next_round

    def _shift_stance(self) -> None:
        self._stances.popleft()
        if not self._stances:
            self._plan_stances()
        self._trust_ratio += 0.6 * (TRUST_PER_RELIABILITY[self._stances[0]] - self._trust_ratio)

    def _plan_stances(self) -> None:
        """One spell of each, in any order, so that a short recording holds all three."""
        stances = list(TRUST_PER_RELIABILITY)
        for index in self._rng.permutation(len(stances)):
            self._stances.extend([stances[index]] * int(self._rng.integers(*STANCE_ROUNDS)))

    def _rate(self, truth: float, noise: float = 0.02) -> float:
        return round(float(min(max(truth + self._rng.normal(0, noise), 0), 1)), 2)

    def _send(self, time: float, event: Event) -> None:
        self.events.append(Arrival.at(float(time), event))
