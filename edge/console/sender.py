"""Sending one event and hearing what became of it."""

from __future__ import annotations

import contextlib
import queue
import secrets
import threading
from collections.abc import Sequence
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from edge.broker import topic
from edge.messages import Ack
from firmware_bridge import UserError
from firmware_bridge.events import Event, convert_event, decode_event

ACK_TIMEOUT_S = 5.0
_one_at_a_time = threading.Lock()  # paho keeps one callback for a topic


def event_from_words(first: str, fields: Sequence[str]) -> Event:
    """From a JSON object, or from a type and `field=value` words."""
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


def send_event(client: Client, station: str, event: Event) -> Ack:
    """Publish through a running client. An event without an id is given one, by which its ack is known."""
    if event.id is None:
        event = msgspec.structs.replace(event, id=secrets.token_hex(4))
    acks: queue.SimpleQueue[Ack] = queue.SimpleQueue()

    def hear(_: Client, __: Any, message: MQTTMessage) -> None:
        with contextlib.suppress(ValueError):
            ack = msgspec.json.decode(message.payload, type=Ack)
            if (ack.type, ack.id) == (event.type, event.id):
                acks.put(ack)

    ack_topic = topic(station, Ack.topic)
    try:
        with _one_at_a_time:
            client.message_callback_add(ack_topic, hear)
            client.subscribe(ack_topic, 1)
            client.publish(topic(station, "events"), msgspec.json.encode(event), qos=1)
            try:
                return acks.get(timeout=ACK_TIMEOUT_S)
            finally:
                client.unsubscribe(ack_topic)
    except queue.Empty:
        raise UserError(
            f"no ack from station {station} in {ACK_TIMEOUT_S:g} s; check its name and that `opstate run` is going "
            "(the broker keeps the event for a station that has run before)"
        ) from None
