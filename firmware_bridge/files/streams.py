"""What the readers share in turning stored columns into streams."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.channels import Column, map_eeg
from firmware_bridge.chunks import EegChunk, EegLayout, Floats, GazeChunk
from firmware_bridge.events import Marker
from firmware_bridge.files.contents import Stream
from firmware_bridge.files.timing import CLOCK_JUMP_S, LONGEST_STEP_S, measured_rate
from firmware_bridge.gaze import map_gaze
from firmware_bridge.settings import EegSettings, GazeSettings
from firmware_bridge.triggers import TriggerChannel

BLOCK_VALUES = 1 << 17  # decoded at once: enough to hide the overhead, and still within the processor's cache
_NO_MARKER = re.compile(r"0*([.,]0*)?|nan?")

# Given the indices of some columns, the times (n,) and their values (n, columns), block by block.
Blocks = Callable[[Sequence[int]], Iterator[tuple[Floats, NDArray[Any]]]]


def slices(samples: int, width: int) -> Iterator[slice]:
    step = max(1, BLOCK_VALUES // width)
    return (slice(start, min(start + step, samples)) for start in range(0, samples, step))


def rows_where(kept: NDArray[np.bool_]) -> NDArray[np.bool_] | slice:
    """An index that copies nothing in the usual case, where every row is kept."""
    return slice(None) if kept.all() else kept


def eeg_stream(
    name: str,
    columns: Sequence[Column],
    blocks: Blocks,
    settings: EegSettings,
    *,
    rate_hz: float,
    samples: int,
    start_s: float,
    end_s: float,
    left_out: Sequence[str] = (),
) -> Stream:
    """`left_out` are the labels of channels that are not among the columns."""
    try:
        found = map_eeg(name, rate_hz, columns, msgspec.structs.replace(settings, unit=1.0))
        layout, used, trigger = found.layout, found.columns.tolist(), found.trigger
    except UserError:  # it can still be described; `chunks` meets the same error
        layout, used, trigger = EegLayout(name=name, rate_hz=rate_hz, channels=()), [], None

    def chunks() -> Iterator[EegChunk]:
        eeg = map_eeg(name, rate_hz, columns, settings)
        scaled = (eeg.scale_uv != 1).any()
        for times, values in blocks(eeg.columns.tolist()):
            yield EegChunk(eeg.layout, times, values * eeg.scale_uv if scaled or values.dtype.kind != "f" else values)

    def codes() -> Iterator[Marker]:
        if trigger is not None:
            channel, label = TriggerChannel(), columns[trigger].label
            for times, values in blocks([trigger]):
                yield from (Marker(time, str(code), label) for time, code in channel.onsets(times, values[:, 0]))

    return Stream(
        kind="eeg",
        name=name,
        rate_hz=rate_hz,
        samples=samples,
        start_s=start_s,
        end_s=end_s,
        channels=layout.channels,
        unit=", ".join(dict.fromkeys(columns[index].unit or "not stated" for index in used)),
        chunks=chunks,
        codes=codes,
        eog=layout.eog,
        ignored=[*(column.label for index, column in enumerate(columns) if index not in used), *left_out],
    )


def stamped_eeg(
    name: str, columns: Sequence[Column], times: Floats, values: NDArray[Any], settings: EegSettings, rate_hz: float
) -> Stream:
    """An EEG stream that is in memory, with a time for each sample."""

    def blocks(picked: Sequence[int]) -> Iterator[tuple[Floats, NDArray[Any]]]:
        for part in slices(len(times), len(picked)):
            yield times[part], values[part, picked]

    start_s, end_s = float(times[0]), end_of(times, rate_hz)
    return eeg_stream(
        name, columns, blocks, settings, rate_hz=rate_hz, samples=len(times), start_s=start_s, end_s=end_s
    )


def gaze_stream(
    path: Path,
    times: Floats,
    position: Floats,
    pupil: Floats,
    settings: GazeSettings,
    *,
    eyes: tuple[str, ...],
    unit: str,
    rate_hz: float | None = None,
    pupil_unit: str = "mm",
    distance_mm: Floats | None = None,
) -> Stream:
    """`position` is (n, eyes, 2) in `unit`, `pupil` is (n, eyes), and NaN is lost signal.

    `distance_mm` holds the tracker's measurements, whose median serves where the settings give no distance.
    """
    require_order(path, times)
    rate_hz = rate_hz or measured_rate(times)
    if settings.distance_mm is None and distance_mm is not None and (distance_mm > 0).any():
        settings = msgspec.structs.replace(settings, distance_mm=float(np.median(distance_mm[distance_mm > 0])))
    settings = msgspec.structs.replace(settings, unit=None, labels=())  # those are for streams that do not say
    measured = ["x", "y"] * bool(np.isfinite(position).any()) + ["pupil"] * bool((pupil > 0).any())
    columns = gaze_columns(eyes, unit if "x" in measured else "deg", pupil_unit)

    def chunks() -> Iterator[GazeChunk]:
        if not 1 / LONGEST_STEP_S <= rate_hz <= 1000 / LONGEST_STEP_S:
            raise UserError(f"{path} has times that give {rate_hz:g} Hz, which is no tracker's rate; check their unit")
        gaze = map_gaze(path.name, rate_hz, columns, settings)
        for part in slices(len(times), len(columns)):
            yield gaze.chunk(times[part], gaze_samples(position[part], pupil[part]))

    return Stream(
        kind="gaze",
        name=path.name,
        rate_hz=rate_hz,
        samples=len(times),
        start_s=float(times[0]),
        end_s=end_of(times, rate_hz),
        channels=gaze_channels(eyes, measured),
        unit=unit,
        chunks=chunks,
    )


def gaze_channels(eyes: Sequence[str], measured: Sequence[str] = ("x", "y", "pupil")) -> list[str]:
    return [name if eye == "both" else f"{eye}_{name}" for eye in eyes for name in measured]


def gaze_columns(eyes: Sequence[str], unit: str, pupil_unit: str) -> list[Column]:
    """The columns of `gaze_samples`, described by XDF's conventions."""
    kinds = (("ScreenX", unit), ("ScreenY", unit), ("Diameter", pupil_unit))
    return [Column(label, *kind, eye) for eye in eyes for label, kind in zip(gaze_channels([eye]), kinds, strict=True)]


