"""The `confidence` message: exactly one for each decision, from the best evidence that there is for it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge.estimates.base import Estimator
from edge.estimates.cards import Model, read_model
from edge.estimates.confidence.decisions import DecisionTracker, Observed
from edge.estimates.confidence.epochs import PowerProfile
from edge.estimates.confidence.features import EPOCH_FEATURES
from edge.estimates.confidence.reaction_time import PARAMETER_FILE, SLOWNESS_FEATURES, Agreement, ReactionTimeModel
from edge.estimates.confidence.site import SiteModel
from edge.estimates.models import ModelKind, ModelRegistry
from edge.estimates.options import EstimateOptions
from edge.messages import Confidence
from firmware_bridge.events import Arrival, Decision, Prompt, Report

SHIPPED = "confidence"
PAST_VALUES = 200  # a review rate of 5% then rests on ten of them
MAX_UNREPORTED = 256  # how many decisions back a report may refer

_NO_EEG = "the station has no EEG"
_NO_TIME = "the decision has no `reaction_time_s`, and no `prompt` with its id tells how long it took"
_CONTRADICTED = (
    "this person's confidence reports contradict the model of reaction time; "
    "train one for this task with opstate-train confidence"
)


class ConfidenceModels(NamedTuple):
    """The model that the settings name and, where that is a site's own, the shipped one behind it."""

    reaction_time: ReactionTimeModel
    reaction_time_label: str
    site: SiteModel | None = None
    site_label: str = ""


def build_models(model: Model) -> ConfidenceModels:
    model.require_features(SLOWNESS_FEATURES)
    if PARAMETER_FILE in model.files:
        return ConfidenceModels(msgspec.json.decode(model.files[PARAMETER_FILE], type=ReactionTimeModel), model.label)
    site = SiteModel(model.files)
    if site.definition.eeg:
        model.require_features(EPOCH_FEATURES)
    return build_models(read_model(SHIPPED))._replace(site=site, site_label=model.label)


CONFIDENCE = ModelKind("confidence", SHIPPED, build_models)
MODEL_KINDS: tuple[ModelKind[Any], ...] = (CONFIDENCE,)


class ConfidenceProfile(msgspec.Struct, kw_only=True):
    version: int = 2
    log_reaction_times: list[float]
    power: PowerProfile | None
    ratings: list[list[float]]
    contradicted: bool
    values: dict[str, list[float]]


