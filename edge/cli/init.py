import shutil
from pathlib import Path

import click

from firmware_bridge import UserError


@click.command("init")
@click.option(
    "--config",
    type=click.Path(path_type=Path, dir_okay=False, allow_dash=True),
    default="station.toml",
    show_default=True,
    help="The file to write, or - for stdout.",
)
@click.option(
    "--tobii-python",
    metavar="PATH",
    envvar="OPSTATE_TOBII_PYTHON",
    show_envvar=True,
    help="A Python 3.10 that has Tobii's SDK.",
)
@click.option("--host", "hosts", metavar="HOST", multiple=True, help="Also look for LSL streams on this machine.")
def command(config: Path, tobii_python: str | None, hosts: tuple[str, ...]) -> None:
    """Write commented settings for the devices that are found."""
    from edge.commands.init import settings_text, summary, survey

    if config.exists():
        raise UserError(f"{config} exists already; move it away, or name another file with --config")
    found = survey(tobii_python and str(Path(shutil.which(tobii_python) or tobii_python).absolute()), hosts)
    with click.open_file(config, "w" if str(config) == "-" else "x", encoding="utf-8") as file:
        file.write(settings_text(found))
    click.echo("\n".join(summary(found)), err=True)
    if str(config) != "-":
        click.echo(f"wrote {config}; check it with `opstate doctor --config {config}`", err=True)
