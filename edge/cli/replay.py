import sys
from pathlib import Path

import click

from edge.cli.options import config_option, offset_option, person_option, port_option, station_option


@click.command("replay")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@config_option
@offset_option
@person_option
@click.option("--csv", is_flag=True, help="Print a table in place of JSON lines.")
@click.option("--publish", is_flag=True, help="Also send the estimates to the broker, in real time.")
@station_option
@port_option
def command(
    files: tuple[Path, ...],
    config: Path | None,
    offset: dict[str, float],
    person: str | None,
    csv: bool,
    publish: bool,
    station: str | None,
    broker_port: int | None,
) -> None:
    """Run recordings and event files through the engine, or each recording of a study's folder in turn.

    It prints one JSON line for each estimate, and stores nothing. Without --config, opstate's own recordings replay
    under the settings that they were made with.
    """
    from edge import replay
    from edge.commands.replay import COLUMNS, is_study, study_estimates, table_rows
    from edge.settings import load_settings
    from firmware_bridge import UserError
    from firmware_bridge.spreadsheet import write_csv

    settings = load_settings(config, station=station, port=broker_port)
    problems: tuple[str, ...] = ()
    if is_study(files):
        if publish:
            raise UserError(f"{files[0]} is a study; --publish takes one recording")
        played = study_estimates(files[0], settings if config else None)
    else:
        recording = replay.open_files(settings, files, offset, person)
        engine = replay.engine_for(recording, settings if config else None)
        engine.station = station or engine.station
        for problem in (problems := recording.problems):
            click.echo(f"opstate: refused {problem}", err=True)
        if publish:
            from edge.commands import playback

            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
            messages = playback.publish(engine, recording, settings)
        else:
            messages = replay.estimates(engine, recording.items())
        played = iter([(str(files[0]), messages, recording.start_s)])

    if csv:
        write_csv((row for each in played for row in table_rows(*each)), COLUMNS, sys.stdout)
    else:
        for _, messages, start_s in played:
            for message in messages:
                sys.stdout.buffer.write(replay.json_line(message, start_s))
                if publish:
                    sys.stdout.flush()
    sys.stdout.flush()
    if problems:
        raise UserError(f"{len(problems)} of the events could not be read, and were left out; see above")
