"""The way of every sample and event through the engine, to the broker, the LSL outlet and the recording."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping

from edge import __version__
from edge.daemon.configuration import Configuration
from edge.daemon.erase import NEAR_MATCH, erase, near_matches
from edge.daemon.outlet import Outlet
from edge.daemon.publisher import Publisher
from edge.daemon.recorder import Recorder
from edge.daemon.sitting import StoredSitting
from edge.daemon.state_writer import StateWriter
from edge.daemon.store import StationState, Store
from edge.engine import SITTING_S, Engine
from edge.messages import Ack, Confidence, Estimate
from edge.operators import is_person
from edge.recordings import RecordingContext, estimate_settings
from firmware_bridge.chunks import Chunk, Tick
from firmware_bridge.events import Arrival, Baseline, EventError, Forget, Marker, Operator

log = logging.getLogger(__name__)


class Pipeline:
    """The engine and its outputs. Every change of operator is noticed here, whatever its cause."""

    def __init__(
        self,
        configuration: Configuration,
        engine: Engine,
        sitting: StoredSitting,
        store: Store,
        writer: StateWriter,
        publisher: Publisher,
        on_new_operator: Callable[[float], None],
    ) -> None:
        self.configuration, self._engine, self._sitting = configuration, engine, sitting
        self._store, self._writer, self._publisher = store, writer, publisher
        self._on_new_operator = on_new_operator
        self._operator = engine.operator  # whose recording is open
        settings = configuration.settings
        self.recorder = Recorder(settings.recording, settings.recordings, store)
        self.outlet = Outlet(settings)

    def start(self, saved: StationState, now: float) -> None:
        """Carry on from the last run's recording, and send the retained topics afresh."""
        if saved.recording:
            same_sitting = is_person(self._operator) and now - saved.time <= SITTING_S
            self.recorder.resume(saved.recording, same_sitting=same_sitting)
        self._emit(self._engine.tick(now), now)
        self._begin_file(now)
        self._emit(self._engine.current(now), now)

    def push(self, item: Chunk | Marker, now: float) -> None:
        self.recorder.write(item)
        if not isinstance(item, Marker):
            self._emit(self._engine.push(item), now)

    def tick(self, now: float) -> None:
        self.recorder.write(Tick(now))
        self._emit(self._engine.tick(now), now)
        if self.recorder.step(now) and is_person(self._operator) and not self._is_resting():
            self._begin_file(now)

    def take(self, content: Arrival | EventError) -> Ack:
        """Apply an event, or refuse one that could not be read."""
        now = time.monotonic()
        if isinstance(content, Arrival):
            try:
                return self._apply(content, now)
            except Exception as error:  # else the broker would bring the same event to every restart
                log.exception("an event could not be applied")
                content = EventError(f"internal error: {error}", content.event.type, content.event.id)
        reason = str(content)
        if content.type == "operator" and is_person(self._operator):  # someone else may have sat down
            self.sign_out(now)
            reason += ". Nobody is signed in now"
        return Ack(type=content.type, id=content.id, result="refused", reason=reason)

    def sign_out(self, now: float) -> None:
        self._emit(self._engine.sign_out(now), now)

    def flush(self, now: float) -> None:
        self._emit(self._engine.flush(now), now)

    def use(self, configuration: Configuration, now: float) -> None:
        """Go on with other models, in a new file."""
        self.flush(now)
        self._engine.use(configuration.estimators)
        self.configuration = configuration
        self._emit(self._engine.current(now), now)
        self._begin_file(now)

    def models(self) -> dict[str, str | None]:
        return self.configuration.registry.for_operator(self._operator).labels()

    def unproven_models(self) -> list[str]:
        return [loaded.model.label for loaded in self.configuration.registry.loaded.values() if loaded.allowed]

    def close(self) -> None:
        self.recorder.end()
        self.outlet.close()

    def _apply(self, arrival: Arrival, now: float) -> Ack:
        event, seq = arrival.event, dict(self._engine.seq)
        ack, messages = self._engine.apply(arrival)
        sent = self._publish(messages, now)
        if self._engine.operator != self._operator:
            self.recorder.write_published(sent)  # the last about the person who leaves
            seq |= {message.topic: message.seq for message in messages if message.operator != self._engine.operator}
            self._change_operator(now, seq)
        if isinstance(event, Forget):
            ack = self._forget(event.operator, ack)
        elif ack.result == "applied":
            self.recorder.write(arrival)
        self.recorder.write_published(sent)
        if ack.result == "applied":
            self._writer.mark_dirty()
            self._publisher.announce(arrival, now)
            if isinstance(event, Baseline):
                self._sitting.ask_rest(event.duration_s)
        return ack

    def _emit(self, messages: list[Estimate], now: float) -> None:
        """Publish and record messages that no applied event caused."""
        if messages:
            self.recorder.write_published(self._publish(messages, now))
            if any(isinstance(message, Confidence) for message in messages):
                self._writer.mark_dirty()
        if self._engine.operator != self._operator:
            self._change_operator(now, self._engine.seq)

    def _publish(self, messages: list[Estimate], now: float) -> list[tuple[Estimate, bytes]]:
        sent = self._publisher.publish(messages, now)
        for message in messages:
            self.outlet.publish(message)
        return sent

    def _change_operator(self, now: float, seq: Mapping[str, int]) -> None:
        self.recorder.write(Arrival.at(now, Operator(operator=None)))
        self.recorder.end()
        self._operator = self._engine.operator
        self._begin_file(now, seq)
        self._writer.mark_dirty(urgent=True)
        self._on_new_operator(now)

    def _forget(self, operator: str, ack: Ack) -> Ack:
        self._publisher.forget(operator)
        self._writer.mark_dirty(urgent=True)
        recordings = self.configuration.settings.recordings
        try:
            self._writer.wait()  # a write under way may hold them
            erased = erase(self._store, recordings, operator)
        except OSError as error:
            ack.result, ack.reason = "refused", f"not everything could be erased ({error.strerror})"
            return ack
        if not erased:
            near = near_matches(self._store, recordings, operator)
            ack.reason = "nothing was stored under that name" + (f"; {NEAR_MATCH} {near[0]}" if near else "")
        return ack

    def _begin_file(self, now: float, seq: Mapping[str, int] | None = None) -> None:
        engine, settings = self._engine, self.configuration.settings
        if not settings.recording.enabled or not is_person(engine.operator):
            return
        context = RecordingContext(
            opstate=__version__,
            station=engine.station,
            run=engine.run,
            operator=engine.operator,
            seq=dict(engine.seq if seq is None else seq),
            signals=settings.signals,
            settings=estimate_settings(settings),
            models=self.models(),
            profile=engine.profile(),
            baselines=self._sitting.baselines(),
            standing=list(engine.standing.values()),
        )
        self.recorder.begin(context, now)
        if self.recorder.state == "on":
            self._writer.mark_dirty(urgent=True)  # a restart must know the file before it holds an event

    def _is_resting(self) -> bool:
        return any(signal.status().baseline.state == "taking" for signal in self._engine.signals.values())
