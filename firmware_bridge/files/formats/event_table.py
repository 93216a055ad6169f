"""Events as a table, with the fields' names as columns."""

from __future__ import annotations

from collections.abc import Iterator

from firmware_bridge import UserError
from firmware_bridge.events import Arrival, EventError, Operator
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.event_rows import FIELDS, TELLING_FIELDS, field_name, row_events
from firmware_bridge.files.formats import File

HEADINGS = FIELDS


def recognises(file: File) -> bool:
    return not {"type"}.union(*TELLING_FIELDS.values()).isdisjoint(file.table.keys)


def read(file: File, options: Options) -> Contents:
    table = file.table
    names = [field_name(heading) for heading in table.header]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise UserError(f"{file.path} has two columns for `{twice}`; remove or rename one")
    contents = Contents(format="events (table)")
    if unknown := [heading for heading, name in zip(table.header, names, strict=True) if heading and not name]:
        contents.notes.append(f"these columns are no fields of an event, and are ignored: {', '.join(unknown)}")
    time = 0.0
    for line, row in table.rows():
        try:
            if misfit := table.misfit(row):
                raise EventError(misfit)
            fields = {name: cell for name, cell in zip(names, row, strict=False) if name}
            for event in row_events(fields, table.number, f"row-{line}"):
                time = time if event.time is None else event.time
                contents.events.append(Arrival.at(time, event))
        except EventError as error:
            contents.problems.append(f"{file.path}, line {line}: {error}")
    if not contents.events:
        cause = contents.problems[0] if contents.problems else f"{file.path} has a header and no rows"
        raise UserError(f"no event could be read; {cause}")
    if not any(isinstance(arrival.event, Operator) for arrival in contents.events):
        contents.events = list(_with_sign_ins(contents.events))
    return contents


def _with_sign_ins(arrivals: list[Arrival]) -> Iterator[Arrival]:
    """In a table with no sign-ins of its own, the `operator` column says who is at the station."""
    seated = None
    for arrival in arrivals:
        if arrival.event.operator not in (None, seated):
            # The first is there from the start, so that signing in does not discard the signal before their first row.
            yield Arrival.at(arrival.time if seated else 0.0, Operator(operator=arrival.event.operator))
            seated = arrival.event.operator
        yield arrival
