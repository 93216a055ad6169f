from pathlib import Path

import click

from edge.cli.options import config_option


@click.command("save-calibration")
@click.argument("operator")
@config_option
def command(operator: str, config: Path | None) -> None:
    """Keep the Tobii tracker's calibration for one operator."""
    from edge.commands.calibration import save_calibration
    from edge.settings import load_settings

    click.echo(f"saved {save_calibration(load_settings(config), operator)}; it is applied whenever {operator} signs in")
