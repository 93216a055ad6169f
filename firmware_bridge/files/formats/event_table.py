"""Events as a table, with the fields' names as columns."""

from __future__ import annotations

from firmware_bridge import UserError
from firmware_bridge.events import Arrival, EventError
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
    return contents
