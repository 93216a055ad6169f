"""The file formats. Each is a module here, named in FORMATS, with:

- `recognises(file) -> bool`, which goes by the contents, since people rename files;
- `read(file, options) -> Contents`.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from firmware_bridge import UserError
from firmware_bridge.files import bids
from firmware_bridge.files.contents import CUT_OFF, Contents, Options
from firmware_bridge.files.opening import WORKBOOKS, check_packing, open_bytes, open_text
from firmware_bridge.files.table import Table

if TYPE_CHECKING:
    from firmware_bridge.files.formats.layouts import TableLayout

# They are asked in this order, so the tables come last.
FORMATS = (
    "bids_recording",
    "edf",
    "journal",
    "xdf",
    "mne_raw",
    "eyelink",
    "tobii_sdk_json",
    "event_lines",
    "sample_table",
    "event_table",
)

_HEAD_BYTES = 1 << 14
_METRICS = re.compile(r"(^|[\W_])([at]oi|fix|fixations?|saccades?|glances?)[\W_]|fixation(duration|count|point)", re.I)
_MAIN_SUFFIXES = {  # by that of a file that is part of the same recording
    **dict.fromkeys([".eeg", ".vmrk"], (".vhdr",)),
    **dict.fromkeys([".dap", ".rs3", ".cef"], (".dat",)),
    **dict.fromkeys([".21e", ".pnt", ".log"], (".eeg", ".EEG")),
    **{
        ".dat": (".vhdr", ".lay"),
        ".fdt": (".set",),
        ".dpa": ("",),
        ".dpo": ("",),
        ".evt": (".cnt",),
        ".head": (".data",),
    },
}
_NOT_RECORDINGS = {".toml", ".md", ".pdf", ".png", ".jpg", ".mp4", ".docx", ".html", ".ini", ".db"}
_PUPIL_LABS = (
    r"(3d_eye_states|blinks|fixations|saccades|imu|labels|template|sections|scene_camera|marker_detections|"
    r"(pupil|world|surface|head_pose)\w*|\w*info|\w+_(report|timestamps))\..*"
)
_BY_PRODUCTS = {  # a recorder's main file -> what it leaves beside it, which is not played by itself
    "OpenBCI-RAW-*": r"BrainFlow-RAW.*",
    "*_all_gaze.csv": r".*_fixations\.csv|Data_Summary.*",
    "*_intervalMarker.csv": r".*_intervalMarker\.csv|.*\.json",
    "gaze.csv": _PUPIL_LABS,
    "gaze_positions.csv": _PUPIL_LABS,
}


class File:
    """A file whose format is being looked for."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.head = b"\0"  # of a recording that is a folder
        if not path.is_dir():
            check_packing(path)
            with open_bytes(path) as file:
                self.head = file.read(_HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        """How the file begins."""
        with open_text(self.path) as file:
            return file.read(_HEAD_BYTES).lstrip()

    @cached_property
    def table(self) -> Table:
        from firmware_bridge.files.formats.event_table import HEADINGS
        from firmware_bridge.files.formats.layouts import known_heading

        known = known_heading(self.options)
        return Table(self.path, lambda key: key in HEADINGS or known.fullmatch(key.replace("_", "")))

    @cached_property
    def layout(self) -> TableLayout | None:
        from firmware_bridge.files.formats.sample_table import find_layout

        return find_layout(self.table, self.options)


def read(path: Path, options: Options) -> Contents:
    file = File(path, options)
    if not file.head.strip():
        raise UserError(f"{path} is empty; give a recording or a file of events")
    for module in _modules():
        if module.recognises(file):
            contents: Contents = module.read(file, options)
            if "table" in vars(file) and file.table.cut_off:
                contents.notes.append(CUT_OFF)
            return contents
    headings = ", ".join(file.table.header)
    if _METRICS.search(f"{file.text[:500]} {headings} "):
        raise UserError(
            f"{path} holds metrics or fixations, not gaze samples; make a data export with the timestamps, "
            "the gaze points in pixels and the pupil diameters"
        )
    begins = headings if path.suffix.lower() in WORKBOOKS else file.text.partition("\n")[0]
    raise UserError(
        f"{path} is in no known format (it begins {begins[:60]!r}); a table of events needs a `type` column, one of "
        "samples can be described as [eeg] table or [gaze] table, and `opstate inspect --help` lists the formats"
    )


def find(paths: Iterable[Path | str]) -> list[Path]:
    """The files to read: those in a folder for the folder, the header for its data file, and each only once."""
    found: dict[Path, Path] = {}
    for given in map(Path, paths):
        if not given.exists():
            raise UserError(f"{given} does not exist; check the path")
        for path in _in_folder(given) if given.is_dir() and not _is_recording_folder(given) else [given]:
            mains = map(path.with_suffix, _MAIN_SUFFIXES.get(path.suffix.lower(), ()))
            path = next(filter(Path.exists, mains), path)
            found.setdefault(path.resolve(), path)
    return list(found.values())


def _in_folder(folder: Path) -> list[Path]:
    if (folder / bids.DESCRIPTION).exists() or bids.root_of(folder):
        files = [each.path for each in bids.recordings(folder)] or bids.main_files(folder)
        if len(files) > 1:
            raise UserError(f"{folder} holds {len(files)} BIDS recordings; give one, such as {files[0]}")
    else:
        passed_over = [pattern for main, pattern in _BY_PRODUCTS.items() if any(folder.glob(main))]
        files = [path for path in sorted(folder.iterdir()) if _may_be_recording(path)]
        files = [path for path in files if not any(re.fullmatch(pattern, path.name) for pattern in passed_over)]
    if not files:
        raise UserError(f"{folder} holds no recording; give the files, or the folder that they are in")
    return files


def _is_recording_folder(path: Path) -> bool:
    from firmware_bridge.files.formats.mne_raw import FOLDERS

    return path.suffix.lower() in FOLDERS


def _may_be_recording(path: Path) -> bool:
    hidden = path.name.lower().startswith((".", "~$", "readme", "license"))
    return (path.is_file() or _is_recording_folder(path)) and not hidden and path.suffix.lower() not in _NOT_RECORDINGS


def _modules() -> Iterator[ModuleType]:
    return (importlib.import_module(f"{__name__}.{name}") for name in FORMATS)
