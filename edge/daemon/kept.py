"""The latest messages of each topic, kept for consoles that missed them. `confidence` messages outlast a restart."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge.daemon.store import replace_privately
from edge.messages import Confidence
from edge.operators import is_person
from edge.status import Kept
from firmware_bridge.events import Resend

KEPT = 1200  # of each topic: five minutes of `workload`
COMPACT_BYTES = 2_000_000


class KeptMessage(NamedTuple):
    """One message as it was published."""

    run: str
    seq: int
    operator: str | None
    payload: bytes


class _Envelope(msgspec.Struct):
    run: str
    seq: int
    operator: str | None


class MessageLog:
    """The kept messages of one station."""

    def __init__(self, decisions_file: Path) -> None:
        self._topics: dict[str, deque[KeptMessage]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._topics[Confidence.topic].extend(read_decisions(decisions_file))
        self._file = decisions_file

    def add(self, topic: str, message: KeptMessage) -> None:
        self._topics[topic].append(message)
        if topic == Confidence.topic and is_person(message.operator):
            with contextlib.suppress(OSError):  # the state writer reports a full disk
                _append(self._file, message.payload)

    def decisions(self) -> Sequence[KeptMessage]:
        return self._topics[Confidence.topic]

    def ranges(self) -> list[Kept]:
        ranges: list[Kept] = []
        for topic, messages in self._topics.items():
            # Only decisions can be of several runs.
            ends = messages if topic == Confidence.topic or not messages else (messages[0], messages[-1])
            runs: dict[str, Kept] = {}
            for run, seq, _, _ in ends:
                if run not in runs:
                    runs[run] = Kept(run=run, topic=topic, first=seq, last=seq)
                runs[run].last = seq
            ranges += runs.values()
        return ranges

    def asked_for(self, request: Resend) -> list[bytes]:
        """The payloads for the `resent` topic."""
        opening = b'{"topic":%s,' % msgspec.json.encode(request.topic)
        return [
            opening + message.payload[1:]
            for message in self._topics.get(request.topic, ())
            if message.run == request.run and request.first <= message.seq <= request.last
        ]

    def forget(self, operator: str) -> None:
        for topic, messages in self._topics.items():
            self._topics[topic] = deque((each for each in messages if each.operator != operator), KEPT)


def operator_of(payload: bytes | str) -> str | None:
    """Whom a published message is about."""
    return msgspec.json.decode(payload, type=_Envelope).operator


def read_decisions(file: Path) -> Iterator[KeptMessage]:
    """The messages in a file, each once. A line that a crash cut short is passed over."""
    for line in dict.fromkeys(file.read_bytes().splitlines()) if file.exists() else ():
        with contextlib.suppress(ValueError):
            envelope = msgspec.json.decode(line, type=_Envelope)
            yield KeptMessage(envelope.run, envelope.seq, envelope.operator, line)


def _append(file: Path, payload: bytes) -> None:
    """Add a message to a file, which is cut down to the latest when it has grown large."""
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as stream:
        stream.write(b"\n" + payload)
        size = stream.tell()
    if size > COMPACT_BYTES:
        replace_privately(file, b"\n".join(file.read_bytes()[-COMPACT_BYTES // 2 :].splitlines()[1:]))
