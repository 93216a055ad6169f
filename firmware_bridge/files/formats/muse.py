"""The CSV that muse-lsl records: `timestamps`, the channels in microvolts, and perhaps markers."""

from __future__ import annotations

import numpy as np

from firmware_bridge.channels import Column
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.streams import cell_markers, require_order, rows_where, stamped_eeg
from firmware_bridge.files.timing import settle, to_seconds

HEADINGS = ("timestamps", "TP9", "TP10")
MUSE_HZ = 256.0  # the file declares no rate


def recognises(file: File) -> bool:
    keys = set(file.table.keys)
    return "timestamps" in keys or {"timestamp", "tp9"} <= keys


def read(file: File, options: Options) -> Contents:
    table = file.table
    time = table.place("timestamps", "timestamp")
    assert time is not None
    marked = [place for place, key in enumerate(table.keys) if key.startswith(("marker", "stim"))]
    named = [place for place, key in enumerate(table.keys) if key and place not in (time, *marked)]
    channels = [place for place in named if not table.holds_text(place)]
    values, texts = table.columns([time, *channels], marked)
    timed = rows_where(np.isfinite(values[:, 0]))
    stamps = to_seconds(values[timed, 0])
    require_order(file.path, stamps)
    times, rate_hz, notes = settle(stamps, MUSE_HZ if "tp9" in table.keys else 0.0)
    columns = [Column(table.header[place], unit="uV") for place in channels]
    stream = stamped_eeg(file.path.name, columns, times, values[timed, 1:], options.eeg, rate_hz)
    markers = [
        marker
        for place, cells in zip(marked, texts[timed].T, strict=True)
        for marker in cell_markers(times, cells, table.header[place])
    ]
    return Contents(format="muse-lsl CSV", streams=[stream], markers=markers, start_s=stream.start_s, notes=notes)
