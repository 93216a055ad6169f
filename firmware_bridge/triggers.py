"""From trigger codes and plain markers to events."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.events import Arrival, Decision, Event, EventError, Prompt, Report, convert_event
from firmware_bridge.settings import TriggerSettings

_PAUSE_S = 0.1  # longer than the bursts in which a sampled channel comes


class Triggers:
    """The [triggers] section at work. One serves all the sources of a station or a recording, from one thread.

    A code carries no id, so each prompt gets a new one, the decision that follows shares it, and a report of
    confidence refers to the last decision.
    """

    def __init__(self, settings: TriggerSettings) -> None:
        self._events = {
            _key(code): [_template(code, fields) for fields in (entry if isinstance(entry, list) else [entry])]
            for code, entry in settings.items()
        }
        self._open_prompt: str | None = None
        self._last_decision: str | None = None

    def __bool__(self) -> bool:
        return bool(self._events)

    def arrivals(self, code: float | str, time: float, arrived: float | None = None) -> list[Arrival]:
        """The events that a code or a marker's text stands for: none, unless the settings name it."""
        key = _key(code)
        return [
            Arrival(self._identify(event, f"{key[:64]}@{time:.3f}"), time, time if arrived is None else arrived)
            for event in self._events.get(key, ())
        ]

    def _identify(self, event: Event, new_id: str) -> Event:
        if isinstance(event, Prompt):
            self._open_prompt = new_id
            return msgspec.structs.replace(event, id=new_id)
        if isinstance(event, Decision):
            self._last_decision, self._open_prompt = self._open_prompt or new_id, None
            return msgspec.structs.replace(event, id=self._last_decision)
        if isinstance(event, Report) and event.confidence is not None:
            return msgspec.structs.replace(event, decision=self._last_decision)
        return event


class TriggerChannel:
    """Finds the codes in a sampled trigger channel, under any chunking. A code starts where the value changes to it."""

    def __init__(self) -> None:
        self._last: float | None = None  # what is held at the first sample began at an unknown time, and is no onset

    def onsets(self, times: Floats, values: NDArray[Any]) -> list[tuple[float, int]]:
        """The (time, code) of each change to a value other than 0."""
        if not len(values):
            return []
        codes = np.rint(np.where(np.isfinite(values), values, 0))
        before = np.concatenate([codes[:1] if self._last is None else [self._last], codes[:-1]])
        self._last = codes[-1]
        return [(float(times[index]), int(codes[index])) for index in np.flatnonzero((codes != before) & (codes != 0))]


class SampledMarkers(TriggerChannel):
    """Numeric markers that declare a rate: a trigger channel, or single codes from a program that has to state one."""

    def __init__(self, rate_hz: float) -> None:
        super().__init__()
        self._pause_s = max(_PAUSE_S, 2 / rate_hz)
        self._newest = -np.inf

    def onsets(self, times: Floats, values: NDArray[Any]) -> list[tuple[float, int]]:
        """A pause counts as a return to 0."""
        pauses = np.flatnonzero(np.diff(times, prepend=self._newest) > self._pause_s)
        self._newest = times[-1] if len(times) else self._newest
        return super().onsets(np.insert(times, pauses, times[pauses]), np.insert(values, pauses, 0))


def _key(code: float | str) -> str:
    """7, 7.0 and "007" are one code, and so are "S  1" and "s 1"."""
    try:
        return f"{float(code):.15g}"
    except ValueError:
        return " ".join(str(code).casefold().split())


def _template(code: str, entry: str | dict[str, Any]) -> Event:
    fields = {"type": entry} if isinstance(entry, str) else entry
    if fields.keys() & {"id", "time"}:
        raise UserError(f"[triggers] {code}: leave out `id` and `time`, which are set when the code comes")
    try:
        return convert_event({**fields, "id": "unset"} if fields.get("type") in ("prompt", "decision") else fields)
    except EventError as error:
        raise UserError(f"[triggers] {code}: {error}") from None
