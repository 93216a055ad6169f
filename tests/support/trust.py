"""An engine that runs the trust estimator alone."""

from functools import cache

from edge.engine import Engine
from edge.estimates.models import ModelRegistry
from edge.estimates.trust import estimator as trust
from edge.signals.gaze import GazeSignal
from firmware_bridge.events import Arrival

SIMULATED_FOREST = {"gaze-trust": "gaze-trust-simulated"}


@cache
def _shelf(chosen, allow):
    return ModelRegistry(trust.MODEL_KINDS, dict(chosen), allow, ("gaze",))


def trust_engine(chosen=None, *, allowed=True):
    chosen = chosen or {}
    registry = _shelf(tuple(chosen.items()), tuple(chosen.values()) if allowed else ())
    return Engine({"gaze": GazeSignal}, lambda: [trust.TrustEstimator(registry)])


def answers(events, engine=None, topic="trust"):
    """The message on one topic that follows each event."""
    engine = engine or trust_engine()
    return [m for event in events for m in engine.apply(Arrival.at(0.0, event))[1] if m.topic == topic]
