"""An eye tracker's export of metrics. It cannot be played, and is known only so that the user can be told why."""

from __future__ import annotations

import re

from firmware_bridge import UserError
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File

HEADINGS = ("TOI", "AOI")

_METRICS = re.compile(r"(^|[\W_])([at]oi|fix|fixations?|saccades?|glances?)[\W_]|fixation(duration|count|point)", re.I)


def recognises(file: File) -> bool:
    if any(key.endswith("_gaze_x") for key in file.table.keys):
        return False  # Data Viewer's report of samples also says which lie in a saccade
    return bool(_METRICS.search(" ".join([file.text[:500], *file.table.header, ""])))


def read(file: File, options: Options) -> Contents:
    raise UserError(
        f"{file.path} holds metrics or fixations, not gaze samples; make a data export with the timestamps, "
        "the gaze points in pixels and the pupil diameters"
    )
