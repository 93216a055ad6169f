"""Hidden Markov models whose transitions depend on an input: what the workload and the coupled model share."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge.chunks import Floats

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
_TINY = 1e-300  # keeps an impossible observation from dividing by zero


def weigh(belief: Floats, likelihood: Floats) -> Floats:
    """Bayes' rule over (states,). An observation that the belief holds impossible leaves it as it was."""
    joint = belief * likelihood
    total = joint.sum()
    return joint / total if total > _TINY else belief


class Posterior(NamedTuple):
    log_likelihood: Floats  # (models,)
    states: Floats  # (models, states, steps, sequences): each state's probability, given the whole sequence
    moves: Floats  # (models, states, states, inputs): the expected number of each transition


def forward_backward(initial: Floats, transitions: Floats, inputs: NDArray[np.intp], log_emission: Floats) -> Posterior:
    """The scaled forward-backward pass (Bengio & Frasconi 1996), for many models and sequences at once.

    `initial` is (models, states) and `transitions` is (models, from, to, inputs). `inputs`, (steps - 1, sequences),
    picks the transition that follows each step. `log_emission` is (models, states, steps, sequences). Sequences lie
    along the last axis so that each operation runs over long contiguous rows, however few the states.
    """
    n_models, n_states, n_steps, n_sequences = log_emission.shape
    peak = log_emission.max(axis=1, keepdims=True)
    emission = np.exp(np.maximum(log_emission - peak, np.log(_TINY) / 2))
    moving = transitions.take(inputs, axis=3)  # (models, from, to, steps - 1, sequences)

    alpha = np.empty_like(emission)
    scale = np.empty((n_models, 1, n_steps, n_sequences))
    predicted = initial[:, :, None]
    for step in range(n_steps):
        joint = predicted * emission[:, :, step]
        scale[:, :, step] = joint.sum(axis=1, keepdims=True)
        np.divide(joint, scale[:, :, step], out=alpha[:, :, step])
        if step < n_steps - 1:
            predicted = np.einsum("min,mijn->mjn", alpha[:, :, step], moving[:, :, :, step])

    beta = np.ones_like(emission)
    ahead = emission / scale  # becomes the weight of all that is observed from a step on
    for step in range(n_steps - 2, -1, -1):
        np.einsum("mijn,mjn->min", moving[:, :, :, step], ahead[:, :, step + 1], out=beta[:, :, step])
        ahead[:, :, step] *= beta[:, :, step]

    before = alpha[:, :, :-1].reshape(n_models, n_states, -1)
    after = ahead[:, :, 1:].reshape(n_models, n_states, -1)
    moves = np.zeros_like(transitions)
    for each in range(transitions.shape[3]):
        places = np.flatnonzero(inputs == each)
        moves[..., each] = before.take(places, axis=2) @ after.take(places, axis=2).transpose(0, 2, 1)
    return Posterior((np.log(scale) + peak).sum(axis=(1, 2, 3)), alpha * beta, moves * transitions)
