from pathlib import Path

import click

from edge.cli.options import config_option, port_option


@click.command("console")
@config_option
@port_option
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="The page's port.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. The page has no login: whoever reaches it can read it and sign operators in.",
)
def command(config: Path | None, broker_port: int | None, port: int, host: str) -> None:
    """Serve the supervisor's web page."""
    from edge.broker import connect
    from edge.console import stop_on_signal
    from edge.console.board import Board
    from edge.console.web import serve
    from edge.settings import load_settings

    settings = load_settings(config, port=broker_port)
    board = Board()
    with connect(settings.mqtt) as client, serve(board, client, host, port) as address:
        board.follow(client)
        click.echo(f"The console is at {address}", err=True)
        stop_on_signal().wait()
