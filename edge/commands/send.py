"""`opstate send`: one event from the command line, and its ack."""

from __future__ import annotations

import contextlib
import queue
import secrets
import time
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from edge.broker import topic
from edge.messages import Ack
from firmware_bridge import UserError
from firmware_bridge.events import Event, convert_event, decode_event

ACK_TIMEOUT_S = 5.0


def event_from_words(first: str, fields: Sequence[str]) -> Event:
    """An event from a JSON object, or from a type and `field=value` words."""
    if first.lstrip().startswith("{") and not fields:
        return decode_event(first)
    table: dict[str, Any] = {"type": first}
    for word in fields:
        name, equals, value = word.partition("=")
        if not equals:
            raise UserError(f"write each field as name=value, such as operator=op-17, not {word!r}")
        table[name] = None if value == "null" else value
        if value.startswith(("{", "[")):
            with contextlib.suppress(ValueError):
                table[name] = msgspec.json.decode(value)
    return convert_event(table)


def ask_stations(
    client: Client, stations: Collection[str], event: Event, awaited: Collection[str], timeout_s: float = ACK_TIMEOUT_S
) -> dict[str, Ack]:
    """Send an event once to each station, and return the acks so far once the `awaited` answer or time is up."""
    if event.id is None:  # by which its ack is known
        event = msgspec.structs.replace(event, id=secrets.token_hex(4))
    heard: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
    client.on_message = lambda _, __, message: heard.put(message)
    published = []
    for station in stations:
        client.subscribe(topic(station, Ack.topic), 1)
        published.append(client.publish(topic(station, "events"), msgspec.json.encode(event), qos=1))
    acks: dict[str, Ack] = {}
    deadline = time.monotonic() + timeout_s
    with contextlib.suppress(queue.Empty):
        while not acks.keys() >= set(awaited):
            message = heard.get(timeout=max(deadline - time.monotonic(), 0))
            with contextlib.suppress(ValueError):
                ack = msgspec.json.decode(message.payload, type=Ack)
                if (ack.type, ack.id) == (event.type, event.id):
                    acks[message.topic.split("/")[-2]] = ack
    for each in published[-1:]:
        each.wait_for_publish(timeout_s)
    return acks
