"""EyeLink's ASC, as edf2asc writes it: samples between lines that start with a keyword."""

from __future__ import annotations

import math
import re
from pathlib import Path

import msgspec
import numpy as np

from firmware_bridge import UserError
from firmware_bridge.chunks import Floats
from firmware_bridge.files.contents import CUT_OFF, Contents, Marker, Options
from firmware_bridge.files.formats import File
from firmware_bridge.files.opening import open_text
from firmware_bridge.files.streams import gaze_stream
from firmware_bridge.settings import GazeSettings

_SIDES = ("left", "right")
_RUN_LINES = 1 << 14  # samples are parsed this many at a time
_NOMINAL_DISTANCE_MM = 600.0  # any distance gives the same angles, with a screen scaled to match
_SIGNS = re.compile(
    r"^(\*\* (CONVERTED FROM|TYPE: EDF)|MSG\s+\d|START\s+\d.*SAMPLES)|^\d[\d.]*(\t *-?[\d.]+){3,}\t\.{3}", re.M | re.I
)
_SAMPLE = re.compile(r"[\d.]+(\s+(-?[\d.]+(e[-+]?\d+)?|nan)(?!\S)){3,}", re.I)
_LOST = re.compile(r"\.(?<=\s\.)(?!\S)")
_MESSAGE = re.compile(r"MSG\s+([\d.,]+)\s+(?:(-?\d+)\s+(?=[^\d\s]))?(.*)", re.I)  # its time, an offset, its text
_HOUSEKEEPING = re.compile(r"!|VALIDATE|DRIFTCORRECT|RECCFG|ELCL|THRESHOLDS|CAMERA_|PUPIL_DATA|\w+_COORDS")


def recognises(file: File) -> bool:
    return bool(_SIGNS.search(file.text))


def read(file: File, options: Options) -> Contents:
    asc = _Asc(file.path)
    with open_text(file.path) as lines:
        for line in lines:
            asc.take(line)
    asc.parse_run()
    if not asc.runs:
        raise UserError(f"{file.path} holds events and no samples; convert it again without edf2asc's -e or -ns")
    values = np.concatenate(asc.runs)
    times, eyes = values[:, 0] / 1000, [index for index, eye in enumerate(_SIDES) if eye in asc.seen]
    if asc.rate_hz > 1000:  # unless it was asked for fractions, edf2asc gives two samples the same millisecond
        times[1:] += (np.diff(times) == 0) / asc.rate_hz
    measured = values[:, 1:].reshape(-1, 2, 3)[:, eyes]
    stream = gaze_stream(
        file.path,
        times,
        measured[:, :, :2],
        measured[:, :, 2],
        asc.geometry(options.gaze),
        eyes=tuple(_SIDES[index] for index in eyes),
        unit="px",
        rate_hz=asc.rate_hz,
        pupil_unit="arbitrary",
    )
    return Contents(
        format="EyeLink ASC", streams=[stream], markers=asc.markers, start_s=stream.start_s, notes=asc.notes
    )


