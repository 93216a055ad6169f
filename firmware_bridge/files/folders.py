"""Which files make up a recording, given some of them or their folder."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from firmware_bridge import UserError
from firmware_bridge.files import bids

FOLDERS = {".mff": "EGI", ".ds": "CTF", ".mefd": "MEF"}  # a recording in these formats is a folder
_MAIN_SUFFIXES = {  # by that of a file that is part of the same recording
    **dict.fromkeys([".eeg", ".vmrk"], (".vhdr",)),
    **dict.fromkeys([".dap", ".rs3", ".cef"], (".dat",)),
    **dict.fromkeys([".21e", ".pnt", ".log"], (".eeg", ".EEG")),
    ".dat": (".vhdr", ".lay"),
    ".fdt": (".set",),
    ".dpa": ("",),
    ".dpo": ("",),
    ".evt": (".cnt",),
    ".head": (".data",),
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


def find_files(paths: Iterable[Path | str]) -> list[Path]:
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
    return path.suffix.lower() in FOLDERS


def _may_be_recording(path: Path) -> bool:
    hidden = path.name.lower().startswith((".", "~$", "readme", "license"))
    return (path.is_file() or _is_recording_folder(path)) and not hidden and path.suffix.lower() not in _NOT_RECORDINGS
