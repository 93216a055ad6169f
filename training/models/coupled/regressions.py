"""The paper's two regressions (section 4.4): each rating on the other, and on the trial that it follows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from training.evaluation.metrics import MIN_GROUPS
from training.reports.sections import ReportSection, ReportTable

MOST_LEVELS = 7  # up to this many counts of errors, each has its own term, as the paper's collisions do


def regression_section(reports: pd.DataFrame) -> ReportSection:
    """`reports` is a `report_table`."""
    after_trials = reports[reports["trial_number"] > 0].drop(columns=["recording", "time_s"])
    introduction = (
        "Each rating, from 0 to 1, is regressed on the other and on the trial just before it, by ordinary least "
        "squares. Standard errors are clustered by person. These describe the study; they are no part of the model."
    )
    tables = (_regress(rating, after_trials) for rating in ("self_confidence", "trust"))
    return ReportSection("The two regressions", [introduction, *tables])


def _regress(rating: str, reports: pd.DataFrame) -> ReportTable | str:
    from statsmodels.regression.linear_model import OLS

    too_few = f"There are too few reports of `{rating}` after a trial for its regression."
    rated = reports.dropna(subset=rating)
    if rated.empty:
        return too_few
    terms = rated.loc[:, rated.notna().mean() > 0.5].dropna()
    target, people = terms.pop(rating), pd.factorize(terms.pop("operator"))[0]
    if "errors" in terms and terms["errors"].nunique() <= MOST_LEVELS:
        errors = terms.pop("errors")
        terms = terms.assign(**{f"errors = {level:g}": errors == level for level in np.unique(errors)[1:]})
    terms.insert(0, "intercept", 1.0)
    if len(target) <= 2 * terms.shape[1] or len(np.unique(people)) < MIN_GROUPS or target.nunique() == 1:
        return too_few
    terms = terms.astype(float)
    kept: list[str] = []
    for name in terms:  # a term that the earlier ones already give has no estimate
        if np.linalg.matrix_rank(terms[[*kept, name]]) > len(kept):
            kept.append(name)
    # With few people a normal reference is too kind, so the tests use t with one less than their number.
    fit = OLS(target, terms[kept]).fit(cov_type="cluster", cov_kwds={"groups": people}, use_t=True)
    figures = zip(kept, fit.params, fit.bse, fit.conf_int().to_numpy(), fit.pvalues, strict=True)
    return ReportTable(
        (f"Term for {rating}", "Estimate", "Standard error", "95% interval", "p-value"),
        [
            (name, f"{b:.4f}", f"{se:.4f}", "{:.4f} to {:.4f}".format(*ends), f"{p:.2g}")
            for name, b, se, ends, p in figures
        ],
        f"{len(target):,} reports of {len(np.unique(people))} people; R² {fit.rsquared:.3f}, "
        f"adjusted {fit.rsquared_adj:.3f}.",
    )