class ConfidenceEstimator(Estimator):
    name = "confidence"
    Profile = ConfidenceProfile

    def __init__(self, registry: ModelRegistry, options: EstimateOptions) -> None:
        signals = options.signals
        self._models = registry.get(CONFIDENCE)
        self._withheld = registry.withheld.get(CONFIDENCE.name)
        self._review_rate = options.confidence.review_rate
        eeg = self._models.site.definition.eeg if self._models and self._models.site else None
        self._lacks_eeg = eeg is not None and "eeg" not in signals
        self._tracker = DecisionTracker(eeg.channels, eeg.locks) if eeg and "eeg" in signals else DecisionTracker()
        self._agreement = Agreement()
        self._unreported: dict[str, float | None] = {}  # a decision's id as text -> its slowness
        self._values: dict[str, deque[float]] = {}  # a model's label -> its latest values for this person

    def on_event(self, arrival: Arrival) -> Sequence[Confidence]:
        event = arrival.event
        if isinstance(event, Prompt):
            self._tracker.prompt(event.id, arrival)
        elif isinstance(event, Report) and event.confidence is not None:
            self._learn(event.decision, event.confidence)
        elif isinstance(event, Decision):
            overdue = self.tick(arrival.arrived)  # a recording has no ticks once its signal has ended
            observed = self._tracker.decide(event, arrival)
            self._await_report(observed)
            return overdue if observed.waiting else [*overdue, self._answer(observed)]
        return ()

    def on_block(self, block: Any) -> Sequence[Confidence]:
        if block.kind != "eeg":
            return ()
        return [self._answer(observed) for observed in self._tracker.push(block)]

    def tick(self, now: float) -> Sequence[Confidence]:
        return [self._answer(observed) for observed in self._tracker.settle(now)]

    def flush(self, now: float) -> Sequence[Confidence]:
        return [self._answer(observed) for observed in self._tracker.flush()]

    def profile(self) -> ConfidenceProfile:
        return ConfidenceProfile(
            log_reaction_times=list(self._tracker.times.past),
            power=self._tracker.cutter.profile(),
            ratings=[list(pair) for pair in self._agreement.pairs],
            contradicted=self._agreement.contradicted,
            values={label: list(values) for label, values in self._values.items()},
        )

    def resume(self, profile: ConfidenceProfile) -> None:
        self._tracker.times.past.extend(profile.log_reaction_times)
        self._tracker.cutter.resume(profile.power)
        self._agreement = Agreement(profile.ratings, profile.contradicted)
        labels = (self._models.reaction_time_label, self._models.site_label) if self._models else ()
        self._values = {label: deque(past, PAST_VALUES) for label, past in profile.values.items() if label in labels}

    def _await_report(self, observed: Observed) -> None:
        self._unreported.pop(str(observed.id), None)
        self._unreported[str(observed.id)] = None if observed.opted_out else observed.behaviour.slowness
        if len(self._unreported) > MAX_UNREPORTED:
            del self._unreported[next(iter(self._unreported))]

    def _learn(self, decision: str | int | None, reported: float) -> None:
        """A report that names no decision is about the latest. Only the first report of a decision counts."""
        id = next(reversed(self._unreported), "") if decision is None else str(decision)
        slowness = self._unreported.get(id)
        if slowness is not None:
            self._unreported[id] = None
            self._agreement.add(slowness, reported)

    def _answer(self, observed: Observed) -> Confidence:
        message = Confidence(time=observed.time, event=observed.id)
        if self._models is None:
            message.reason, message.detail = "no_model", self._withheld
        elif observed.opted_out:  # this is what "not confident" means, so there is nothing to estimate
            message.value, message.review, message.evidence = 0.0, True, ("opted_out",)
        else:
            if self._models.site:
                self._by_site(message, observed, self._models.site, self._models.site_label)
            if message.value is None:
                self._by_reaction_time(message, observed, self._models)
        return message

    def _by_site(self, message: Confidence, observed: Observed, site: SiteModel, label: str) -> None:
        """Give the message its value, or the `detail` of why this model has none."""
        coding = site.definition.behaviour
        evidence = ("eeg",) * bool(observed.epochs) + coding.evidence(observed.behaviour)
        message.detail = _NO_EEG if self._lacks_eeg else observed.fault
        lacks_time = coding.usual_time_s is not None and observed.behaviour.reaction_time_s is None
        if message.detail or lacks_time or not evidence:
            return
        power = np.array([[epoch.power for epoch in observed.epochs]])
        wave = np.array([[epoch.wave for epoch in observed.epochs]])
        values = site(np.array([coding.row(observed.behaviour)]), power, wave)
        if values is not None:
            self._give(message, float(values[0]), evidence, label)

    def _by_reaction_time(self, message: Confidence, observed: Observed, models: ConfidenceModels) -> None:
        slowness = observed.behaviour.slowness
        if slowness is None:
            message.reason, message.detail = "no_evidence", _NO_TIME
        elif self._agreement.contradicted:
            message.reason, message.detail = "no_model", message.detail or _CONTRADICTED
        else:
            self._give(message, models.reaction_time(slowness), ("reaction_time",), models.reaction_time_label)

    def _give(self, message: Confidence, value: float, evidence: tuple[str, ...], label: str) -> None:
        """Models differ in scale, so a value is ranked for review only among those of the same model."""
        past = self._values.setdefault(label, deque(maxlen=PAST_VALUES))
        past.append(value)
        rank = sum((each < value) + 0.5 * (each == value) for each in past) / len(past)
        message.value, message.review = value, rank < self._review_rate
        message.evidence, message.models = evidence, (label,)
