"""The `[confidence]` section of the settings."""

from __future__ import annotations

from typing import Annotated

import msgspec


class ConfidenceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[confidence]` section."""

    review_rate: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.2  # the share of a person's decisions to flag
    confident_from: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.7  # the least rating that counts as confident
