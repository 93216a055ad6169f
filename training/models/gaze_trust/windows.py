"""Windows of gaze, labelled by the filled-in trust against the reliability."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.estimates.trust.calibration import CALLS, call
from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from training.evaluation.splits import Rows
from training.models.trust_dynamics.beta_trust import TrustTrajectory, fill_in
from training.studies.features import collect_frames
from training.studies.study import Study, StudyRecording

LABEL_LASTS_S = 120.0  # gaze this long after the last outcome or report belongs to a break


class GazeWindows(NamedTuple):
    """In order of time within each take. Every array is (n,) but the first."""

    features: Floats  # (n, 9)
    labels: Rows  # index CALLS
    trust: Floats
    reliability: Floats
    people: NDArray[np.str_]
    recordings: Rows
    times: Floats

    @property
    def spells(self) -> Rows:
        """Number the runs of one label: the windows of a run are one piece of evidence, not many."""
        return np.cumsum(np.append(False, (np.diff(self.labels) != 0) | (np.diff(self.recordings) != 0)))


def labelled_trajectory(take: StudyRecording) -> TrustTrajectory | None:
    """None unless the take has a report of trust, and enough outcomes to give a reliability."""
    trajectory = fill_in(take.events)
    return None if trajectory is None or np.isnan(trajectory.reliability).any() else trajectory


def label_windows(study: Study) -> GazeWindows:
    """A window takes the trust and the reliability that held at its middle."""
    parts = []
    for index, frames in enumerate(collect_frames(study, "gaze-trust", "gaze")):
        trajectory = labelled_trajectory(frames.take)
        if trajectory is None:
            continue
        middles = frames.times - frames.window_s / 2
        latest = np.searchsorted(trajectory.times, middles, side="right") - 1
        kept = (latest >= 0) & (middles - trajectory.times[latest] <= LABEL_LASTS_S)
        if kept.any():
            trust, reliability = trajectory.trust[latest[kept]], trajectory.reliability[latest[kept]]
            labels = np.array([CALLS.index(state) for state in map(call, trust, reliability)])
            who, where = np.full(len(labels), frames.take.operator), np.full(len(labels), index)
            parts.append((frames.values[kept], labels, trust, reliability, who, where, frames.times[kept]))
    if not parts:
        raise UserError(
            f"{study.name} has no usable gaze from the time of its trials; `opstate-train check` shows each recording"
        )
    return GazeWindows(*map(np.concatenate, zip(*parts, strict=True)))