class _Asc:
    """The lines so far. Each block of recording says anew which eyes it has and how they are measured."""

    def __init__(self, path: Path) -> None:
        self.runs: list[Floats] = []  # each (n, 7): ms, then x, y and pupil diameter of the left eye and of the right
        self.markers: list[Marker] = []
        self.notes: list[str] = []
        self.seen: set[str] = set()
        self.rate_hz = 0.0
        self._path = path
        self._lines: list[str] = []
        self._eyes: list[str] = []
        self._calibrating = False  # its report has lines of bare numbers
        self._area = True
        self._prescaler = 1.0
        self._corners: list[float] = []  # left, top, right, bottom
        self._px_per_deg: list[list[float]] = []
        self._input = "0"

    def take(self, line: str) -> None:
        if line[0].isdigit():
            if self._calibrating:
                return
            self._lines.append(line)
            if len(self._lines) >= _RUN_LINES:
                self.parse_run()
        elif message := _MESSAGE.match(line):
            self._message(float(message[1].replace(",", ".")) - int(message[2] or 0), message[3].strip())
        elif (words := line.upper().replace(",", ".").split()) and (line.endswith("\n") or words[0] == "END"):
            try:
                self._keyword(words)
            except (ValueError, IndexError):
                raise UserError(f"{self._path} has a damaged line, {line.strip()[:60]!r}; convert it again") from None

    def parse_run(self) -> None:
        lines, self._lines = self._lines, []
        if len(lines) > 1 and not lines[-1].endswith("\n") and len(lines[-1].split()) < len(lines[-2].split()):
            lines.pop()
            self.notes.append(CUT_OFF)
        lines = _LOST.sub("nan", "".join(lines).replace(",", ".")).splitlines()
        if not lines:
            return
        # With no lines but samples, only their flags tell: one eye has three, and two have five.
        eyes = self._eyes or list(_SIDES[: 1 + bool(re.search(r"\s[.A-Z]{5}(\s|$)", lines[0]))])
        width = 1 + 3 * len(eyes)
        try:
            stored = np.loadtxt(lines, usecols=range(width), comments=None, ndmin=2)
        except ValueError:  # a message of several lines may have one that starts with a digit
            rows = [match[0].split()[:width] for match in map(_SAMPLE.match, lines) if match]
            stored = np.array([row for row in rows if len(row) == width], float).reshape(-1, width)
        run = np.full((len(stored), 7), np.nan)
        run[:, 0] = stored[:, 0]
        for place, eye in enumerate(eyes):
            x, y, pupil = stored[:, 1 + 3 * place : 4 + 3 * place].T
            left, top = self._corners[:2] or (0.0, 0.0)
            diameter = np.sqrt(pupil.clip(0)) if self._area else pupil
            start = 1 + 3 * _SIDES.index(eye)
            run[:, start : start + 3] = np.c_[x / self._prescaler - left, y / self._prescaler - top, diameter]
        if len(run):
            self.runs.append(run)
            self.seen.update(eyes)

    def geometry(self, settings: GazeSettings) -> GazeSettings:
        """The tracker was told the screen's size and distance, and ends each block with its pixels per degree."""
        pixels, size, distance = settings.screen_px, settings.screen_mm, settings.distance_mm
        if self._corners:
            left, top, right, bottom = self._corners
            pixels = (2.0 * math.ceil((right - left) / 2), 2.0 * math.ceil((bottom - top) / 2))  # 1919 means 1920
        if pixels and size is None and self._px_per_deg:
            distance = distance or _NOMINAL_DISTANCE_MM
            width, height = np.radians(pixels / np.median(self._px_per_deg, axis=0)) * distance
            size = (float(width), float(height))
        return msgspec.structs.replace(settings, screen_px=pixels, screen_mm=size, distance_mm=distance)

    def _message(self, time_ms: float, text: str) -> None:
        if text.startswith("GAZE_COORDS") or (text.startswith("DISPLAY_COORDS") and not self._corners):
            corners = [float(side.replace(",", ".")) for side in re.findall(r"-?\d+(?:[.,]\d+)?", text)]
            if len(corners) == 4:
                self.parse_run()
                self._corners = corners
        if text and not _HOUSEKEEPING.match(text):
            self.markers.append(Marker(time_ms / 1000, text, "messages"))

    def _keyword(self, words: list[str]) -> None:
        keyword = words[0]
        if keyword in ("START", "SAMPLES", "PUPIL", "PRESCALER"):
            self.parse_run()
        if keyword in ("START", "SAMPLES", ">>>>>>>"):
            self._calibrating = keyword == ">>>>>>>"
        if keyword in ("START", "SAMPLES"):
            self._eyes = [eye for eye in _SIDES if eye.upper() in words] or self._eyes
        if keyword == "SAMPLES":
            if words[1] != "GAZE":
                raise UserError(f"{self._path} has {words[1]} samples, not gaze; convert it again with edf2asc -sg")
            self.rate_hz = float(words[words.index("RATE") + 1]) if "RATE" in words else self.rate_hz
        elif keyword == "PUPIL":
            self._area = words[1] == "AREA"
        elif keyword == "PRESCALER":
            self._prescaler = float(words[1]) or 1.0
        elif keyword == "END" and words[-3:-2] == ["RES"] and "." not in words[-2:]:
            resolution = [float(word) for word in words[-2:]]
            self._px_per_deg += [resolution] if min(resolution) > 0 else []
        elif keyword == "INPUT" and words[2] != self._input:
            self._input = words[2]
            if self._input != "0":
                self.markers.append(Marker(float(words[1]) / 1000, self._input, "input port"))