def gaze_samples(position: Floats, pupil: Floats) -> Floats:
    """(n, eyes * 3): x, y and pupil for each eye."""
    return np.concatenate([position, pupil[:, :, None]], axis=2).reshape(len(pupil), 3 * pupil.shape[1])


def end_of(times: Floats, rate_hz: float) -> float:
    return float(times.max()) + (1 / rate_hz if rate_hz else 0.0)


def require_order(path: Path, times: Floats) -> None:
    """Raise UserError unless a table has samples, and they are one recording."""
    if not len(times):
        raise UserError(f"{path} has a header and no samples; export it again with the samples")
    back = np.flatnonzero(times < np.maximum.accumulate(times) - CLOCK_JUMP_S)
    if len(back):
        raise UserError(
            f"{path}: time goes back from {times[: back[0]].max():.3f} s to {times[back[0]]:.3f} s at sample "
            f"{back[0] + 1}; sort the rows by time, and keep each recording in a file of its own"
        )


def cells_where(cells: NDArray[Any], test: Callable[[str], object]) -> NDArray[np.bool_]:
    """Which cells of a column of text pass a test, which sees each distinct one once and in lower case."""
    passed = {cell for cell in set(cells) if test(cell.lower())}
    return np.fromiter(map(passed.__contains__, cells), bool, len(cells))


def cell_markers(times: Floats, cells: NDArray[Any], source: str) -> list[Marker]:
    """The markers in a column of text that is empty or 0 between them."""
    marked = np.flatnonzero(~cells_where(cells, _NO_MARKER.fullmatch))
    return [Marker(float(times[row]), cells[row], source) for row in marked]
