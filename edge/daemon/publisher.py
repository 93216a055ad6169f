"""The way out for every estimate and applied event: to the broker, and to the kept messages."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from edge.daemon.kept import KeptMessage, MessageLog
from edge.daemon.outbox import Outbox
from edge.engine import Engine
from edge.messages import Ack, Activity, Confidence, Estimate, as_fields
from firmware_bridge.clock import unix_shift
from firmware_bridge.events import Arrival, Forget, Resend


class Publisher:
    """Encodes each message once, in Unix time."""

    def __init__(self, engine: Engine, outbox: Outbox, decisions_file: Path, decided: Mapping[str, int]) -> None:
        """`decided` is as the last run stored it."""
        self._engine, self._outbox = engine, outbox
        self._activities = 0
        self.kept = MessageLog(decisions_file)
        # A run that was killed may have answered decisions that it had not stored. They will come again.
        self._unstored = [each for each in self.kept.decisions() if each.seq > decided.get(each.run, math.inf)]

    def decided(self) -> dict[str, int]:
        """What a later run needs to tell which of the kept decisions were never stored."""
        earlier = {each.run: each.seq - 1 for each in reversed(self._unstored)}
        return {**earlier, self._engine.run: self._engine.seq.get(Confidence.topic, 0)}

    def expect_no_repeats(self) -> None:
        self._unstored.clear()

    def publish(self, messages: Iterable[Estimate], now: float) -> list[tuple[Estimate, bytes]]:
        """Send estimates, and return each with its payload."""
        sent = []
        repeated = 0
        for message in messages:
            if isinstance(message, Confidence):
                message.seq -= repeated
            if payload := self._earlier_answer(message):
                repeated += 1  # and its `seq` is free for the next
                self._engine.seq[Confidence.topic] -= 1
                self._outbox.put(message, payload, now)
            else:
                payload = msgspec.json.encode(as_fields(message, unix_shift()))
                self._put(message, payload, now)
            sent.append((message, payload))
        return sent

    def announce(self, arrival: Arrival, now: float) -> None:
        """Publish an applied event on `activity`."""
        engine, event, fields = self._engine, arrival.event, msgspec.to_builtins(arrival.event)
        self._activities += 1
        activity = Activity(
            time=round(arrival.time + unix_shift(), 4),
            run=engine.run,
            seq=self._activities,
            station=engine.station,
            operator=None if isinstance(event, Forget) else engine.operator,
            event=event.id,
            type=event.type,
            fields={name: value for name, value in fields.items() if name not in ("type", "id", "time")},
        )
        self._put(activity, msgspec.json.encode(activity), now)

    def resend(self, request: Resend) -> Ack:
        if self._outbox.put_resent(self.kept.asked_for(request)):
            return Ack(type=request.type, id=request.id, result="applied")
        return Ack(type=request.type, id=request.id, result="refused", reason="too much is being sent again; ask later")

    def forget(self, operator: str) -> None:
        self._outbox.forget(operator)
        self.kept.forget(operator)
        self._unstored = [each for each in self._unstored if each.operator != operator]

    def _earlier_answer(self, message: Estimate) -> bytes | None:
        """The message that already answered this decision, so that it is sent as the same message and not a second."""
        for earlier in self._unstored if isinstance(message, Confidence) else ():
            if (earlier.operator, msgspec.json.decode(earlier.payload)["event"]) == (message.operator, message.event):
                self._unstored.remove(earlier)
                return earlier.payload
        return None

    def _put(self, message: Estimate | Activity, payload: bytes, now: float) -> None:
        self.kept.add(message.topic, KeptMessage(message.run, message.seq, message.operator, payload))
        self._outbox.put(message, payload, now)
