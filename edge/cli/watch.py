from pathlib import Path

import click

from edge.cli.options import config_option, port_option, station_option


@click.command("watch")
@config_option
@station_option
@port_option
def command(config: Path | None, station: str | None, broker_port: int | None) -> None:
    """Show the stations in the terminal.

    Every station on the broker is shown, unless --station names one.
    """
    from edge.broker import connect
    from edge.console import stop_on_signal
    from edge.console.board import Board
    from edge.console.terminal import show
    from edge.settings import load_settings

    settings = load_settings(config, station=station, port=broker_port)
    board = Board()
    with connect(settings.mqtt) as client:
        board.follow(client, station or "+")
        show(board, stop_on_signal(), f"Watching {settings.mqtt}. Ctrl-C ends it.")
