"""Opening a study: a folder of recordings, a researcher's own files with a study.toml, or one table of events."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from edge.estimates.cards import Data
from firmware_bridge import UserError
from firmware_bridge.events import Arrival
from firmware_bridge.files.recording import SIGNALS
from training.parallel import each
from training.studies import layout
from training.studies.files import read_events, read_recording
from training.studies.layout import Found, Spellings, plain
from training.studies.settings import STUDY_FILE, StudySettings, load_study_settings
from training.studies.study import Study, StudyRecording
from training.studies.tables import TableRow, read_rows

log = logging.getLogger(__name__)

LAYOUT = "lay it out as STUDY/<operator>/<recording>/, or say in a study.toml whose each file is (docs/training.md)"


def open_study(path: Path | str, signals: Collection[str] = SIGNALS) -> Study:
    """Read every label and open every file, ready to stream these `signals`. Raises UserError, with the file named."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist; name a study's folder, or a table of events")
    folder = path if path.is_dir() else path.parent
    settings = load_study_settings(path if path.suffix == ".toml" else folder / STUDY_FILE)
    whole = path.is_dir() or path.suffix == ".toml"
    rows, files = _read_tables(settings, folder, layout.list_files(folder) if whole else [path], whole)
    found = _find(settings, folder, files, rows) if whole else []
    if found:
        dealt = _deal(rows, found, settings)
        recordings = each(lambda pair: read_recording(settings, signals, *pair), dealt.items(), "Opening recordings")
    elif rows:
        recordings = _of_rows(rows)
    elif len(files) == 1:
        recordings = read_events(files[0], settings)
    else:
        lack = f"nothing says whose {files[0]} and the other files are" if files else f"{path} holds no recordings"
        raise UserError(f"{lack}; {LAYOUT}")
    simulated = settings.simulated or any(map(_is_simulated, recordings))
    source = settings.source or f"the {'simulated ' * simulated}study {(folder if whole else path).resolve().name}"
    return Study(
        recordings,
        Data(source=source, licence=settings.licence, origin="simulated" if simulated else "real"),
        name=str(path),
        high_from={
            name: scale.fraction(scale.high) for name, scale in settings.scales.items() if scale.high is not None
        },
        mains_hz=settings.eeg.mains_hz,
    )


def _read_tables(
    settings: StudySettings, folder: Path, files: Sequence[Path], required: bool
) -> tuple[list[TableRow], list[Path]]:
    """The rows of the tables that study.toml names, and the files that are no tables."""
    rows: list[TableRow] = []
    tables: set[Path] = set()
    for table in settings.table:
        matched = layout.match_files(layout.compile_pattern(table.file), folder, files)
        if required and not matched:
            if not (folder / table.file).is_file():
                raise UserError(f"{folder / table.file}, which study.toml names as a table, does not exist")
            matched = {folder / table.file: {}}
        tables.update(matched)
        rows += [row for file, named in matched.items() for row in read_rows(file, named, table, settings.scales)]
    return rows, [file for file in files if file not in tables]


def _find(settings: StudySettings, folder: Path, files: Sequence[Path], rows: Sequence[TableRow]) -> list[Found]:
    owners = {row.recording: row.operator for row in rows if row.operator and row.recording}
    found = layout.find_recordings(settings.recordings, folder, files, owners)
    used = {path for recording in found for path in recording.paths}
    if (found or rows) and (unused := [str(file.relative_to(folder)) for file in files if file not in used]):
        log.warning("left out, since neither the folders nor study.toml say whose they are: %s", _some(unused))
    if found and (rest := settings.baseline) and not any(recording.matches(rest.recording) for recording in found):
        names = _some(list(dict.fromkeys(recording.recording for recording in found)))
        raise UserError(f"study.toml: [baseline] `recording` is {rest.recording}, and the recordings are {names}")
    return found


def _deal(rows: Sequence[TableRow], found: Sequence[Found], settings: StudySettings) -> dict[Found, list[TableRow]]:
    """Give each row to the recording that it is about."""
    people: dict[str, list[Found]] = {}
    for recording in found:
        people.setdefault(plain(recording.operator), []).append(recording)
    about: dict[tuple[str, str], list[TableRow]] = {}
    for row in rows:
        if row.events:
            about.setdefault((row.operator, row.recording), []).append(row)

    dealt: dict[Found, list[TableRow]] = {recording: [] for recording in found}
    strays = []
    for (operator, name), own in about.items():
        fits = people.get(plain(operator), []) if operator else list(found)
        if name:
            fits = [recording for recording in fits if recording.answers_to(name)]
        elif rest := settings.baseline:
            fits = [recording for recording in fits if not recording.matches(rest.recording)] or fits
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


def _of_rows(rows: Iterable[TableRow]) -> list[StudyRecording]:
    """A study of tables alone. Events keep the order of their rows."""
    spellings = Spellings()
    recordings: dict[tuple[str, str], tuple[str, list[Arrival]]] = {}
    for row in (row for row in rows if row.events):
        if not row.operator:
            raise UserError(f"{row.place} has no `operator`; fill it in, and name that column in study.toml")
        who = spellings[row.operator]
        _, arrivals = recordings.setdefault((who, plain(row.recording)), (row.recording or who, []))
        for event in row.events:
            arrivals.append(Arrival.at(event.time or (arrivals[-1].time if arrivals else 0.0), event))
    return [StudyRecording(who, name, events) for (who, _), (name, events) in recordings.items()]


def _is_simulated(recording: StudyRecording) -> bool:
    """The simulated operator signs both its name and its streams."""
    names = [layout.name for _, layout in recording.files.layouts.values()] if recording.files else []
    return recording.operator.startswith("simulated-") or any(name.startswith("Simulated ") for name in names)


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
