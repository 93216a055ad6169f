"""From settings to an engine: the same for `run`, `replay` and training."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from edge.engine import Engine, EstimatorFactory, SignalFactories
from edge.estimators.registry import MODEL_KINDS, Options, build_estimators
from edge.estimators.shelf import Shelf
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


def load_shelf(settings: Settings, signals: Sequence[str]) -> Shelf:
    return Shelf(MODEL_KINDS, settings.models.chosen, settings.models.allow, signals)


def engine_parts(settings: Settings, signals: Sequence[str], shelf: Shelf) -> tuple[SignalFactories, EstimatorFactory]:
    options = Options(
        signals=tuple(signals),
        steady_lighting=bool(settings.gaze and settings.gaze.steady_lighting),
        queue=settings.queue,
        decisions=settings.confidence,
    )
    return (
        build_signals(signals, settings.eeg.mains_hz if settings.eeg else None, scans="gaze-trust" in shelf.loaded),
        partial(build_estimators, shelf, options),
    )


def build_engine(
    settings: Settings, signals: Sequence[str] | None = None, shelf: Shelf | None = None, **options: Any
) -> Engine:
    """`signals` defaults to those of the devices in the settings; `options` go to the Engine."""
    signals = settings.signals if signals is None else signals
    return Engine(
        *engine_parts(settings, signals, shelf or load_shelf(settings, signals)),
        station=settings.station,
        sign_in_s=settings.sign_in_hours * 3600,
        **options,
    )
