"""Profiles on disk. A person's is on loan to one station at a time: the one where they last signed in."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Mapping

import msgspec

from edge.daemon.store import StationState, Store, StoredProfile
from edge.operators import Profiles
from edge.state import State
from firmware_bridge import UserError


class DiskProfiles(Profiles):
    """The engine's profiles, taken from `state_dir` at a sign-in, and held until the state writer has put them back."""

    def __init__(self, store: Store, station: str) -> None:
        self._store, self._station = store, station
        self._stamp: object = None
        self.held: dict[str, StoredProfile] = {}

    def take(self, operator: str, now: float) -> tuple[State, float | None]:
        try:
            with self._store.transaction():
                held = self.held.get(operator)
                if held is None or held.claim is None or lost_claims(self._store, {operator: held}):
                    claimed = msgspec.structs.replace(
                        self._newest(operator), station=self._station, claim=secrets.token_hex(8)
                    )
                    self._store.write(self._store.profile_file(operator), claimed)
                    self.held[operator] = claimed
        except OSError as error:
            raise UserError(f"the sign-in cannot be stored ({error.strerror}); check state_dir's disk") from None
        profile = self.held[operator]
        return profile.parts, math.inf if profile.used is None else max(time.time() - profile.used, 0.0)

    def put(self, operator: str, profile: State, now: float) -> None:
        if operator in self.held:
            self.held[operator] = msgspec.structs.replace(self.held[operator], parts=profile, used=time.time())

    def drop(self, operator: str) -> None:
        self.held.pop(operator, None)

    def file_changed(self, operator: str) -> bool:
        """Whether this person's file is not as it was at the last call, so that our claim may be gone."""
        try:
            stat = self._store.profile_file(operator).stat()
            stamp = stat.st_ino, stat.st_mtime_ns
        except OSError:
            stamp = None
        changed, self._stamp = stamp != self._stamp, stamp
        return changed

    def _newest(self, operator: str) -> StoredProfile:
        """Their own file, or what the station that has it on loan has stored since."""
        own = self._store.read(self._store.profile_file(operator), StoredProfile) or StoredProfile()
        for station in [own.station] if own.station else self._store.stations():  # 0.1.0 made no claims
            state = self._store.read(self._store.station_file(station), StationState)
            lent = state.profiles.get(operator) if state else None
            if lent and lent.claim == own.claim:
                return lent
        return own


def lost_claims(store: Store, profiles: Mapping[str, StoredProfile]) -> set[str]:
    """Those of these people who have since signed in elsewhere, or been erased."""
    files = {name: store.read(store.profile_file(name), StoredProfile) for name in profiles}
    return {name for name, own in files.items() if (own and own.claim) != profiles[name].claim}
