"""The parameters of the workload HMM, and the criteria for its number of states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from edge.models.workload_dynamics import Gaussian, Response, WorkloadDynamics
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Task
from training.fitting.baum_welch import Batch, Counts, Steps, Tables, baum_welch

OUTPUTS = ("detected_fraction", "reaction_time_s", "false_alarms")
FIDELITIES = ("normal", "high")
STARTS = 12

# A task's statistics are (1, x, x squared) of each output, then whether its fraction lay at either end instead.
_POWERS = 3 * len(OUTPUTS)
_ENDS, _OUTWARDS = np.array([0.0, 1.0]), np.array([-1, 1])
# Without a floor a state can shrink onto one repeated value. These are the paper's steps for the two outputs.
_LEAST_SD = (0.05, 0.025)
_MOST_SD = np.array([1.0, np.inf])  # fractions that are only ever 0 or 1 would widen it without end
_LEAST_RATE = 0.005
_SMOOTHING = 0.5  # imagined transitions from each state, so that none is impossible
_LAPSE = 10  # a reaction this many times slower than the median is an absence, and would take a state for itself
_WORSE = np.array([-1, 1, 1])  # the way each output moves under load


class Pooled(NamedTuple):
    """The whole study's outputs at each fidelity, with no states."""

    count: Floats  # (fidelities, outputs)
    mean: Floats
    sd: Floats
    least_sd: Floats  # (2,): of the Gaussian outputs

    @classmethod
    def of(cls, batch: Batch) -> Pooled:
        statistics = batch.statistics.swapaxes(0, 1).reshape(len(FIDELITIES), _POWERS + 2, -1)
        totals = statistics.sum(axis=2)
        powers = totals[:, :_POWERS].reshape(len(FIDELITIES), -1, 3)
        powers[:, 0] += totals[:, _POWERS:] @ _ENDS[:, None] ** np.arange(3)
        # A fraction of few targets moves in steps, and a state narrower than half a step would hold just one of them.
        step = np.diff(np.union1d(statistics[:, 1], _ENDS)).min()
        least_sd = np.maximum(_LEAST_SD, [step / 2, 0])
        count = np.maximum(powers[..., 0], 1)
        mean = powers[..., 1] / count
        variance = np.maximum(powers[..., 2] / count - mean**2, [*least_sd**2, _LEAST_RATE])
        return cls(powers[..., 0], mean, np.sqrt(variance), least_sd)


class Parameters(NamedTuple):
    initial: Floats  # (models, states)
    transitions: Floats  # (models, from, to, fidelities)
    mean: Floats  # (models, states, fidelities, outputs)
    sd: Floats  # (models, states, fidelities, Gaussian outputs)

    @property
    def end_scores(self) -> Floats:
        """(models, states, fidelities, 2): how many deviations the fraction's mean lies beyond 0 and beyond 1."""
        return _OUTWARDS * (self.mean[..., :1] - _ENDS) / self.sd[..., :1]

    def tables(self) -> Tables:
        """The Poisson's x! is left out: it is the same in every state and model."""
        mean, rate, precision = self.mean[..., :2], self.mean[..., 2], self.sd**-2
        weights = np.zeros((*rate.shape, _POWERS + 2))
        weights[..., 0:6:3] = -(mean**2 * precision + np.log(2 * np.pi / precision)) / 2
        weights[..., 1:6:3] = mean * precision
        weights[..., 2:6:3] = -precision / 2
        weights[..., 6], weights[..., 7] = -rate, np.log(rate)
        weights[..., _POWERS:] = log_ndtr(self.end_scores)
        return Tables(self.initial, self.transitions, weights.reshape(*self.initial.shape, -1))


class Fit(NamedTuple):
    n_states: int
    n_parameters: int
    log_likelihood: float
    aic: float
    bic: float  # counts people, not tasks (eq. 1)
    dynamics: WorkloadDynamics | None  # None for one state, which is only a yardstick


def fit_dynamics(people: Sequence[Sequence[Task]], n_states: int, seed: int = 0, starts: int = STARTS) -> Fit:
    batch = batch_of(people)
    pooled = Pooled.of(batch)
    first = random_starts(pooled, n_states, starts if n_states > 1 else 1, seed)
    log_likelihood, best = baum_welch(batch, first, partial(maximise, pooled))
    log_likelihood -= sum(
        math.lgamma((task.false_alarms or 0) + 1) for tasks in people for task in tasks if task.fidelity != "delegate"
    )
    present = pooled.count > 0
    per_state = (n_states - 1) * present.any(axis=1).sum() + (present * [2, 2, 1]).sum()
    n_parameters = int(n_states - 1 + n_states * per_state)
    return Fit(
        n_states,
        n_parameters,
        log_likelihood,
        aic=2 * n_parameters - 2 * log_likelihood,
        bic=n_parameters * math.log(len(people)) - 2 * log_likelihood,
        dynamics=_named(best, pooled) if n_states > 1 else None,
    )


