"""One recipe for each MODEL. A new model takes a module here, with its `RECIPE` and `SHIPPED`, and a line below."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from firmware_bridge import UserError

if TYPE_CHECKING:
    from training.models.base import Recipe, Trained

MODELS = {
    "eeg-workload": "High workload from EEG.",
    "pupil-workload": "High workload from the pupils.",
    "workload-dynamics": "Workload from task performance, for fidelity advice.",
    "trust-dynamics": "Trust and self-confidence from outcomes and reports.",
    "coupled": "Trust and self-confidence as coupled hidden states.",
    "gaze-trust": "Under-trust and over-trust from gaze.",
    "confidence": "Confidence in a decision, from behaviour and EEG.",
}


def find_recipe(model: str) -> Recipe:
    recipe: Recipe = _module(model).RECIPE
    return recipe


def find_shipped(model: str) -> Mapping[str, Callable[[Path], Trained]]:
    """The shipped models of this kind, each with what builds it from the folder of public data."""
    return getattr(_module(model), "SHIPPED", {})


def _module(model: str) -> ModuleType:
    if model not in MODELS:
        raise UserError(f"there is no model called {model}; choose one of {', '.join(MODELS)}")
    return importlib.import_module(f"{__name__}.{model.replace('-', '_')}")
