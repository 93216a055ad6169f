"""Options that several commands share."""

from pathlib import Path

import click


def _offsets(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> dict[str, float]:
    try:
        return {name: float(seconds) for name, seconds in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise click.BadParameter("write it as FILE=SECONDS") from None


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="OPSTATE_CONFIG",
    show_envvar=True,
    help="The station's settings, a TOML file.",
)
station_option = click.option("--station", help="The station's name, in place of the one in the settings.")
port_option = click.option("--broker-port", type=click.IntRange(1, 65535), help="In place of the one in the settings.")
offset_option = click.option(
    "--offset",
    multiple=True,
    callback=_offsets,
    metavar="FILE=SECONDS",
    help="How long after the recording's start this file starts.",
)
person_option = click.option("--person", help="Whose recording to take from a file that holds several.")
