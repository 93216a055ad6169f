from pathlib import Path

import click

from edge.cli.options import config_option


@click.command("doctor")
@config_option
def command(config: Path | None) -> None:
    """Check the broker, the models and each device.

    Have the operator wear the headset and look at the screen. The exit status is 1 if anything fails.
    """
    from edge.commands.doctor import check_station
    from edge.settings import load_settings

    verdicts = []
    for finding in check_station(load_settings(config)):
        click.echo(str(finding))
        verdicts.append(finding.verdict)
    raise SystemExit(int("FAIL" in verdicts))
