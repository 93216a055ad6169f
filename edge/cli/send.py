from pathlib import Path

import click

from edge.cli.options import config_option, port_option, station_option


@click.command("send")
@click.argument("event")
@click.argument("fields", nargs=-1, metavar="[FIELD=VALUE]...")
@config_option
@station_option
@port_option
def command(
    event: str, fields: tuple[str, ...], config: Path | None, station: str | None, broker_port: int | None
) -> None:
    """Send one event, and print its ack.

    EVENT is a type followed by its fields, or one JSON object:

    \b
      opstate send operator operator=op-17
      opstate send baseline
      opstate send trial automation_correct=true relied=false
      opstate send '{"type": "report", "trust": 0.8}'
    """
    import msgspec

    from edge.broker import connect
    from edge.commands.send import ACK_TIMEOUT_S, ask_stations, event_from_words
    from edge.settings import load_settings
    from firmware_bridge import UserError

    settings = load_settings(config, station=station, port=broker_port)
    parsed = event_from_words(event, fields)
    with connect(settings.mqtt) as client:
        ack = ask_stations(client, [settings.station], parsed, [settings.station]).get(settings.station)
    if ack is None:
        raise UserError(
            f"no ack from station {settings.station} in {ACK_TIMEOUT_S:g} s; check its name and that `opstate run` is "
            "going (the broker keeps the event for a station that has run before)"
        )
    click.echo(msgspec.json.encode(ack))
    if ack.result == "refused":
        raise UserError(f"the station refused the event: {ack.reason}")
