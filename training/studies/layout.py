"""Which of a folder's files are which person's recordings."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from firmware_bridge import UserError
from firmware_bridge.files import formats
from firmware_bridge.files.contents import Options

log = logging.getLogger(__name__)

_PLACES = {"{operator}": r"(?P<operator>[^/]+?)", "{recording}": r"(?P<recording>[^/]+?)", "*": r"[^/]*"}


class Found(NamedTuple):
    """The files of one recording."""

    operator: str
    recording: str
    paths: tuple[Path, ...]

    @property
    def place(self) -> Path:
        """What messages call it."""
        return self.paths[0].parent if self.paths[0].parent.name == self.recording else self.paths[0]

    def answers_to(self, name: str) -> bool:
        """A spreadsheet may name it, or one of its files with or without the ending."""
        names = [self.recording, *(each for path in self.paths for each in (path.name, path.stem))]
        return plain(re.split(r"[/\\]", name)[-1]) in map(plain, names)


def plain(name: str) -> str:
    """A name without what spreadsheets change in it: letter case, leading zeros and the coding of accents."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", unicodedata.normalize("NFKC", name).strip().casefold())


class Spellings(dict[str, str]):
    """Each name's first spelling: p1 and P01 are one person, who must not be on both sides of a split."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __missing__(self, name: str) -> str:
        first = self[name] = self._first.setdefault(plain(name), name)
        if first != name:
            log.warning("%s is taken to be the same person as %s", name, first)
        return first


def natural(name: str) -> list[str]:
    """A sorting key that puts block2 before block10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def list_files(folder: Path) -> list[Path]:
    """All that may be recordings or tables, at any depth. A model trained into the study is no part of it."""
    inside = sorted(folder.iterdir(), key=lambda path: natural(path.name))
    if (folder / "card.json") in inside:
        return []
    own = []
    with suppress(UserError):  # it holds only folders
        own = formats.find([folder])
    below = [path for path in inside if path.is_dir() and not path.name.startswith((".", "__"))]
    return [*sorted(own, key=lambda path: natural(path.name)), *(file for path in below for file in list_files(path))]


def match_pattern(pattern: str, folder: Path, files: Iterable[Path]) -> dict[Path, dict[str, str]]:
    """The files whose paths fit, each with what it has for {operator} and {recording}."""
    parts = re.split(r"(\{[^}]*\}|\*)", pattern.removeprefix("./"))
    if wrong := [part for part in parts[1::2] if part not in _PLACES]:
        raise UserError(f"study.toml: {pattern} holds {wrong[0]}; a pattern knows {', '.join(_PLACES)}")
    expression = ""
    for index, part in enumerate(parts):
        again = part != "*" and part in parts[1:index:2]
        expression += f"(?P={part[1:-1]})" if again else _PLACES.get(part, re.escape(part))
    matches = {file: re.fullmatch(expression, file.relative_to(folder).as_posix(), re.IGNORECASE) for file in files}
    return {file: match.groupdict() for file, match in matches.items() if match}


def by_pattern(pattern: str, folder: Path, files: Sequence[Path]) -> list[Found]:
    if "{operator}" not in pattern:
        raise UserError('study.toml: `recordings` must say whose each file is, as in "{operator}_{recording}.edf"')
    groups: dict[tuple[str, str], list[Path]] = {}
    for file, names in match_pattern(pattern, folder, files).items():
        groups.setdefault((names["operator"], names.get("recording", _stem(file))), []).append(file)
    if not groups:
        there = f", such as {files[0].relative_to(folder)}" if files else ""
        raise UserError(f"study.toml: `recordings` is {pattern}, which fits none of the files in {folder}{there}")
    return [Found(*key, tuple(paths)) for key, paths in groups.items()]


def by_folders(folder: Path, files: Sequence[Path], options: Options) -> Iterator[Found]:
    """STUDY/<operator>/<recording>/, or files that lie in the operator's folder itself."""
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    for parent, paths in folders.items():
        levels = parent.relative_to(folder).parts
        if len(levels) == 1:
            yield from (Found(levels[0], _stem(group[0]), group) for group in _recordings_among(paths, options))
        elif levels:
            yield Found(levels[0], "/".join(levels[1:]), tuple(paths))


def by_names(files: Sequence[Path], rated: Iterable[tuple[str, str]]) -> Iterator[Found]:
    """Files that a table's rows give to their operators, by naming them."""
    owners = {plain(re.split(r"[/\\]", recording)[-1]): operator for operator, recording in rated}
    stems: dict[str, list[Path]] = {}
    for file in files:
        stems.setdefault(_stem(file), []).append(file)
    for stem, paths in stems.items():
        names = (plain(name) for name in (stem, *(path.name for path in paths)))
        if owner := next((owners[name] for name in names if name in owners), None):
            yield Found(owner, stem, tuple(paths))


def _recordings_among(paths: Sequence[Path], options: Options) -> list[tuple[Path, ...]]:
    """One recording where no kind of file comes twice, and otherwise one for each name."""
    if len(paths) > 1:
        held = ([stream.kind for stream in formats.read(path, options).streams] for path in paths)
        kinds = [kind for own in held for kind in own or ("events",)]
        if len(set(kinds)) == len(kinds):
            return [tuple(paths)]
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(_stem(path), []).append(path)
    return [tuple(group) for group in groups.values()]


def _stem(path: Path) -> str:
    """task.edf, task.csv.gz and task_events.csv are all of `task`."""
    return re.sub(r"[-_ .](eeg|gaze|events)$", "", Path(path.name.removesuffix(".gz")).stem, flags=re.IGNORECASE)
