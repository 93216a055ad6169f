"""A station's terms and explanations, worded for the people who use the pages."""

from __future__ import annotations

import re
from collections.abc import Iterable

DEVICE_NAMES = {"eeg": "headset", "gaze": "eye tracker", "markers": "marker source"}
_NOT_LIVE = {"simulated": "simulated signals", "replay": "replayed recording"}


def plain_words(detail: str | None) -> str:
    """A station's explanation, without a refusal's preamble or the clauses that name commands, events or settings."""
    clauses = re.sub(r"^the \w* ?baseline was refused: ", "", detail or "").split("; ")
    return "; ".join(clause for clause in clauses if "`" not in clause and "opstate " not in clause)


def source_caveats(sources: Iterable[str]) -> list[str]:
    """What must be said of devices with these sources, where they do not measure someone who sits there now."""
    return sorted({_NOT_LIVE[source] for source in sources if source in _NOT_LIVE})
