"""The `workload` topic: one belief from EEG, the pupil and finished tasks, whichever of them are fresh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from edge.estimates.base import Estimator
from edge.estimates.models import ModelKind, ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.estimates.workload.dynamics import WorkloadDynamics
from edge.estimates.workload.sensors import EEG, PUPIL, SILENT_S, Fault, Sensor
from edge.messages import Workload
from edge.signals.base import HOP_S, EegBlock, GazeBlock
from edge.signals.windows import FeatureWindow
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Arrival, Task

DYNAMICS = ModelKind("workload-dynamics", "gupta2023-illustrative", WorkloadDynamics.load)
MODEL_KINDS = (EEG, PUPIL, DYNAMICS)

EXPIRES_S = 8 * HOP_S  # for messages that come each hop
TASK_FRESH_S = 900.0  # after a pause this long, tasks say nothing about the present
TASK_YIELDS_S = 20.0  # the time constant with which the last task gives way to sensors, which see the present
DOUBT = 0.01  # the belief stays this far from 0 and 1, so that new evidence can always move it
_MOST_LOG_ODDS = math.log((1 - DOUBT) / DOUBT)
HIGH_FROM, NORMAL_FROM = 0.6, 0.4  # the hysteresis of `level`
# Where signals fail in different ways, the one that is nearest to giving an estimate is reported.
_REASONS = ("warming_up", "no_baseline", "wrong_unit", "poor_signal", "unsupported_montage", "no_signal", "no_model")


class Belief(NamedTuple):
    p_high: float
    evidence: tuple[str, ...]
    models: tuple[str, ...]


class _Running(msgspec.Struct):
    """All of it concerns the last minutes, so none of it is stored with the person."""

    tasks: list[float] | None = None  # over the states of the dynamics, from tasks alone
    task_time: float = 0.0
    level: Literal["normal", "high"] | None = None
    published: float | None = None  # the time of the last message that came by the hop
    ticked: float | None = None
    heard: float | None = None  # the first tick after the last window; None until that tick


class WorkloadEstimator(Estimator):
    name = "workload"

    def __init__(self, registry: ModelRegistry, options: EstimateOptions) -> None:
        self._sensors = {
            kind.signal: Sensor(name, kind, registry, options.steady_lighting)
            for name, kind in (("eeg", EEG), ("pupil", PUPIL))
            if kind.signal in options.signals
        }
        self._dynamics = registry.get(DYNAMICS)
        self._dynamics_label = registry.loaded[DYNAMICS.name].model.label if self._dynamics else ""
        self._without_sensors = (
            Fault("no_evidence", f"no task was worked on in the last {TASK_FRESH_S / 60:.0f} minutes")
            if self._dynamics
            else Fault("no_model", registry.withheld.get(DYNAMICS.name))
        )
        self._state = _Running()

    def on_block(self, block: EegBlock | GazeBlock) -> Sequence[Workload]:
        sensor = self._sensors.get(block.kind)
        window = sensor.window(block) if sensor else None
        return self.on_window(block.kind, window) if window else ()

    def on_window(self, signal: str, window: FeatureWindow) -> Sequence[Workload]:
        sensor, state = self._sensors.get(signal), self._state
        if sensor is None or (state.ticked is not None and window.time + EXPIRES_S <= state.ticked):
            return ()  # a backlog's estimates would have expired before they were sent
        if sensor.reading.time is not None and window.time < sensor.reading.time:
            state.published = None  # its clock stepped back
        sensor.take(window)
        state.heard = None
        # The margin admits hops that are whole samples long, yet leaves no room for the other signal's window.
        return self._each_hop(window.time, 0.8 * HOP_S)

    def tick(self, now: float) -> Sequence[Workload]:
        state = self._state
        state.ticked = now
        if state.heard is None:
            state.heard = now
        if not self._sensors or now - state.heard < SILENT_S - HOP_S / 2:
            return ()
        return self._each_hop(now, HOP_S / 2)

    def on_event(self, arrival: Arrival) -> Sequence[Workload]:
        if not isinstance(arrival.event, Task):
            return ()
        self._take_task(arrival.event, arrival.time)
        expires = arrival.arrived + EXPIRES_S if self._sensors else None
        return (self._message(arrival.time, arrival.arrived, expires),)

    def belief(self, now: float) -> Belief | None:
        """None where nothing fresh bears on it. The sources' log-odds add."""
        sensors = [sensor for sensor in self._sensors.values() if sensor.fault(now) is None]
        evidence, models = [sensor.name for sensor in sensors], [sensor.label for sensor in sensors]
        log_odds = sum(sensor.log_odds for sensor in sensors)
        if self._dynamics and self._has_tasks(now):
            p_high = self._dynamics.p_high(self._task_belief(self._dynamics, now))
            weight = math.exp(-max(now - self._state.task_time, 0) / TASK_YIELDS_S) if sensors else 1.0
            log_odds += weight * math.log(p_high / (1 - p_high))
            evidence.append("tasks")
            models.append(self._dynamics_label)
        if len(evidence) > 1:  # they can be wrong together, so their agreement is short of certainty
            log_odds = _MOST_LOG_ODDS * math.tanh(log_odds / _MOST_LOG_ODDS)
        return Belief(_doubting(1 / (1 + math.exp(-log_odds))), tuple(evidence), tuple(models)) if evidence else None

    def over_states(self, dynamics: WorkloadDynamics, belief: Belief | None, now: float) -> Floats:
        """The belief over the states of the dynamics; with no evidence, the population's."""
        states = self._task_belief(dynamics, now)
        return dynamics.with_p_high(states, belief.p_high) if belief else states

    def _has_tasks(self, now: float) -> bool:
        return self._state.tasks is not None and now - self._state.task_time < TASK_FRESH_S

    def _task_belief(self, dynamics: WorkloadDynamics, now: float) -> Floats:
        return np.array(self._state.tasks if self._has_tasks(now) else dynamics.initial)

    def _take_task(self, task: Task, time: float) -> None:
        dynamics, state = self._dynamics, self._state
        if dynamics and (after := dynamics.after(self._task_belief(dynamics, time), task)) is not None:
            state.task_time = time if state.tasks is None else max(time, state.task_time)
            state.tasks = dynamics.with_p_high(after, _doubting(dynamics.p_high(after))).tolist()

    def _each_hop(self, time: float, least_gap_s: float) -> Sequence[Workload]:
        state = self._state
        if state.published is not None and time - state.published < least_gap_s:
            return ()
        state.published = time
        return (self._message(time, time, time + EXPIRES_S),)

    def _message(self, time: float, now: float, expires: float | None) -> Workload:
        belief, state = self.belief(now), self._state
        if belief is None:
            faults = [fault for sensor in self._sensors.values() if (fault := sensor.fault(now))]
            fault = min(faults, key=lambda each: _REASONS.index(each.reason), default=self._without_sensors)
            return Workload(time=time, expires=expires, reason=fault.reason, detail=fault.detail)
        threshold = {None: 0.5, "normal": HIGH_FROM, "high": NORMAL_FROM}[state.level]
        state.level = "high" if belief.p_high > threshold else "normal"
        return Workload(
            time=time,
            expires=state.task_time + TASK_FRESH_S if expires is None else expires,
            value=belief.p_high,
            level=state.level,
            evidence=belief.evidence,
            models=belief.models,
        )


def _doubting(p_high: float) -> float:
    return min(max(p_high, DOUBT), 1 - DOUBT)
