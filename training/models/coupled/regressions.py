"""The paper's two regressions (section 4.4): each rating on the other, and on the trial that it follows."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from firmware_bridge.events import Trial
from training.evaluation.metrics import MIN_GROUPS
from training.models.coupled.fitting import TrialsAndReports
from training.reports.sections import Section, Table

FIELDS = ("relied", "automation_correct", "correct", "errors", "duration_s")
MOST_LEVELS = 7  # up to this many counts of errors, each has its own term, as the paper's collisions do


def regression_section(people: Mapping[str, TrialsAndReports]) -> Section:
    rows = []
    for person, events in enumerate(people.values()):
        trial, number = None, 0
        for event in events:
            if isinstance(event, Trial):
                trial, number = event, number + 1
            elif trial is not None:
                rows.append((person, number, event.trust, event.self_confidence, *(getattr(trial, f) for f in FIELDS)))
    names = ("person", "trial number", "trust", "self_confidence", *FIELDS)
    columns = dict(zip(names, np.array(rows, dtype=float).reshape(-1, len(names)).T, strict=True))
    introduction = (
        "Each rating, from 0 to 1, is explained by the other and by the trial just before it, with least squares. The "
        "p-values allow for one person's reports being alike. These describe the study; they are no part of the model."
    )
    return Section("The two regressions", [introduction, *(_regress(y, columns) for y in ("self_confidence", "trust"))])


def _regress(rating: str, columns: Mapping[str, np.ndarray]) -> Table | str:
    from statsmodels.regression.linear_model import OLS

    rated = ~np.isnan(columns[rating])
    usual = {name: values for name, values in columns.items() if 2 * np.isfinite(values[rated]).sum() > rated.sum()}
    too_few = f"There are too few reports of `{rating}` after a trial for its regression."
    if not usual:
        return too_few
    whole = np.isfinite(list(usual.values())).all(axis=0)
    terms = {"intercept": np.ones(whole.sum())} | {name: values[whole] for name, values in usual.items()}
    target, people = terms.pop(rating), terms.pop("person").astype(int)
    if len(levels := np.unique(terms.get("errors", []))) in range(1, MOST_LEVELS + 1):
        errors = terms.pop("errors")
        terms |= {f"errors = {level:g}": (errors == level).astype(float) for level in levels[1:]}
    if len(target) <= 2 * len(terms) or len(np.unique(people)) < MIN_GROUPS or np.ptp(target) == 0:
        return too_few
    kept: dict[str, np.ndarray] = {}
    for name, values in terms.items():  # a term that the earlier ones already give has no estimate
        if np.linalg.matrix_rank(np.column_stack([*kept.values(), values])) > len(kept):
            kept[name] = values
    fit = OLS(target, np.column_stack(list(kept.values()))).fit(cov_type="cluster", cov_kwds={"groups": people})
    return Table(
        (f"Term for {rating}", "Estimate", "p-value"),
        [(name, f"{b:.4f}", f"{p:.2g}") for name, b, p in zip(kept, fit.params, fit.pvalues, strict=True)],
        f"{len(target):,} reports; R² {fit.rsquared:.3f}, adjusted {fit.rsquared_adj:.3f}.",
    )
