"""Options that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="OPSTATE_CONFIG",
    show_envvar=True,
    help="The station's settings, a TOML file.",
)
station_option = click.option("--station", help="The station's name, in place of the one in the settings.")
port_option = click.option("--broker-port", type=click.IntRange(1, 65535), help="In place of the one in the settings.")
