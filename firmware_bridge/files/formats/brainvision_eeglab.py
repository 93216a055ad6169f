"""BrainVision and EEGLAB, through MNE."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.columns import Column
from firmware_bridge.events import Marker
from firmware_bridge.files.contents import Contents, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import import_extra, reading
from firmware_bridge.files.streams import eeg_stream, slices

_BRAINVISION = re.compile(r"Brain ?Vision.*(Header|Marker) File")
_IN_VOLTS = ("eeg", "eog")


def recognises(file: File) -> bool:
    return bool(_BRAINVISION.match(file.text)) or file.path.suffix.lower() in (".set", ".fdt", ".eeg")


def read(file: File, options: Options) -> Contents:
    path = file.path
    if path.suffix.lower() not in (".vhdr", ".ahdr", ".set"):
        raise UserError(f"{path} is part of a recording; give its .vhdr (BrainVision) or .set (EEGLAB) file")
    form = "EEGLAB" if path.suffix.lower() == ".set" else "BrainVision"
    mne = import_extra("mne", path)
    with reading(path, form):
        raw = (mne.io.read_raw_eeglab if form == "EEGLAB" else mne.io.read_raw_brainvision)(path, verbose="critical")
    kinds, rate_hz, samples = raw.get_channel_types(), round(raw.info["sfreq"], 6), _whole_samples(raw)
    if not samples:
        raise UserError(f"{path} holds no samples; its data file is empty")
    scales = np.array([1e6 if kind in _IN_VOLTS else 1.0 for kind in kinds])

    def blocks(columns: Sequence[int]) -> Iterator[tuple[Floats, Floats]]:
        for part in slices(samples, len(columns)):
            with reading(path, form):
                values = raw.get_data(columns, part.start, part.stop, verbose="critical")
            yield np.arange(part.start, part.stop) / rate_hz, values.T * scales[columns]

    columns = [Column(label, kind, "uV") for label, kind in zip(raw.ch_names, kinds, strict=True)]
    stream = eeg_stream(
        path.name, columns, blocks, options.eeg, rate_hz=rate_hz, samples=samples, start_s=0.0, end_s=samples / rate_hz
    )
    markers = [Marker(float(each["onset"]), _marker_text(each["description"], form)) for each in raw.annotations]
    notes = [f"it is cut off: {samples} of its {raw.n_times} samples are whole"] if samples < raw.n_times else []
    return Contents(format=form, streams=[stream], markers=markers, notes=notes)


def _whole_samples(raw: Any) -> int:
    """EEGLAB's header gives the length, which a separate file of float32 samples may fall short of."""
    data = Path(raw.filenames[0])
    stored = data.stat().st_size // (4 * len(raw.ch_names)) if data.suffix.lower() == ".fdt" else raw.n_times
    return int(min(raw.n_times, stored))


def _marker_text(description: str, form: str) -> str:
    """MNE puts a BrainVision marker's type before its text."""
    kind, _, text = description.partition("/")
    return str(text or kind if form == "BrainVision" else description)
