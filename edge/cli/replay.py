import sys
from pathlib import Path

import click

from edge.cli.options import config_option, offset_option, person_option, port_option, station_option


@click.command("replay")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@config_option
@offset_option
@person_option
@click.option("--publish", is_flag=True, help="Also send the estimates to the broker, in real time.")
@station_option
@port_option
def command(
    files: tuple[Path, ...],
    config: Path | None,
    offset: dict[str, float],
    person: str | None,
    publish: bool,
    station: str | None,
    broker_port: int | None,
) -> None:
    """Run recordings and event files through the engine.

    It prints one JSON line for each estimate, and stores nothing.
    """
    from edge import replay
    from edge.settings import load_settings
    from firmware_bridge import UserError

    settings = load_settings(config, station=station, port=broker_port)
    recording = replay.open_files(settings, files, offset, person)
    engine = replay.engine_for(recording, settings if config else None)
    engine.station = station or engine.station
    for problem in recording.problems:
        click.echo(f"opstate: refused {problem}", err=True)
    if publish:
        from edge.commands import playback

        messages = playback.publish(engine, recording, settings)
    else:
        messages = replay.estimates(engine, recording.items())
    for message in messages:
        sys.stdout.buffer.write(replay.json_line(message, recording.start_s))
        if publish:
            sys.stdout.flush()
    sys.stdout.flush()
    if recording.problems:
        raise UserError(f"{len(recording.problems)} of the events could not be read, and were left out; see above")
