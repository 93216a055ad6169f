"""`opstate-train rebuild`: every shipped model, from the public data."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterator
from pathlib import Path

import joblib

from edge.estimates.cards import Card
from firmware_bridge import UserError
from training.folder import require_replaceable, write_model

BUILDERS = {  # a shipped model -> its kind, and the module here whose `build` makes it
    "eeg-workload": ("eeg-workload", "eeg_workload"),
    "pupil-workload": ("pupil-workload", "pupil_workload"),
    "gupta2023-illustrative": ("workload-dynamics", "gupta2023"),
    "trust-dynamics": ("trust-dynamics", "trust_dynamics"),
    "coupled": ("coupled", "coupled"),
    "williams2023": ("coupled", "williams2023"),
    "gaze-trust-simulated": ("gaze-trust", "gaze_trust_simulated"),
    "confidence": ("confidence", "confidence"),
}


def rebuild(data: Path, out: Path, *, only: Collection[str] = (), jobs: int = -1) -> Iterator[Card]:
    """Build the shipped models from the folder of public data, each into its own folder under `out`."""
    if not data.is_dir():
        raise UserError(f"{data} is not a folder; name the folder of public data that docs/training.md describes")
    if unknown := set(only) - set(BUILDERS):
        raise UserError(f"no shipped model is called {min(unknown)}; choose among {', '.join(BUILDERS)}")
    for name in only or BUILDERS:
        kind, module = BUILDERS[name]
        require_replaceable(out / name)
        old = getattr(importlib.import_module(f"training.models.{kind.replace('-', '_')}"), "SHIPPED", {})
        build = old.get(name) or importlib.import_module(f"{__name__}.{module}").build
        with joblib.parallel_config(n_jobs=jobs):
            trained = build(data)
        yield write_model(trained, kind, name, out / name, report=False)
