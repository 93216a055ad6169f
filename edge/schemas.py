"""JSON Schemas and the AsyncAPI document, made from the message types: `python -m edge.schemas docs/schemas`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from edge import __version__
from edge.broker import topic
from edge.console.alarms import Alarm
from edge.messages import ESTIMATES, Ack, Activity
from edge.status import OFFLINE, Status
from firmware_bridge.events import Event

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def documents() -> dict[str, dict[str, Any]]:
    """By file name."""
    schemas = {kind.topic: _estimate(kind) for kind in ESTIMATES}
    schemas |= {Ack.topic: _published(Ack), Activity.topic: _published(Activity), Alarm.topic: _published(Alarm)}
    kept = [*(kind.topic for kind in ESTIMATES), Activity.topic]
    schemas["resent"] = {
        "description": "A message of `topic`, sent again on request. Its other fields are as that topic's.",
        "type": "object",
        "properties": {"topic": {"enum": kept}},
        "required": ["topic", "run", "seq"],
    }
    status = _published(Status)
    will = {"description": "The last will, and the last message of a clean exit.", "const": json.loads(OFFLINE)}
    schemas["status"] = {"oneOf": [{"$ref": status.pop("$ref")}, will], **status}
    schemas["events"] = msgspec.json.schema(Event)
    del schemas["events"]["discriminator"]  # OpenAPI's, which AsyncAPI defines otherwise
    files = {f"{name}.json": {"$schema": DIALECT, **schema} for name, schema in schemas.items()}
    return {**files, "asyncapi.json": _asyncapi(list(schemas))}


def _published(kind: type) -> dict[str, Any]:
    """A station always sends every field, so none is optional and none has a default."""
    schema = msgspec.json.schema(kind)
    for definition in schema["$defs"].values():
        definition["required"] = list(definition["properties"])
        for field in definition["properties"].values():
            field.pop("default", None)
    return schema


def _estimate(kind: type) -> dict[str, Any]:
    null, not_null = {"type": "null"}, {"not": {"type": "null"}}
    return {
        **_published(kind),
        "if": {"properties": {"valid": {"const": True}}},
        "then": {"properties": {"value": not_null, "reason": null}},
        "else": {"properties": {"value": null, "reason": not_null}},
    }


def _asyncapi(names: list[str]) -> dict[str, Any]:
    retained = {Status.topic, *(kind.topic for kind in ESTIMATES if kind.retained)}
    channels = {
        name: {
            "address": topic("{station}", name),
            "parameters": {"station": {"description": "The `station` of the daemon's settings."}},
            "messages": {name: {"payload": {"$ref": f"./{name}.json"}}},
        }
        for name in names
    }
    operations = {
        name: {
            "action": "receive" if name == "events" else "send",
            "channel": {"$ref": f"#/channels/{name}"},
            "bindings": {"mqtt": {"qos": 1, "retain": name in retained}},
        }
        for name in names
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "An opstate station", "version": __version__},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for file, document in documents().items():
        (folder / file).write_text(json.dumps(document, indent=2) + "\n")
