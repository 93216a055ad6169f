"""Two daemons under one station name would mix two people's estimates. The later one gives way."""

from __future__ import annotations

import logging

import msgspec

log = logging.getLogger(__name__)

REPORT_S = 600.0


class _Heard(msgspec.Struct):
    online: bool = False
    run: str | None = None
    conflict: str | None = None


class Rivals:
    """Reads the station's own `status` topic, where another daemon of that name would show."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._published = False
        self._rival: str | None = None
        self._heard_at = 0.0
        self.must_yield = False

    def hear(self, payload: bytes, now: float) -> bool:
        """Whether this status is our own."""
        try:
            heard = msgspec.json.decode(payload, type=_Heard)
        except ValueError:
            return False
        if heard.run == self._run:
            self._published = True
            return True
        # The broker drops the earlier daemon when the later one connects, so the earlier one names its rival first.
        # Should each have named the other, the runs' order decides.
        if heard.conflict == self._run and (heard.run != self._rival or str(heard.run) < self._run):
            self.must_yield = True
        elif heard.online and self._published:  # what is retained from before our first status is an earlier run's
            if heard.run != self._rival:
                log.error("another daemon (run %s) is using this station's name", heard.run)
            self._rival, self._heard_at = heard.run, now
        return False

    def conflict(self, now: float) -> str | None:
        return self._rival if now - self._heard_at < REPORT_S else None

    def problem(self, now: float) -> str | None:
        rival = self.conflict(now)
        return rival and f"another daemon (run {rival}) used this station's name; give each station its own"
