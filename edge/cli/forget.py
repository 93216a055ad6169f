from pathlib import Path

import click

from edge.cli.options import config_option


@click.command("forget")
@click.argument("operator")
@config_option
def command(operator: str, config: Path | None) -> None:
    """Erase one operator's state and recordings."""
    from edge.commands.forget import forget
    from edge.settings import load_settings

    settings = load_settings(config)
    erased = forget(settings, operator)
    for place in erased:
        click.echo(f"erased {operator} from {place}")
    if not erased:
        click.echo(f"nothing is stored about {operator} in {settings.state_dir}", err=True)
