"""The largest input that is read. Each limit is well above what laboratories record; docs/files.md lists them."""

from __future__ import annotations

from collections.abc import Sequence, Sized

from firmware_bridge import UserError
from firmware_bridge.headers import MAX_CHANNELS

LINE_CHARS = 1_000_000
COLUMNS = 10_000
RATE_HZ = 100_000
EVENT_LINES, EVENT_CHARS = 1_000_000, 200_000_000
UNREADABLE_EVENTS = 1_000  # before the first that can be read
UNPACKED_BYTES, UNPACKED_RATIO = 32 << 20, 200  # a packed file may grow to the larger of the two
SHEET_ROWS = 1 << 20  # Excel's own


def require(place: object, what: str, amount: float, limit: float, cure: str) -> None:
    """Raise UserError if an amount is past its limit, or is no number."""
    if not amount <= limit:
        raise UserError(f"{place} is past the limit of {limit:,.0f} {what}; {cure}")


def require_signal(place: object, channels: int, rate_hz: float) -> None:
    require(place, "channels", channels, MAX_CHANNELS, "save it with only the channels that are needed")
    require(place, "Hz", rate_hz, RATE_HZ, f"it states {rate_hz:g} Hz, so check its header, or resample it")


def require_lines(place: object, lines: int) -> None:
    require(place, "events in a file", lines, EVENT_LINES, "split it")


def require_readable(problems: Sequence[str], read: Sized) -> None:
    """Raise UserError once it is plain that a long file holds no events."""
    if len(problems) > UNREADABLE_EVENTS and not len(read):
        raise UserError(f"no event could be read; {problems[0]}")


def require_unpacked(place: object, packed: int, unpacked: int) -> None:
    cure = f"{UNPACKED_RATIO} times its packed size is also allowed. If it is a recording, unpack it or save it as CSV"
    require(place, "unpacked bytes", unpacked, max(UNPACKED_BYTES, UNPACKED_RATIO * packed), cure)
