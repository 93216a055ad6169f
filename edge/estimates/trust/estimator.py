"""Trust in the automation and self-confidence, from trials, reports and gaze."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import msgspec

from edge.estimates.base import Estimator
from edge.estimates.cards import Model
from edge.estimates.models import ModelKind, ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.estimates.trust.calibration import Calibration, Reliability, ReliabilityProfile
from edge.estimates.trust.coupled import CoupledFilter, CoupledModel, CoupledProfile
from edge.estimates.trust.dynamics import DynamicsFilter, DynamicsProfile, TrustDynamics
from edge.estimates.trust.forest import GazeForest
from edge.estimates.trust.kalman import SELF_CONFIDENCE, TRUST
from edge.estimates.trust.scales import ratings_of
from edge.messages import Estimate, SelfConfidence, Trust
from edge.signals.base import Frame
from edge.signals.gaze import GAZE_FEATURES
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Arrival, Report, Trial

GAZE_LASTS_S = 5.0  # after the last usable window; long enough to bridge a glance away
LAPSE_SLACK_S = 1.0  # lets the message without gaze arrive before the one with it expires
FRAME_WEIGHT = 0.5  # of a window beside a trial, in changing the calibration: windows overlap


def _load_forest(model: Model) -> GazeForest:
    model.require_features(GAZE_FEATURES)
    return GazeForest(model)


DYNAMICS = ModelKind("trust-dynamics", "trust-dynamics", TrustDynamics.load)
COUPLED = ModelKind("coupled", "coupled", CoupledModel.load)
GAZE = ModelKind("gaze-trust", None, _load_forest, signal="gaze")
MODEL_KINDS: tuple[ModelKind[Any], ...] = (DYNAMICS, COUPLED, GAZE)


@dataclass
class _Gaze:
    """The latest gaze evidence. It has a calibration of its own, so that it leaves no trace when it lapses."""

    features: Floats
    lapses: float
    calibration: Calibration
    trust: float | None = None  # as corrected


class TrustProfile(msgspec.Struct, kw_only=True):
    version: int = 2
    dynamics: DynamicsProfile | None
    coupled: CoupledProfile | None
    reliability: ReliabilityProfile
    calibration: Calibration
    evidence: list[str]


class TrustEstimator(Estimator):
    name = "trust"
    Profile = TrustProfile

    def __init__(self, registry: ModelRegistry, options: EstimateOptions | None = None) -> None:
        self._registry = registry
        dynamics, coupled = registry.get(DYNAMICS), registry.get(COUPLED)
        self._person = DynamicsFilter(dynamics) if dynamics else None
        self._coupled = CoupledFilter(coupled) if coupled else None
        self._forest = registry.get(GAZE)
        self._withheld = registry.withheld.get(DYNAMICS.name)
        self._labels = {
            kind: registry.loaded[kind.name].model.label for kind in MODEL_KINDS if kind.name in registry.loaded
        }
        self._reliability = Reliability()
        self._calibration = Calibration()
        self._gaze: _Gaze | None = None
        self._evidence: set[str] = set()  # of both ratings, since what bears on one bears on the other
        self._resumed: TrustProfile | None = None  # keeps what was learnt with a model that is now off

    def on_event(self, arrival: Arrival) -> Sequence[Estimate]:
        event = arrival.event
        if not isinstance(event, Trial | Report):
            return ()
        self._lapse(arrival.arrived)
        if isinstance(event, Trial):
            self._on_trial(event)
        else:
            self._on_report(event)
        return [self._trust(arrival.time), self._self_confidence(arrival.time)]

    def on_frame(self, frame: Frame) -> Sequence[Estimate]:
        # Gaze speaks of trust against the reliability, so it says nothing until an outcome has come.
        usable = self._forest and self._person and self._reliability.outcomes
        if frame.kind != GAZE.name or frame.values is None or not usable:
            return ()
        calibration = self._gaze.calibration if self._gaze else copy(self._calibration)
        self._gaze = _Gaze(frame.values, frame.time + GAZE_LASTS_S, calibration)
        self._weigh_gaze(FRAME_WEIGHT)
        return [self._trust(frame.time)]

    def tick(self, now: float) -> Sequence[Estimate]:
        return [self._trust(now)] if self._lapse(now) else ()

    def current(self, now: float) -> Sequence[Estimate]:
        self._lapse(now)
        return [self._trust(now), self._self_confidence(now)]

    def profile(self) -> TrustProfile:
        return TrustProfile(
            dynamics=self._person.profile() if self._person else getattr(self._resumed, "dynamics", None),
            coupled=self._coupled.profile() if self._coupled else getattr(self._resumed, "coupled", None),
            reliability=self._reliability.profile(),
            calibration=copy(self._calibration),
            evidence=sorted(self._evidence),
        )

    def resume(self, profile: TrustProfile) -> None:
        dynamics, coupled = self._registry.get(DYNAMICS), self._registry.get(COUPLED)
        self._person = DynamicsFilter(dynamics, profile.dynamics) if dynamics else None
        self._coupled = CoupledFilter(coupled, profile.coupled) if coupled else None
        self._reliability.resume(profile.reliability)
        self._calibration, self._evidence, self._resumed = profile.calibration, set(profile.evidence), profile

    def _on_trial(self, trial: Trial) -> None:
        if trial.automation_correct is not None:
            self._reliability.on_outcome(trial.automation_correct)
        if trial.automation_correct is not None or trial.correct is not None:
            self._evidence.add("outcomes")
        if trial.relied is not None:
            self._evidence.add("reliance")
        if self._coupled:
            self._coupled.on_trial(trial)
        if self._person:
            self._person.on_trial(trial)
            self._calibrate(self._person)

    def _on_report(self, report: Report) -> None:
        ratings = ratings_of(report)
        if ratings == (None, None):
            return
        self._evidence.add("reports")
        if self._coupled:
            self._coupled.on_report(msgspec.structs.replace(report, trust=ratings[TRUST]))
        if self._person:
            self._person.on_report(ratings)
            self._calibrate(self._person)

    def _calibrate(self, person: DynamicsFilter) -> None:
        self._calibration.update(person.forecasts[TRUST].value, self._reliability)
        self._weigh_gaze(1.0)

    def _weigh_gaze(self, weight: float) -> None:
        gaze = self._gaze
        if gaze is None:
            return
        gaze.trust = None
        if self._forest and self._person:
            value, variance, *_ = self._person.forecasts[TRUST]
            gaze.trust = self._forest.correct(value, variance, gaze.features, self._reliability.value)
        if gaze.trust is not None and weight:
            gaze.calibration.update(gaze.trust, self._reliability, weight)

    def _lapse(self, now: float) -> bool:
        """Drop gaze evidence that has grown old, and say whether there was any."""
        if self._gaze is None or now < self._gaze.lapses:
            return False
        self._gaze = None
        return True

    def _trust(self, time: float) -> Trust:
        message = Trust(time=time, reliability=self._reliability.value if self._reliability.outcomes else None)
        self._fill(message, TRUST)
        if self._coupled:
            message.p_high, message.p_rely = self._coupled.p_trust_high, self._coupled.p_rely
        if self._person is None:
            return message
        message.p_rely, message.calibration = self._person.p_rely, self._calibration.call
        if self._gaze and self._gaze.trust is not None:
            message.value, message.interval = (
                self._gaze.trust,
                self._person.forecasts[TRUST]._replace(value=self._gaze.trust).interval,
            )
            message.calibration, message.expires = self._gaze.calibration.call, self._gaze.lapses + LAPSE_SLACK_S
            message.evidence += ("gaze",)
            message.models += (self._labels[GAZE],)
        return message

    def _self_confidence(self, time: float) -> SelfConfidence:
        message = SelfConfidence(time=time, p_high=self._coupled.p_self_confidence_high if self._coupled else None)
        self._fill(message, SELF_CONFIDENCE)
        return message

    def _fill(self, message: Trust | SelfConfidence, rating: int) -> None:
        message.evidence = tuple(sorted(self._evidence))
        message.models = tuple(label for kind, label in self._labels.items() if kind is not GAZE)
        if self._person is None:
            message.reason, message.detail = "no_model", self._withheld
        else:
            forecast = self._person.forecasts[rating]
            message.value, message.interval = forecast.value, forecast.interval
