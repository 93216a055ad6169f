"""Forecasts of a person's next choice that need no model."""

from __future__ import annotations

from dataclasses import dataclass

DIFFERENCE = "trust minus self-confidence"
RELIANCE_COMPARATORS = ("own rate", "same as last time", DIFFERENCE)


@dataclass
class NaiveReliance:
    """One person's choices so far."""

    choices: int = 0
    relied: int = 0
    last: float = 0.5

    def on_choice(self, relied: bool) -> None:
        self.choices += 1
        self.relied += relied
        self.last = float(relied)

    def forecasts(self, trust: float, self_confidence: float) -> dict[str, float]:
        """By RELIANCE_COMPARATORS, given the last reports. The rate starts from one imagined choice each way."""
        forecasts = (self.relied + 1) / (self.choices + 2), self.last, (1 + trust - self_confidence) / 2
        return dict(zip(RELIANCE_COMPARATORS, forecasts, strict=True))
