"""The manual's commands, settings, events and links. The training walk-through is run in tests/training."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from edge.cli import COMMANDS
from edge.cli import opstate as command_line
from edge.estimates.registry import MODEL_KINDS
from edge.messages import ESTIMATES, Reason
from edge.settings import Settings, parse_settings
from edge.status import Status
from firmware_bridge.events import EVENT_TYPES, decode_event
from tests.support.broker import Listener
from tests.support.daemon import Daemon
from tests.support.schemas import validator

ROOT = Path(__file__).parents[1]
PAGES = {str(page.relative_to(ROOT)): page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


def blocks(language, before=""):
    pattern = re.compile(rf"{before}```{language}\n(.*?)```", re.DOTALL)
    return [(name, block) for name, text in sorted(PAGES.items()) for block in pattern.findall(text)]


def test_the_commands_marked_as_tested_run_against_a_station(broker, tmp_path):
    with Listener(broker.port) as console, Daemon(tmp_path, broker.port) as daemon:
        console.wait("status", online=True)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        for _, block in blocks("sh", "<!-- tested -->\n"):
            subprocess.run(["bash", "-ec", block], env={"PATH": path, "OPSTATE_CONFIG": daemon.config}, check=True)
        assert console.on("trust", event="t-12", valid=True) and console.on("confidence", event="d-1")
        assert not (daemon.state_dir / "operators" / "op-17").exists()
    ((_, block),) = blocks("python", "<!-- tested -->\n")
    exec(block, {})


def test_every_command_in_a_shell_block_has_those_options():
    lines = [line for _, block in blocks("sh") for line in block.splitlines() if line.startswith("opstate ")]
    assert lines
    for line in lines:
        _, name, *words = shlex.split(line.split("|")[0], comments=True)
        known = {option for parameter in command_line.get_command(None, name).params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, line
    assert all(any(f"opstate {name}" in text for text in PAGES.values()) for name in COMMANDS)


def test_the_settings_and_the_json_in_the_manual_are_valid():
    for name, block in blocks("toml"):
        if name not in ("docs/training.md", "docs/fleet.md"):  # whose blocks are a study's or a fleet's file
            parse_settings(msgspec.toml.decode(block))
    for name, block in blocks("json"):
        if name == "docs/mqtt.md":
            validator("ack" if "result" in block else "trust").validate(json.loads(block))
        elif block.startswith('{"type"'):
            assert all(map(decode_event, block.splitlines()))


def test_the_references_name_every_key_field_and_reason():
    def keys(kind):
        for each in getattr(kind, "types", [kind]):
            for field in getattr(each, "fields", ()):
                yield from keys(field.type) if field.name in sections else [field.name]

    sections = set(re.findall(r"`\[(\w+)\]`", PAGES["docs/settings.md"]))
    settings = {*keys(msgspec.inspect.type_info(Settings)), *(kind.name for kind in MODEL_KINDS)} - {"chosen"}
    assert {key for key in settings if f"`{key}`" not in PAGES["docs/settings.md"]} == set()
    fields = {field for kind in (*ESTIMATES, Status, *EVENT_TYPES.values()) for field in kind.__struct_fields__}
    assert {name for name in (*fields, *Reason.__args__) if f"`{name}`" not in PAGES["docs/mqtt.md"]} == set()


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name]):
        file = (ROOT / name).parent / target if target else ROOT / name
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
