import click

PORT = click.IntRange(0, 65535)


@click.command("demo")
@click.option("--duration", type=click.FloatRange(0), metavar="S", help="End after this many seconds.")
@click.option("--broker-port", type=PORT, default=0, help="The embedded broker's port.  [default: a free one]")
@click.option("--port", type=PORT, default=0, help="The web console's port.  [default: a free one]")
def command(duration: float | None, broker_port: int, port: int) -> None:
    """Watch a simulated operator, with no hardware.

    It runs a broker, the daemon and both views on loopback. When stdout is not a terminal it prints JSON lines.
    """
    from edge.demo.show import run_demo

    run_demo(duration, broker_port, port)
