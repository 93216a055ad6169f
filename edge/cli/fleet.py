from pathlib import Path

import click


@click.command("fleet")
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@click.option("--out", required=True, type=click.Path(path_type=Path, file_okay=False), help="The folder to write.")
def command(file: Path, out: Path) -> None:
    """Write each desk's settings, and the broker's configuration and access list.

    FILE holds the settings that all desks share, and their names:

    \b
      desks = ["desk-1", "desk-2"]
      [mqtt]
      host = "broker.example.org"

    Run it again after a change: the passwords that are in the folder stay.
    """
    from edge.commands.fleet import write_fleet

    click.echo("\n".join(write_fleet(file, out)), err=True)
