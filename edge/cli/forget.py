from pathlib import Path

import click

from edge.cli.options import config_option, port_option


@click.command("forget")
@click.argument("operator")
@config_option
@port_option
def command(operator: str, config: Path | None, broker_port: int | None) -> None:
    """Erase one operator, here and at every station on the broker.

    It says which stations answered. The exit status is 1 if anything may be left.
    """
    from edge.commands.forget import forget
    from edge.settings import load_settings
    from firmware_bridge import UserError

    erasure = forget(load_settings(config, port=broker_port), operator)
    for line in erasure.lines:
        click.echo(line)
    if not erasure.found:
        click.echo(f"nothing was found of {operator}", err=True)
    for line in (*erasure.near, *erasure.left):
        click.echo(line, err=True)
    if erasure.left:
        raise UserError(f"something of {operator} may be left; see above")
    if erasure.near and not erasure.found:
        raise UserError("nothing was erased; names are told apart by letter case and accents, so try the near match")
