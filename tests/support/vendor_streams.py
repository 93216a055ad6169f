"""LSL streams shaped as each vendor's connector declares them, with simulated samples."""

from typing import NamedTuple
from xml.sax.saxutils import escape

import numpy as np

from tests.support.outlet import Outlet

SITES = ["Fp1", "Fp2", "F3", "F4", "P3", "P4", "O1", "O2"]
EMOTIV = ["AF3", "F7", "F3", "FC5", "T7", "P7", "O1", "O2", "P8", "T8", "FC6", "F4", "F8", "AF4"]
MUSE = ["TP9", "AF7", "AF8", "TP10"]
UNICORN = ["Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8"]
SCREEN = "screen_mm = [500, 300]\nscreen_px = [2000, 1000]\ndistance_mm = 500\n"
ANGLES = np.degrees(np.arctan([0.25, -0.15]))  # of the point that every screen-based tracker below reports


class VendorStream(NamedTuple):
    name: str
    type: str
    rate_hz: float
    channels: list  # as Outlet takes them
    values: list  # for each channel: a number, or "eeg", "count", or a pair (between codes, during code 5)
    sites: list | None = None  # for EEG: what they should be read as
    needs: tuple[str, str] = ("", "")  # the key that only the user knows, and the lines that give it
    format: str = "float32"
    per_uv: float = 1.0

    def xml(self):
        channels = [{"label": each} if isinstance(each, str) else each for each in self.channels]
        fields = {"name": self.name, "type": self.type, "nominal_srate": self.rate_hz, "channel_format": self.format}
        described = "".join(f"<channel>{_elements(channel)}</channel>" for channel in channels)
        fields["channel_count"] = len(self.values)
        return f"<info>{_elements(fields)}<desc><channels>{described}</channels></desc></info>"

    def samples(self, eeg_uv):
        """`eeg_uv` is (n, sites); for a tracker, only its length counts."""
        count, eeg = np.arange(len(eeg_uv)), iter(eeg_uv.T * self.per_uv)

        def column(value):
            if isinstance(value, tuple):
                return np.where(count % 250 // 10 == 3, value[1], value[0])
            return next(eeg) if value == "eeg" else count if value == "count" else np.full(len(count), value)

        return np.column_stack([column(value) for value in self.values]).astype(float)

    def outlet(self, samples):
        true_hz = 120 if self.sites is None and self.rate_hz in (0, 600) else None
        return Outlet(self.name, self.type, samples, self.rate_hz, self.channels, true_hz=true_hz, format=self.format)


def _elements(fields):
    return "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in fields.items())


def _each(labels, **fields):
    return [{"label": label, **fields} for label in labels]


def _eyes(*kinds, **fields):
    return [
        {"label": f"{kind}_{eye}", "type": kind, "unit": unit, "eye": eye, **fields}
        for eye in ("left", "right")
        for kind, unit in kinds
    ]


_UV, _EEG8 = {"type": "EEG", "unit": "microvolts"}, ["eeg"] * 8
_LABELS, _GEOMETRY = ("labels", f"labels = {SITES}\n"), ("screen_mm", SCREEN)
_WORLD = {"eye": "both", "coordinate_system": "world"}
_NEON_EYE = ["PupilDiameter", *(part + axis for part in ("EyeballCenter", "OpticalAxis") for axis in "XYZ")]

STREAMS = {
    "unicorn": VendorStream("UN-2019.05.51", "Data", 250, [], [*_EEG8, 0, 1, 0, 0, 0, 0, 93, "count", 1], UNICORN),
    "unicorn, renamed": VendorStream("desk 4", "Data", 250, [], [*_EEG8, 0, 1, 0, 0, 0, 0, 93, 0, 1], UNICORN),
    "emotiv": VendorStream(
        "EmotivDataStream-EEG",
        "EEG",
        128,
        _each(["Timestamp", "Counter", "Interpolate", *EMOTIV, "HardwareMarker", "Markers"], **_UV),
        [1.7e9, "count", 0, *["eeg"] * 14, 0, (0, 5)],
        EMOTIV,
    ),
    "muse": VendorStream("Muse", "EEG", 256, _each([*MUSE, "Right AUX"], **_UV), [*["eeg"] * 4, 0], MUSE),
    "openbci": VendorStream("obci_eeg1", "EEG", 250, [], _EEG8, SITES, _LABELS),
    "dsi": VendorStream(
        "WS-default", "EEG", 300, _each([*SITES, "X1", "X2", "A2", "TRG"], **_UV), [*_EEG8, 0, 0, 0, (0, 5)], SITES
    ),
    "openvibe": VendorStream(
        "openvibeSignal", "signal", 250, _each(SITES, type="signal", unit="unknown"), _EEG8, SITES
    ),
    "biosemi": VendorStream(
        "BioSemi",
        "EEG",
        256,
        [*_each(["Trig1"], type="Trigger"), *_each([*SITES, "EX1"], **_UV)],
        [(-0x680100, -0x680100 + 5), *_EEG8, 0],
        SITES,
    ),
    "brainamp, raw": VendorStream(
        "BrainAmpSeries-Dev_1",
        "EEG",
        500,
        [*_each(SITES, **_UV, scaling_factor="0.1"), *_each(["triggerStream"], type="EEG", unit="code")],
        [*_EEG8, (-1, 5)],
        SITES,
        format="int16",
        per_uv=10,
    ),
    "liveamp": VendorStream(
        "LiveAmpSN-054206-0127",
        "EEG",
        250,
        [
            *_each(SITES, **_UV),
            *_each(["ACC_X"], type="ACC"),
            *_each(["SampleCounter"], type="SampleCounter"),
            *_each(["DeviceTrigger", "STETriggerIn"], type="Trigger", unit="integer"),
        ],
        [*_EEG8, 0, "count", -1, (-1, 5)],
        SITES,
    ),
    "mne-lsl": VendorStream(
        "MNE-LSL-Player",
        "",
        250,
        [*_each(SITES, type="eeg", unit="0"), *_each(["STI 014"], type="stim", unit="0")],
        [*_EEG8, (0, 5)],
        SITES,
        format="double64",
        per_uv=1e-6,
    ),
    "eyelink": VendorStream(
        "EyeLink",
        "Gaze",
        500,
        _each(
            [
                "leftEyeX",
                "leftEyeY",
                "rightEyeX",
                "rightEyeY",
                "leftPupilArea",
                "rightPupilArea",
                "pixelsPerDegreeX",
                "pixelsPerDegreeY",
                "eyelink_timestamp",
                "LSL_timestamp",
            ],
            type="eyetracking",
        ),
        [(1500, -32768), (250, -32768), 1500, 250, (np.pi * 1.75**2, 0), np.pi * 1.75**2, 35, 35, "count", "count"],
        needs=_GEOMETRY,
        format="double64",
    ),
    "gazepoint": VendorStream(
        "GazepointEyeTracker",
        "gaze",
        150,
        [
            *_each(["FPOGX", "FPOGY", "FPOGV", "BPOGX", "BPOGY", "BPOGV"], type="gaze", unit="percent"),
            *_each(["LPD", "LPMM", "LPMMV", "RPMM", "RPMMV", "LEYEZ"], type="pupil"),
        ],
        [0.1, 0.1, 1, 0.75, 0.25, (1, 0), 17, 3.5, (1, 0), 3.5, 1, 0.6],
        needs=_GEOMETRY,
    ),
    "smi": VendorStream(
        "iViewX",
        "Gaze",
        0,
        _eyes(
            *((kind, "pixels") for kind in ("ScreenX", "ScreenY", "DiameterX", "DiameterY", "PupilX", "ReflexX")),
            ("Confidence", "normalized"),
        ),
        [(1500, 0), (250, 0), (3.5, 0), 3, 9, 9, 1] * 2,
        needs=_GEOMETRY,
    ),
    "tobii": VendorStream(
        "Tobii",
        "Eyetracker",
        600,
        _eyes(("ScreenX", "screencoords"), ("ScreenY", "screencoords"), ("pupilsize", "")),
        [(0.75, np.nan), (0.25, np.nan), (3.5, np.nan)] * 2,
        needs=_GEOMETRY,
    ),
    "pupil-core": VendorStream(
        "pupil_capture",
        "Gaze",
        0,
        [
            *_each(["confidence"], type="Confidence", eye="both"),
            *_each(["norm_pos_x"], type="ScreenX", unit="normalized", **_WORLD),
            *_each(["norm_pos_y"], type="ScreenY", unit="normalized", **_WORLD),
            *_each(["diameter0_2d", "diameter1_2d"], type="Diameter", unit="pixels"),
            *_each(["diameter0_3d", "diameter1_3d"], type="Diameter", unit="mm"),
        ],
        [(0.9, 0.1), 0.5, 0.5, 40, 40, 3.5, 3.5],
    ),
    "pupil-neon": VendorStream(
        "Neon Companion_Neon Gaze",
        "Gaze",
        200,
        [
            *_each(["x"], type="ScreenX", coordinate_system="image-space"),
            *_each(["y"], type="ScreenY", coordinate_system="image-space"),
            *_each(_NEON_EYE, eye="left", coordinate_system="camera-space"),
            *_each(_NEON_EYE, eye="right", coordinate_system="camera-space"),
        ],
        [1200, 600, (3.5, np.nan), -30, 9, -40, 0, 0, 1, 3.5, 30, 9, -40, 0, 0, 1],
    ),
}
