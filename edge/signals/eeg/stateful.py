"""The running state of a stage, for snapshots."""

from __future__ import annotations

from copy import deepcopy
from typing import ClassVar

from edge.state import State


class Stateful:
    """A stage whose changing attributes are named in `STATE`. Each is a stage, or holds JSON values and arrays."""

    STATE: ClassVar[tuple[str, ...]]

    def snapshot(self) -> State:
        parts = {name: getattr(self, name) for name in self.STATE}
        return {name: part.snapshot() if isinstance(part, Stateful) else deepcopy(part) for name, part in parts.items()}

    def restore(self, state: State) -> None:
        for name in self.STATE:
            if isinstance(part := getattr(self, name), Stateful):
                part.restore(state[name])
            else:
                setattr(self, name, deepcopy(state[name]))
