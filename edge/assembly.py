"""From settings to an engine: the same for `run`, `replay` and training."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from edge.engine import Engine, EstimatorFactory, SignalFactories
from edge.estimates.models import ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.estimates.registry import MODEL_KINDS, build_estimators
from edge.settings import Settings


def build_signals(signals: Sequence[str], mains_hz: float | None = None, scans: bool = True) -> SignalFactories:
    """Without `scans`, gaze gives only the pupil's features."""
    factories: dict[str, Any] = {}
    if "eeg" in signals:
        from edge.signals.eeg import EegSignal

        factories["eeg"] = partial(EegSignal, mains_hz)
    if "gaze" in signals:
        from edge.signals.gaze import GazeSignal

        factories["gaze"] = partial(GazeSignal, scans=scans)
    return factories


def load_models(settings: Settings, signals: Sequence[str], *, tolerant: bool = False) -> ModelRegistry:
    return ModelRegistry(
        MODEL_KINDS,
        settings.models.chosen,
        settings.models.allow,
        signals,
        steady_lighting=bool(settings.gaze and settings.gaze.steady_lighting),
        tolerant=tolerant,
    )


def engine_parts(
    settings: Settings, signals: Sequence[str], registry: ModelRegistry
) -> tuple[SignalFactories, EstimatorFactory]:
    options = EstimateOptions(
        signals=tuple(signals),
        steady_lighting=bool(settings.gaze and settings.gaze.steady_lighting),
        queue=settings.queue,
        workload=settings.workload,
        confidence=settings.confidence,
    )
    return (
        build_signals(signals, settings.eeg.mains_hz if settings.eeg else None, scans="gaze-trust" in registry.loaded),
        partial(build_estimators, registry, options),
    )


def build_engine(
    settings: Settings, signals: Sequence[str] | None = None, registry: ModelRegistry | None = None, **options: Any
) -> Engine:
    """`signals` defaults to those of the devices in the settings; `options` go to the Engine."""
    signals = settings.signals if signals is None else signals
    return Engine(
        *engine_parts(settings, signals, registry or load_models(settings, signals)),
        station=settings.station,
        sign_in_s=settings.sign_in_hours * 3600,
        **options,
    )
