"""The files in `state_dir`: versioned, private to the service, and whole after a crash at any moment.

stations/<station>/station.json     who is signed in, their profile, and which events have been applied
stations/<station>/baseline.json    their baselines, which are large and seldom change
stations/<station>/decisions.jsonl  the latest `confidence` messages, for consoles that missed them
operators/<operator>/profile.json   a person's profile, and the station that has it on loan
recordings.json                     every folder that has been recorded to
"""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from edge.migrations.state import STEPS
from edge.operators import ANONYMOUS, Seat
from edge.recordings import CarriedBaseline
from edge.state import State, dump_state, load_state
from firmware_bridge import UserError

log = logging.getLogger(__name__)

FORMAT = 2
S = TypeVar("S", bound=msgspec.Struct)


class StoredProfile(msgspec.Struct, kw_only=True):
    """What is known of one person.

    A sign-in writes a new `claim` into their file. While that station's file holds a profile with the same claim, it is
    the newer of the two, and no other station may store one.
    """

    parts: State = {}  # by estimator
    used: float | None = None  # Unix time
    station: str | None = None
    claim: str | None = None


class Delivered(msgspec.Struct, kw_only=True):
    """What tells a repeated event from a new one."""

    events: dict[str, int | None] = {}  # the fingerprints of events with an id, and the Unix time of each one's ack
    marks: list[int] = []  # the payload's CRC and the packet id of the last deliveries that no fingerprint covers
    unconfirmed: list[int] = []  # those of the marks that the broker may not know to be delivered
    ids_count_up: bool = True  # whether this broker's packet ids tell one delivery from the next


class RecordingMark(msgspec.Struct, kw_only=True):
    """How far the recording had got."""

    path: str
    size: int


class StationState(msgspec.Struct, kw_only=True):
    """One station's file. Writing it commits every event since the last write."""

    boot: str | None = None
    time: float = 0.0  # on the monotonic clock, as are the times below
    suspended_s: float | None = None  # how long the computer had been asleep since its boot
    seat: Seat = msgspec.field(default_factory=lambda: Seat(ANONYMOUS))
    profiles: dict[str, StoredProfile] = {}  # of the operator, and of anyone who has only just left
    streams: dict[str, str | None] = {}  # for each device, the identity of the stream that the sitting is bound to
    last_present: dict[str, float | None] = {}  # for each signal, when it last held a head
    standing: list[str] = []  # the operator's events that are still in force, each an `Arrival` in JSON
    delivered: Delivered = msgspec.field(default_factory=Delivered)
    undelivered: list[str] = []  # the `confidence` messages that the broker has not taken
    decided: dict[str, int] = {}  # for the last runs, the `seq` of the last `confidence` whose decision is stored
    recording: RecordingMark | None = None


class StoredBaselines(msgspec.Struct, kw_only=True):
    """The baselines of one sign-in."""

    operator: str | None
    claim: str | None = None
    signals: dict[str, CarriedBaseline] = {}


class RecordingFolders(msgspec.Struct):
    """Where `forget` must look."""

    folders: list[str] = []


class Store:
    """One `state_dir`, which several stations may share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.folders_file = folder / "recordings.json"
        self.set_aside: list[str] = []  # one line for each damaged file met

    def station_file(self, station: str) -> Path:
        return self.folder / "stations" / station / "station.json"

    def baseline_file(self, station: str) -> Path:
        return self.folder / "stations" / station / "baseline.json"

    def decisions_file(self, station: str) -> Path:
        return self.folder / "stations" / station / "decisions.jsonl"

    def profile_file(self, operator: str) -> Path:
        return self.folder / "operators" / operator / "profile.json"

    def stations(self) -> list[str]:
        return sorted(folder.name for folder in self.folder.glob("stations/*"))

    def lock(self, station: str) -> IO[str] | None:
        """Hold a station's name until the result is closed. None if a running daemon holds it."""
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

    def is_running(self, station: str) -> bool:
        """Whether a daemon holds this station's name. It changes nothing, so any user may ask."""
        try:
            with self.station_file(station).with_name("lock").open() as holder:
                fcntl.flock(holder, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep every other thread and station from changing the files meanwhile."""
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def read(self, file: Path, kind: type[S]) -> S | None:
        """A file of any format. None if there is none, or if it was damaged and has been set aside."""
        try:
            content = file.read_bytes()
            if not content and file.stat().st_mtime == 0:  # all that a station could store of its first sign-in
                return None
            document = load_state(content)
            if document["format"] > FORMAT:
                raise UserError(f"{file} was written by a newer opstate; upgrade, or set another state_dir")
            state = document["state"]
            if document["sha256"] == _checksum(dump_state(state)):
                for version in range(document["format"], FORMAT):
                    state = STEPS[file.name][version](state)
                return msgspec.convert(state, kind)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        aside = file.rename(file.with_name(f"{file.name}.corrupt-{time.time_ns()}"))
        self.set_aside.append(f"the state file {file.name} was damaged, and is kept beside it as {aside.name}")
        log.error("%s was damaged; it is kept as %s, and we go on without it", file, aside.name)
        return None

    def write(self, file: Path, state: msgspec.Struct) -> None:
        replace_privately(file, as_document(state))


def as_document(state: msgspec.Struct) -> bytes:
    """A file's content: its format, a checksum and the state."""
    text = dump_state(state)
    return f'{{"format":{FORMAT},"sha256":"{_checksum(text)}","state":{text}}}\n'.encode()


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
