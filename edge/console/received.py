"""The stations' messages as a console receives them: the topics to follow, and their decoding."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import msgspec

from edge.broker import topic as full_topic
from edge.desk.messages import DeskPresence
from edge.messages import ESTIMATES, Ack, Activity, Confidence, Estimate, Workload
from edge.status import Status

RESENT = "resent"
SHOWN = tuple(kind.topic for kind in ESTIMATES if kind is not Confidence)  # the topics that hold until replaced
_KINDS: tuple[Any, ...] = (*ESTIMATES, Activity, Status, Ack, DeskPresence)
_DECODERS = {kind.topic: msgspec.json.Decoder(kind) for kind in _KINDS}


class Offline(msgspec.Struct):
    """The `status` of a station that has ended or been cut off."""

    online: Literal[False]


class _Resent(msgspec.Struct):
    """The field that a message on `resent` has beside its own."""

    topic: str


class Received(NamedTuple):
    """One decoded MQTT message. A `message` of None is a cleared retained topic."""

    station: str
    topic: str  # of a resent message, the original one
    message: Any
    payload: bytes
    retained: bool


def subscriptions(station: str, *, stored: bool) -> dict[str, int]:
    """The topics to follow, with their QoS. For a history, the broker is to hold what must not be missed."""
    names = [*_DECODERS, RESENT] if stored else [Status.topic, DeskPresence.topic, Confidence.topic, *SHOWN, RESENT]
    passing = (Status.topic, Workload.topic, Ack.topic, DeskPresence.topic, RESENT)
    return {full_topic(station, name): int(stored and name not in passing) for name in names}


def decode(name: str, payload: bytes | bytearray, retained: bool = False) -> Received | None:
    """None for a message that is not one of a station's."""
    _, _, station, topic = name.split("/", 3)
    payload = bytes(payload)
    if not payload:
        return Received(station, topic, None, payload, retained)
    try:
        if topic == RESENT:
            topic = msgspec.json.decode(payload, type=_Resent).topic
        try:
            message = _DECODERS[topic].decode(payload)
        except msgspec.ValidationError:
            if topic != Status.topic:
                raise
            message = msgspec.json.decode(payload, type=Offline)
    except (KeyError, ValueError, RecursionError):
        return None
    if isinstance(message, Estimate) and message.valid == (getattr(message, "value", None) is None):
        return None
    if isinstance(message, Estimate | Activity | Status) and not _storable(message):
        return None
    return Received(station, topic, message, payload, retained)


def _storable(message: Estimate | Activity | Status) -> bool:
    """Whether its time is a date, and its numbers fit in SQLite and JavaScript."""
    if isinstance(message, Status):
        seqs = [seq for kept in message.kept for seq in (kept.first, kept.last)]
    else:
        seqs = [message.seq]
    return 0 <= message.time < 1e11 and all(0 <= seq < 2**53 for seq in seqs)
