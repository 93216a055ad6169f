"""The files in `state_dir`: versioned, private to the service, and whole after a crash at any moment.

stations/<station>/station.json    who is signed in, and what is known of them
stations/<station>/baseline.json   their baseline, which is large and seldom changes
operators/<operator>/profile.json  what is known of a person since they last signed out
"""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import time
from pathlib import Path
from typing import IO

from edge.state import State, dump_state, load_state
from firmware_bridge import UserError

log = logging.getLogger(__name__)

FORMAT = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.set_aside: list[str] = []  # one line for each damaged file met

    def station_file(self, station: str) -> Path:
        return self.folder / "stations" / station / "station.json"

    def baseline_file(self, station: str) -> Path:
        return self.folder / "stations" / station / "baseline.json"

    def profile_file(self, operator: str) -> Path:
        return self.folder / "operators" / operator / "profile.json"

    def stations(self) -> list[str]:
        return sorted(folder.name for folder in self.folder.glob("stations/*"))

    def lock(self, station: str) -> IO[str] | None:
        """Hold a station's files until the result is closed. None if a running daemon holds them."""
        folder = self.station_file(station).parent
        try:
            make_private_folder(folder)
            holder = (folder / "lock").open("a")
        except OSError as error:
            raise UserError(f"state_dir {self.folder} cannot be written ({error.strerror}); set another") from None
        try:
            fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder.close()
            return None
        return holder

    def read(self, file: Path) -> State | None:
        """None if there is no such file, or if it was damaged and has been set aside."""
        try:
            document = load_state(file.read_bytes())
            if document["format"] > FORMAT:
                raise UserError(f"{file} was written by a newer opstate; upgrade, or set another state_dir")
            state: State = document["state"]
            if document["sha256"] == _checksum(dump_state(state)):
                return state
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        self.put_aside(file)
        return None

    def put_aside(self, file: Path) -> None:
        aside = file.rename(file.with_name(f"{file.name}.corrupt-{time.time_ns()}"))
        self.set_aside.append(f"the state file {file.name} was damaged, and is kept beside it as {aside.name}")
        log.error("%s was damaged; it is kept as %s, and we go on without it", file, aside.name)

    def write(self, file: Path, text: str) -> None:
        """Replace a file with the output of `dump_state`."""
        replace_privately(file, f'{{"format":{FORMAT},"sha256":"{_checksum(text)}","state":{text}}}\n'.encode())


def replace_privately(file: Path, content: bytes) -> None:
    """The old content or the new outlasts a crash, and the new is on the disk when this returns."""
    make_private_folder(file.parent)
    draft = file.with_suffix(".draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def become_owner(folder: Path) -> None:
    """For commands that work in the service's folder: what root wrote there, the service could not read."""
    if not folder.exists():
        return
    owner = folder.stat()
    if os.geteuid() == 0:
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
    elif not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise UserError(f"{folder} belongs to another user; run this with sudo")


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
