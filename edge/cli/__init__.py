"""The `opstate` command. Each module here holds one `command`, and imports what is heavy inside it."""

from __future__ import annotations

import importlib
import logging
import os
import sys

import click

from edge import __version__
from firmware_bridge import UserError

COMMANDS = (
    "demo",
    "run",
    "init",
    "doctor",
    "send",
    "watch",
    "desk",
    "console",
    "history",
    "fleet",
    "replay",
    "export",
    "inspect",
    "gaze-events",
    "save-calibration",
    "forget",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f"edge.cli.{name.replace('-', '_')}").command if name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def opstate() -> None:
    """Trust, workload and confidence from an operator's EEG, gaze and task events, over MQTT."""


def run_command(command: click.Command, name: str) -> None:
    """Run a command line, turning a user's mistake into one line on stderr and a non-zero exit."""
    # On matrices this small, BLAS threads only spin. It is read when NumPy is first imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format=f"{name}: %(message)s")
    for package in ("edge", "firmware_bridge", "training"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        command(prog_name=name)
    except (UserError, OSError) as error:
        sys.exit(f"{name}: {' '.join(str(error).splitlines())}")


def main() -> None:
    run_command(opstate, "opstate")
