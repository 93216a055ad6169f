"""The transition diagram of a few hidden states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from firmware_bridge.chunks import Floats
from training.reports.sections import OURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_DRAWN = 0.05  # rarer changes would only clutter it
_PLACES = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], dtype=float)
_RADIUS = 0.23
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
_LANE = 0.08  # how far an arrow keeps to one side, to leave room for the one coming back


def draw_transitions(axes: Axes, transition: Floats, names: Sequence[str]) -> None:
    """`transition` is (from, to), for up to four states."""
    from matplotlib.patches import Circle

    for (start, end), chance in np.ndenumerate(transition):
        here, there = _PLACES[start], _PLACES[end]
        if start == end:
            axes.add_patch(Circle(tuple(here), _RADIUS, facecolor="white", edgecolor="black", linewidth=0.8))
            axes.text(*here, f"{names[start]}\n{chance:.2f}", ha="center", va="center", fontsize="small")
        elif chance >= LEAST_DRAWN:
            along = (there - here) / np.linalg.norm(there - here)
            aside = _LANE * np.array([along[1], -along[0]])
            tail, head = here + _RADIUS * along + aside, there - _RADIUS * along + aside
            width = 0.004 + 0.03 * chance
            axes.arrow(*tail, *(head - tail), width=width, head_width=0.08, length_includes_head=True, color=OURS, lw=0)
            label = tail + 0.3 * (head - tail)  # on its own arrow, and short of where the diagonals cross
            axes.text(*label, f"{chance:.2f}", ha="center", va="center", fontsize="x-small", bbox=_BACKING)
    top = _PLACES[len(transition) - 1, 1]
    axes.set(xlim=(-0.3, 1.3), ylim=(-0.3, top + 0.3), aspect="equal")
    axes.set_axis_off()
