"""Opening a study: a folder of recordings, a researcher's own files with a study.toml, or one table of events."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from edge.engine import ANONYMOUS
from edge.estimates.cards import Data
from firmware_bridge import UserError
from firmware_bridge.events import Arrival
from firmware_bridge.files.contents import Options
from firmware_bridge.files.recording import SIGNALS
from training.parallel import each
from training.studies import layout
from training.studies.files import events_by_person, holds_baseline, open_whole, read_take
from training.studies.layout import Found, Spellings, natural, plain
from training.studies.settings import STUDY_FILE, StudySettings, load_study_settings
from training.studies.study import Study, StudyRecording
from training.studies.tables import Row, read_rows

log = logging.getLogger(__name__)

LAYOUT = "lay it out as STUDY/<operator>/<recording>/, or say in a study.toml whose each file is (docs/training.md)"


def open_study(path: Path | str, signals: Collection[str] = SIGNALS) -> Study:
    """Read every label and open every file, ready to stream these `signals`. Raises UserError, with the file named."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist; name a study's folder, or a table of events")
    folder = path if path.is_dir() else path.parent
    described = path.suffix == ".toml"
    settings = load_study_settings(path if described else folder / STUDY_FILE)
    takes = _folder_takes(folder, settings, signals) if path.is_dir() or described else _table_takes(path, settings)
    if not takes:
        raise UserError(f"{path} holds no recordings; {LAYOUT}")
    simulated = settings.simulated or any(map(_is_simulated, takes))
    source = settings.source or f"the {'simulated ' * simulated}study {(folder if described else path).resolve().name}"
    return Study(
        takes,
        Data(source=source, licence=settings.licence, origin="simulated" if simulated else "real"),
        name=str(path),
        high_from={
            name: scale.fraction(scale.high) for name, scale in settings.scales.items() if scale.high is not None
        },
        mains_hz=settings.eeg.mains_hz,
    )


def _table_takes(path: Path, settings: StudySettings) -> list[StudyRecording]:
    """One file of many people's events, read as a study.toml beside it says, if that names it."""
    rows = [
        row
        for table in settings.table
        for named in layout.match_pattern(table.file, path.parent, [path]).values()
        for row in read_rows(path, named, table, settings.scales)
    ]
    if rows:
        return _row_takes(rows)
    recording = open_whole([path], eeg=settings.eeg, gaze=settings.gaze)
    if recording.signals:
        raise UserError(f"{path} is one recording, and a study is a folder; {LAYOUT}")
    people = events_by_person(path, recording.events)
    if ANONYMOUS in people and len(people) == 1:
        raise UserError(f"{path} does not say whose its events are; give it an `operator` column, or {LAYOUT}")
    return [StudyRecording(who, str(path), events) for who, events in people.items()]


def _folder_takes(folder: Path, settings: StudySettings, signals: Collection[str]) -> list[StudyRecording]:
    files = layout.list_files(folder)
    rows: list[Row] = []
    tables: set[Path] = set()
    for table in settings.table:
        matched = (
            {folder / table.file: {}}
            if (folder / table.file).is_file()
            else layout.match_pattern(table.file, folder, files)
        )
        if not matched:
            raise UserError(f"{folder / table.file}, which study.toml names as a table, does not exist")
        tables.update(matched)
        rows += [row for file, named in matched.items() for row in read_rows(file, named, table, settings.scales)]
    files = [file for file in files if file not in tables]

    if settings.recordings:
        found = layout.by_pattern(settings.recordings, folder, files)
    else:
        loose = [file for file in files if file.parent == folder]
        found = [
            *layout.by_folders(folder, files, Options(settings.eeg, settings.gaze)),
            *layout.by_names(loose, [(row.operator, row.recording) for row in rows if row.operator]),
        ]
    if not found and not rows and files:
        if len(files) == 1:
            return _table_takes(files[0], settings)
        raise UserError(f"nothing says whose {files[0]} and the other files are; {LAYOUT}")
    used = {path for recording in found for path in recording.paths}
    if unused := [str(file.relative_to(folder)) for file in files if file not in used]:
        log.warning("left out, since neither the folders nor study.toml say whose they are: %s", _some(unused))
    if not found:
        return _row_takes(rows)

    spellings = Spellings()
    found = [recording._replace(operator=spellings[recording.operator]) for recording in found]
    found.sort(key=lambda recording: (natural(recording.operator), natural(recording.recording)))
    if settings.baseline and not any(holds_baseline(settings.baseline.recording, recording) for recording in found):
        names = _some(list(dict.fromkeys(recording.recording for recording in found)))
        raise UserError(
            f"study.toml: [baseline] `recording` is {settings.baseline.recording}, and the recordings are {names}"
        )
    dealt = _deal(rows, found, settings)
    return each(lambda pair: read_take(settings, signals, *pair), dealt.items(), "Opening recordings")


def _deal(rows: Sequence[Row], found: Sequence[Found], settings: StudySettings) -> dict[Found, list[Row]]:
    """Give each row to the recording that it is about."""
    people: dict[str, list[Found]] = {}
    for recording in found:
        people.setdefault(plain(recording.operator), []).append(recording)
    about: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row.events:
            about.setdefault((row.operator, row.recording), []).append(row)

    dealt: dict[Found, list[Row]] = {recording: [] for recording in found}
    strays = []
    for (operator, name), own in about.items():
        fits = people.get(plain(operator), []) if operator else list(found)
        if name:
            fits = [recording for recording in fits if recording.answers_to(name)]
        elif len(fits) > 1 and (rest := settings.baseline):
            fits = [recording for recording in fits if not holds_baseline(rest.recording, recording)] or fits
        if len(fits) > 1:
            raise UserError(
                f"{own[0].place} may be about {fits[0].place} or {fits[1].place}; "
                "fill in its `operator` and `recording`, and name those columns in study.toml"
            )
        if fits:
            dealt[fits[0]] += own
        else:
            strays.append(f"{own[0].place} ({', '.join(filter(None, (operator, name)))})")
    if strays and not any(dealt.values()):
        raise UserError(
            f"no row fits a recording: the first is {strays[0]}, and the first recording is {found[0].recording} of "
            f"{found[0].operator}; make the names agree, or correct `recordings` in study.toml"
        )
    if strays:
        log.warning("left out, having no recording: %s", _some(strays))
    return dealt


def _row_takes(rows: Iterable[Row]) -> list[StudyRecording]:
    """A study of tables alone. Events keep the order of their rows."""
    spellings = Spellings()
    takes: dict[tuple[str, str], tuple[str, list[Arrival]]] = {}
    for row in (row for row in rows if row.events):
        if not row.operator:
            raise UserError(f"{row.place} has no `operator`; fill it in, and name that column in study.toml")
        who = spellings[row.operator]
        _, arrivals = takes.setdefault((who, plain(row.recording)), (row.recording or who, []))
        for event in row.events:
            arrivals.append(Arrival.at(event.time or (arrivals[-1].time if arrivals else 0.0), event))
    return [
        StudyRecording(who, name, events_by_person(name, events).get(ANONYMOUS, []))
        for (who, _), (name, events) in takes.items()
    ]


def _is_simulated(take: StudyRecording) -> bool:
    """The simulated operator signs both its name and its streams."""
    streams = (note.partition(": ")[2] for note in take.notes)
    return take.operator.startswith("simulated-") or any(name.startswith("Simulated ") for name in streams)


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
