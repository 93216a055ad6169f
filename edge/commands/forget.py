"""`opstate forget`: erasing one operator here, at every station on the broker, and from the broker itself."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from paho.mqtt.client import Client, MQTTMessage

from edge import broker
from edge.commands.send import ask_stations
from edge.console.history import erase_operator
from edge.daemon.erase import NEAR_MATCH, erase, near_matches
from edge.daemon.name_check import read_status
from edge.daemon.store import Store, become_owner
from edge.messages import ESTIMATES
from edge.settings import Settings
from edge.status import PERIOD_S
from firmware_bridge import UserError
from firmware_bridge.events import Forget, operator_name

ERASE_TIMEOUT_S = 15.0
RETAINED_S = 0.7  # a broker sends what it retains at once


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
    here = set(store.stations())
    idle = {station for station in here if not store.is_running(station)}
    answered: set[str] = set()
    try:
        with broker.connect(settings.mqtt) as client:
            # An idle station that shares its folder is erased directly. Were it asked too, it would later erase a
            # newcomer of that name who had signed in at one of the others.
            spared = idle if len(here) > 1 else set()
            answered = _ask_stations(client, settings.station, operator, idle, spared, erasure)
            _clear_retained(client, settings.station, operator, erasure)
    except UserError as error:
        no_broker = settings.mqtt.local and not isinstance(error, broker.LoginRefusedError)
        (erasure.lines if no_broker else erasure.left).append(f"only this machine is reached: {error}")

    become_owner(settings.state_dir)  # only now, since the broker's password may be root's to read
    erased = erase(store, settings.recordings, operator) + erase_operator(settings.state_dir, operator)
    erasure.found |= bool(erased)
    erasure.lines += [f"erased {operator} from {place}" for place in erased]
    erasure.near += [f"{NEAR_MATCH} {name}" for name in near_matches(store, settings.recordings, operator)]
    for station in sorted(here - idle - answered):
        erasure.left.append(f"station {station} is running, and may hold messages about them in memory; restart it")
    return erasure


def _ask_stations(
    client: Client, own: str, operator: str, idle: set[str], spared: set[str], erasure: Erasure
) -> set[str]:
    """Send `forget` to each station that the broker knows, and return who answered. The `idle` need not answer."""
    # Some brokers give what they retain to no wildcard, so wait for the running stations' next status too.
    heard = _listen(client, [broker.topic(name, "status") for name in ("+", own)], PERIOD_S + 1)
    statuses = {name.split("/")[-2]: message for name, message in heard.items()}
    online = {station for station, message in statuses.items() if read_status(message.payload).online}
    idle = idle - {station for station in online if not statuses[station].retain}  # these run from another folder
    asked = statuses.keys() - (spared & idle)
    acks = ask_stations(client, asked, Forget(operator=operator), online - idle, ERASE_TIMEOUT_S)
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
    return set(acks)


def _clear_retained(client: Client, own: str, operator: str, erasure: Erasure) -> None:
    """Clear the retained messages about them, and look again, since an access list denies that in silence."""
    topics = ["status", *(kind.topic for kind in ESTIMATES if kind.retained)]
    filters = [broker.topic(station, name) for station in ("+", own) for name in topics]

    def retained() -> list[str]:
        heard = _listen(client, filters, RETAINED_S).items()
        return [name for name, each in heard if each.retain and read_status(each.payload).operator == operator]

    found = retained()
    for name in found:
        client.publish(name, b"", qos=1, retain=True).wait_for_publish(ERASE_TIMEOUT_S)
    left = retained() if found else []
    erasure.found |= bool(found)
    erasure.lines += [f"cleared the broker's retained {name}" for name in found if name not in left]
    erasure.left += [f"this login may not clear the broker's retained {name}; use that station's" for name in left]


def _listen(client: Client, filters: list[str], duration_s: float) -> dict[str, MQTTMessage]:
    """The last message on each of these topics within this time, and what the broker retains of the others."""
    heard: dict[str, MQTTMessage] = {}
    client.on_message = lambda _, __, message: heard.update({message.topic: message})
    for name in filters:
        client.subscribe(name)
    time.sleep(duration_s)
    client.unsubscribe(filters)
    return dict(heard)
