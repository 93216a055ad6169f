"""`opstate forget`: erasing one operator here, at every station on the broker, and from the broker itself."""

from __future__ import annotations

import contextlib
import queue
from dataclasses import dataclass, field

from paho.mqtt.client import Client, MQTTMessage

from edge import broker
from edge.commands.send import ask_stations
from edge.daemon.erase import NEAR_MATCH, erase, near_matches
from edge.daemon.name_check import read_status
from edge.daemon.store import Store, become_owner
from edge.messages import ESTIMATES
from edge.settings import Settings
from firmware_bridge import UserError
from firmware_bridge.events import Forget, operator_name

ERASE_TIMEOUT_S = 15.0
QUIET_S = 0.5  # a broker sends what it retains at once


@dataclass
class Erasure:
    """What `forget` did, and what it could not."""

    lines: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # each place where something may be left, and the cure
    near: list[str] = field(default_factory=list)  # each near match of the name
    found: bool = False


def forget(settings: Settings, operator: str) -> Erasure:
    """Erase a person wherever these settings reach."""
    operator, store, erasure = operator_name(operator), Store(settings.state_dir), Erasure()
    idle = {station for station in store.stations() if not store.is_running(station)}
    answered: set[str] = set()
    try:
        with broker.connect(settings.mqtt) as client:
            answered = _forget_on_broker(client, operator, idle, erasure)
    except UserError as error:
        (erasure.lines if settings.mqtt.local else erasure.left).append(f"only this machine is reached: {error}")

    become_owner(settings.state_dir)  # only now, since the broker's password may be root's to read
    erased = erase(store, settings.recordings, operator)
    erasure.found |= bool(erased)
    erasure.lines += [f"erased {operator} from {place}" for place in erased]
    erasure.near += [f"{NEAR_MATCH} {name}" for name in near_matches(store, settings.recordings, operator)]
    for station in sorted(set(store.stations()) - idle - answered):
        erasure.left.append(f"station {station} is running, and may hold messages about them in memory; restart it")
    return erasure


def _forget_on_broker(client: Client, operator: str, idle: set[str], erasure: Erasure) -> set[str]:
    """Send `forget` to each station that the broker knows, clear what it retains, and return who answered."""
    statuses = {name.split("/")[-2]: read_status(payload) for name, payload in _retained(client, ["status"]).items()}
    online = [station for station, status in statuses.items() if status.online]
    # A station that is idle here is erased directly. Its queue is spared an event that would later erase a newcomer.
    acks = ask_stations(client, statuses.keys() - idle, Forget(operator=operator), set(online) - idle, ERASE_TIMEOUT_S)
    for station in sorted(statuses.keys() - idle):
        ack = acks.get(station)
        if ack is None:
            erasure.left.append(f"station {station} did not answer; the broker keeps the request until it is back")
        elif ack.result == "refused":
            erasure.left.append(f"station {station} answered: {ack.reason}")
        else:
            erasure.lines.append(f"station {station} answered: {ack.reason or f'erased {operator}'}")
            erasure.found |= ack.reason is None
            erasure.near += [f"at {station}, {ack.reason}"] * (NEAR_MATCH in (ack.reason or ""))
    if len(statuses) == 1:
        erasure.lines.append("this login sees one station; for a fleet, run this with the console's settings too")
    topics = ["status", "alarm", *(kind.topic for kind in ESTIMATES)]
    for name, payload in _retained(client, topics).items():
        if read_status(payload).operator == operator:
            client.publish(name, b"", qos=1, retain=True).wait_for_publish(ERASE_TIMEOUT_S)
            erasure.found = True
            erasure.lines.append(f"cleared the broker's retained {name}")
    return set(acks)


def _retained(client: Client, topics: list[str]) -> dict[str, bytes]:
    """What the broker retains on these topics of every station."""
    heard: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
    client.on_message = lambda _, __, message: heard.put(message) if message.retain else None
    filters = [broker.topic("+", name) for name in topics]
    client.subscribe([(name, 0) for name in filters])
    retained = {}
    with contextlib.suppress(queue.Empty):
        while True:
            message = heard.get(timeout=QUIET_S)
            retained[message.topic] = bytes(message.payload)
    client.unsubscribe(filters)
    return retained
