"""The Beta model of trust of Wang et al. (2024), fitted to one person, and the trust it fills in between reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import betaln, digamma

from edge.estimates.trust.calibration import FEWEST_OUTCOMES, RATES, Reliability
from edge.estimates.trust.scales import ratings_of
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Arrival, Report, Trial

EDGE = 0.01  # a Beta density is zero or infinite at 0 and 1, so reports are kept this far inside
LOG_BOUNDS = (-5.0, 7.0)  # the likelihood has no maximum where the model can pass through every report
FIRST_GUESS = np.log([2.0, 2.0, 1.0, 1.0])


class BetaTrust(NamedTuple):
    """Trust is Beta(alpha + successes x success_gain, beta + failures x failure_gain)."""

    alpha: float
    beta: float
    success_gain: float
    failure_gain: float

    def mean(self, counts: Floats) -> Floats:
        """`counts` is (n, 2): the successes and failures so far."""
        shapes = np.array(self[:2]) + counts * self[2:]
        return shapes[:, 0] / shapes.sum(axis=1)


def fit_beta(counts: Floats, reports: Floats) -> BetaTrust:
    """Maximum likelihood, from (n, 2) counts and the (n,) reports made at them."""
    logs = np.log(np.column_stack([reports, 1 - reports]).clip(EDGE, 1 - EDGE))

    def loss(position: Floats) -> tuple[float, Floats]:
        parameters = np.exp(position)
        shapes = parameters[:2] + counts * parameters[2:]
        slopes = digamma(shapes) - digamma(shapes.sum(axis=1, keepdims=True)) - logs
        gradient = np.concatenate([slopes.sum(axis=0), (slopes * counts).sum(axis=0)]) * parameters
        return betaln(*shapes.T).sum() - ((shapes - 1) * logs).sum(), gradient

    best = minimize(loss, FIRST_GUESS, jac=True, method="L-BFGS-B", bounds=[LOG_BOUNDS] * 4, tol=1e-6)
    return BetaTrust(*np.exp(best.x).tolist())


class TrustTrajectory(NamedTuple):
    """One recording's trust, after each outcome and each report of it. Every array is (n,)."""

    model: BetaTrust
    times: Floats
    reported: Floats  # NaN after an outcome
    modelled: Floats  # the Beta model's mean
    trust: Floats  # the same, bent to pass through the reports
    reliability: Floats  # in hindsight; all NaN where the recording has too few outcomes

    @property
    def rated(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.reported)


def fill_in(arrivals: Sequence[Arrival]) -> TrustTrajectory | None:
    """None for a recording with no report of trust."""
    rows = []
    for event, time, *_ in arrivals:
        if isinstance(event, Trial) and event.automation_correct is not None:
            rows.append((time, np.nan, event.automation_correct, not event.automation_correct))
        elif isinstance(event, Report) and (trust := ratings_of(event)[0]) is not None:
            rows.append((time, trust, False, False))
    table = np.reshape(rows, (-1, 4))
    (times, reports, successes, _), counts = table.T, table[:, 2:].cumsum(axis=0)
    rated = ~np.isnan(reports)
    if not rated.any():
        return None

    model = fit_beta(counts[rated], reports[rated])
    modelled, outcomes = model.mean(counts), counts.sum(axis=1).astype(int)
    # The model cannot follow a change of heart that no outcome caused, so its errors are carried between the reports.
    errors = np.where(rated, reports - modelled, np.interp(outcomes, outcomes[rated], (reports - modelled)[rated]))
    reliability = np.full(len(times), np.nan)
    if outcomes[-1] >= FEWEST_OUTCOMES:
        reliability = reliability_in_hindsight(successes[~rated] > 0)[np.maximum(outcomes - 1, 0)]
    return TrustTrajectory(model, times, reports, modelled, (modelled + errors).clip(0, 1), reliability)


def reliability_in_hindsight(correct: NDArray[np.bool_]) -> Floats:
    """At each outcome, from those before and after it, so that a label does not lag behind a change."""

    def beliefs(outcomes: NDArray[np.bool_]) -> Iterator[Floats]:
        belief = Reliability()
        for outcome in outcomes:
            belief.on_outcome(outcome)
            yield belief.chances

    # The reliability wanders alike in both directions of time. Both passes count the outcome itself.
    chances = np.array(list(beliefs(correct))) * list(beliefs(correct[::-1]))[::-1]
    chances /= np.where(correct[:, None], RATES, 1 - RATES)
    return chances @ RATES / chances.sum(axis=1)
