"""Sittings: who was at which station, and when. They are joined from stays, the spans in which one person was heard."""

from __future__ import annotations

import sqlite3

import msgspec

from edge.console.history import matching

STAY_GAP_S = 60.0
SITTING_GAP_S = 3600.0  # a longer silence parts two sittings of one person, as a sign-out does
LONGEST_S = 86_400.0


class SittingSpan(msgspec.Struct):
    """One person's time at one station."""

    station: str
    operator: str
    start: float
    end: float


def note_presence(db: sqlite3.Connection, station: str, operator: str | None, time: float) -> None:
    """Record that a person, or nobody, was signed in at a time. Times may come in any order."""
    before = db.execute(
        "SELECT rowid, operator, time, until FROM stays WHERE station = ? AND time <= ? ORDER BY time DESC LIMIT 1",
        (station, time),
    ).fetchone()
    if before and before[1] == operator and time - before[3] <= STAY_GAP_S and time - before[2] < LONGEST_S / 24:
        if time > before[3]:
            db.execute("UPDATE stays SET until = ? WHERE rowid = ?", (time, before[0]))
    elif not before or time > before[3]:  # a message that is dated inside another's stay does not split it
        db.execute("INSERT INTO stays VALUES (?, ?, ?, ?)", (station, operator, time, time))


def find_sittings(db: sqlite3.Connection, station: str | None = None) -> list[SittingSpan]:
    """The latest first."""
    where, given = matching(station=station)
    sittings: list[SittingSpan] = []
    last = None
    for name, operator, start, end in db.execute(f"SELECT * FROM stays WHERE {where} ORDER BY station, time", given):
        same = last is not None and (last.station, last.operator) == (name, operator)
        if last and same and start - last.end <= SITTING_GAP_S and start - last.start < LONGEST_S:
            last.end = max(last.end, end)
        elif last := operator and SittingSpan(name, operator, start, end):
            sittings.append(last)
    return sorted(sittings, key=lambda sitting: -sitting.start)


def sitting_at(db: sqlite3.Connection, station: str, operator: str, time: float) -> SittingSpan | None:
    """The person's sitting at that station that is nearest to a time."""
    theirs = [sitting for sitting in find_sittings(db, station) if sitting.operator == operator]
    return min(theirs, key=lambda sitting: max(sitting.start - time, time - sitting.end), default=None)