def batch_of(people: Sequence[Sequence[Task]]) -> Batch:
    """A task moves the state and then shows it (eq. 2), so each sequence opens with a step that shows nothing."""
    worked = [[task for task in tasks if task.fidelity != "delegate"] for tasks in people]
    times_s = [task.reaction_time_s for tasks in worked for task in tasks if task.reaction_time_s]
    lapse_s = _LAPSE * np.median(times_s) if times_s else np.inf
    sequences = []
    for tasks in filter(None, worked):
        inputs = [FIDELITIES.index(task.fidelity) for task in tasks]
        values = np.array([[getattr(task, name) for name in OUTPUTS] for task in tasks], dtype=float)
        at_ends = values[:, :1] == _ENDS
        values[at_ends.any(axis=1), 0] = np.nan
        values[values[:, 1] > lapse_s, 1] = np.nan
        powers = np.nan_to_num(np.stack([~np.isnan(values), values, values**2], axis=-1))
        statistics = np.zeros((len(tasks) + 1, len(FIDELITIES), _POWERS + 2))
        statistics[np.arange(len(tasks)) + 1, inputs] = np.column_stack([powers.reshape(len(tasks), -1), at_ends])
        sequences.append(Steps(statistics.reshape(len(statistics), -1), inputs))
    return Batch.of(sequences, len(FIDELITIES))


def random_starts(pooled: Pooled, n_states: int, n: int, seed: int) -> Parameters:
    """A state starts alike at both fidelities, so that it means the same at both."""
    random = np.random.default_rng(seed)
    load, own = random.normal(0, 0.5, (n, n_states, 1, 1)), random.normal(0, 0.4, (n, n_states, 1, len(OUTPUTS)))
    moves = random.dirichlet(np.ones(n_states), (n, n_states)) + np.eye(n_states)
    return Parameters(
        np.full((n, n_states), 1 / n_states),
        np.repeat(moves[..., None] / 2, len(FIDELITIES), axis=3),
        np.maximum(pooled.mean + (load * _WORSE + own) * pooled.sd, pooled.mean / 10 + _LEAST_RATE),
        np.tile(pooled.sd[:, :2], (n, n_states, 1, 1)),
    )


def maximise(pooled: Pooled, models: Parameters, counts: Counts) -> Parameters:
    """The M-step. A fraction at an end counts as the part of the Gaussian that lies beyond it."""
    statistics = counts.statistics.reshape(*models.mean.shape[:3], -1)
    count, total, squares = (statistics[..., power:_POWERS:3].copy() for power in range(3))
    at_ends, scores, centre, width = (
        statistics[..., _POWERS:],
        models.end_scores,
        models.mean[..., :1],
        models.sd[..., :1],
    )
    shift = _OUTWARDS * width * np.exp(-(scores**2) / 2 - log_ndtr(scores)) / math.sqrt(2 * math.pi)
    count[..., 0] += at_ends.sum(axis=-1)
    total[..., 0] += (at_ends * (centre + shift)).sum(axis=-1)
    squares[..., 0] += (at_ends * (centre**2 + width**2 + shift * (centre + _ENDS))).sum(axis=-1)

    trace = 1e-6  # of the whole study, for a state that holds no tasks
    mean = (total + trace * pooled.mean) / (count + trace)
    variance = (squares + trace * (pooled.mean**2 + pooled.sd**2)) / (count + trace) - mean**2
    n_states = counts.initial.shape[1]
    initial, moves = counts.initial + _SMOOTHING / n_states, counts.moves + _SMOOTHING / n_states
    return Parameters(
        initial / initial.sum(axis=1, keepdims=True),
        moves / moves.sum(axis=2, keepdims=True),
        np.maximum(mean, [-np.inf, 0, _LEAST_RATE]),
        np.sqrt(np.clip(variance[..., :2], pooled.least_sd**2, _MOST_SD**2)),
    )


def _named(fitted: Parameters, pooled: Pooled) -> WorkloadDynamics:
    """Order the states of one model by how poor their results are, and call those high that lie nearer the poorest."""
    initial, transitions, mean, sd = (part[0].round(8) for part in fitted)
    load = (mean.clip(0, [1, np.inf, np.inf]) * _WORSE / pooled.sd * pooled.count).sum(axis=(1, 2))
    order = np.argsort(load, kind="stable")
    high = load[order] > (load.min() + load.max()) / 2
    high[-1] = True  # even where all states came out alike

    def response(fidelity: int) -> Response | None:
        present = pooled.count[fidelity] > 0
        if not present.any():
            return None
        means, sds = mean[order, fidelity].T.tolist(), sd[order, fidelity].T.tolist()
        gaussians = [Gaussian(tuple(means[k]), tuple(sds[k])) if present[k] else None for k in range(2)]
        return Response(
            transition=tuple(map(tuple, transitions[order][:, order, fidelity].tolist())),
            detected_fraction=gaussians[0],
            reaction_time_s=gaussians[1],
            false_alarms=tuple(means[2]) if present[2] else None,
        )

    return WorkloadDynamics(
        initial=tuple(initial[order].tolist()),
        high=tuple(high.tolist()),
        at_normal_fidelity=response(0),
        at_high_fidelity=response(1),
    )
