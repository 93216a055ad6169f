"""The feature cache: what the engine made of a person's recordings, under a hash of all that bears on it."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import pickle
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import msgspec
import numpy as np
import scipy

import edge
import firmware_bridge
import training
from training.studies.names import name_key
from training.studies.study import StudyRecording

log = logging.getLogger(__name__)

VARIABLE, OFF = "OPSTATE_CACHE", "off"
KEPT_S = 30 * 86_400  # since an entry's last use
MOST_BYTES = 10 * 2**30


def cache_folder() -> Path | None:
    """Where the entries are, or None if the cache is turned off."""
    chosen = os.environ.get(VARIABLE)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opstate")
    return None if chosen == OFF else Path(chosen or usual).expanduser() / "features"


def entry_for(work: object, signals: Sequence[str], recordings: Sequence[StudyRecording]) -> Path | None:
    """The file for the result of `work` on one person's recordings. Signals that are not from files have none."""
    content = []
    for recording in recordings:
        files, read = recording.files, [kind for kind in signals if kind in recording.signals]
        if not files or recording.chunks is not files or not set(read) <= set(files.digests):
            return None
        content.append((recording.name, recording.events, files.header, [files.digests[kind] for kind in read]))
    if not (folder := _private_folder()):
        return None
    key = msgspec.json.encode([_code_digest(), joblib.hash(work), content], order="deterministic", enc_hook=float)
    return folder / f"{_person(recordings[0].operator)}-{hashlib.sha256(key).hexdigest()[:32]}.pickle"


def load(entry: Path | None) -> Any:
    """An entry's content, or None if it is missing or damaged."""
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        if entry:
            os.utime(entry)
            return pickle.loads(entry.read_bytes())
    return None


def store(entry: Path, content: object) -> None:
    try:
        with tempfile.NamedTemporaryFile(dir=entry.parent, prefix=entry.stem, suffix=".pickle", delete=False) as file:
            pickle.dump(content, file)
        Path(file.name).replace(entry)
    except OSError as error:
        log.warning("the features were not cached (%s); set %s to another folder, or to %s", error, VARIABLE, OFF)


def prune() -> None:
    """Delete the entries that have long been unused, and the oldest beyond MOST_BYTES."""
    total = 0
    with suppress(OSError):  # another run may be pruning too
        for entry in sorted(_entries(), key=lambda entry: -entry.stat().st_mtime):
            total += entry.stat().st_size
            if total > MOST_BYTES or time.time() - entry.stat().st_mtime > KEPT_S:
                entry.unlink()


def clear(operators: Collection[str] = ()) -> int:
    """Delete these people's entries, or everyone's, and count them."""
    doomed = [entry for entry in _entries() if entry.name.startswith(tuple(map(_person, operators)) or "")]
    for entry in doomed:
        entry.unlink(missing_ok=True)
    return len(doomed)


def _entries() -> list[Path]:
    folder = cache_folder()
    return list(folder.glob(f"{'[0-9a-f]' * 12}-*.pickle")) if folder else []


def _private_folder() -> Path | None:
    """The cache's folder, if nobody else can open it: entries are people's data, and loading one runs its content."""
    folder = cache_folder()
    with suppress(OSError):
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.name != "posix" or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o077):
                return folder
    if folder:
        _warn_once(folder)
    return None


@functools.cache
def _warn_once(folder: Path) -> None:
    log.warning("features are not cached, as %s is no folder of yours alone; chmod 700 it, or set %s", folder, VARIABLE)


def _person(operator: str) -> str:
    return hashlib.sha256(name_key(operator).encode()).hexdigest()[:12]


@functools.cache
def _code_digest() -> str:
    """A hash of opstate's source and data and the numerical libraries' versions, which may all change a feature."""
    digest = hashlib.sha256(f"{np.__version__} {scipy.__version__}".encode())
    for package in (firmware_bridge, edge, training):
        for path in sorted(Path(package.__path__[0]).rglob("*")):
            if path.suffix in (".py", ".csv", ".toml", ".json"):
                digest.update(path.read_bytes())
    return digest.hexdigest()
