"""The settings that bear on estimates, as each estimator is given them."""

from __future__ import annotations

import msgspec

from edge.estimates.confidence.settings import ConfidenceSettings
from edge.estimates.workload.queue import QueueSettings
from edge.estimates.workload.settings import WorkloadSettings


class EstimateOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that bear on estimates."""

    signals: tuple[str, ...] = ()  # of "eeg" and "gaze", those that the station has
    steady_lighting: bool = False
    workload: WorkloadSettings = WorkloadSettings()
    queue: QueueSettings = QueueSettings()
    confidence: ConfidenceSettings = ConfidenceSettings()
