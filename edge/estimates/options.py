"""The settings that bear on estimates, as each estimator is given them."""

from __future__ import annotations

import msgspec

from edge.estimates.confidence.settings import ConfidenceSettings
from edge.estimates.workload.queue import QueueSettings
from edge.estimates.workload.settings import WorkloadSettings
from edge.signals.gaze.areas import Areas


class EstimateOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that bear on estimates."""

    signals: tuple[str, ...] = ()  # of "eeg" and "gaze", those that the station has
    steady_lighting: bool = False
    areas: Areas = {}  # of interest, for gaze
    workload: WorkloadSettings = WorkloadSettings()
    queue: QueueSettings = QueueSettings()
    confidence: ConfidenceSettings = ConfidenceSettings()
