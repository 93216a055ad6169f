"""How well workload can be read from the operator: the `workload` part of `status`."""

from __future__ import annotations

from typing import Literal

import msgspec


class WorkloadStatus(msgspec.Struct, kw_only=True):
    """The state of the operator's own model."""

    # "learning" until there are two easy and two hard stretches; then "proven" or "unreadable"
    own_model: Literal["none", "learning", "proven", "unreadable"] = "none"
    auc: float | None = None  # on this person's held-out stretches
    easy: int = 0  # the labelled stretches so far
    hard: int = 0
    detail: str | None = None  # a sentence for the operator: how well it does, or what to do next
