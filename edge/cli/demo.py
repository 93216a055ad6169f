import click

PORT = click.IntRange(0, 65535)


@click.command("demo")
@click.option("--duration", type=click.FloatRange(0), metavar="S", help="End after this many seconds.")
@click.option("--broker-port", type=PORT, default=0, help="The embedded broker's port.  [default: a free one]")
@click.option("--port", type=PORT, default=0, help="The web console's port.  [default: a free one]")
@click.option("--desk-port", type=PORT, default=0, help="The operator's page's port.  [default: a free one]")
def command(duration: float | None, broker_port: int, port: int, desk_port: int) -> None:
    """Watch a simulated operator, and sit at a desk yourself, with no hardware.

    It runs a broker, two stations, the console and the desk on loopback. When stdout is not a terminal it prints the
    simulated operator's estimates as JSON lines.
    """
    from edge.demo.show import run_demo

    run_demo(duration, broker_port, port, desk_port)
