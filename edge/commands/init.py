"""`opstate init`: settings for the devices that are found. It writes to no serial port."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from firmware_bridge import UserError
from firmware_bridge.devices import liblsl
from firmware_bridge.devices.port import usb_ports
from firmware_bridge.devices.tobii import TobiiSettings, find_trackers

# What a dongle's USB description contains. OpenBCI's has only the name of its chip.
DONGLES = {"ft231x": "cyton", "cgx": "cgx", "cognionics": "cgx"}

HEAD = """\
# Settings for `opstate run`. Check them with `opstate doctor`. A commented key shows an example.
station = "desk-1"                  # its name in the topics; no two stations on a broker may share one
# state_dir = "/var/lib/opstate"

[mqtt]
host = "127.0.0.1"
port = 1883                         # as a rule 8883 with TLS
# tls = true                        # needed for a broker on another machine
"""
HINTS = {
    "eeg": """\
# labels = ["Fp1", "Fp2", "C3", "C4", "P7", "P8", "O1", "O2"]   # where each input is, if the source does not say
# mains_hz = 50                     # both 50 and 60 Hz are removed unless it is set
""",
    "gaze": """\
# screen_mm = [527, 296]            # these three are needed unless the tracker knows them, or gives degrees
# screen_px = [1920, 1080]
# distance_mm = 650
# steady_lighting = true            # only if the screen's brightness is steady: it lets the pupil show workload
""",
    "markers": "",
}
NOT_FOUND = {
    "eeg": 'No headset was found. `source` may also be "cyton" or "cgx", with a `port`.',
    "gaze": 'No eye tracker was found. `source` may also be "tobii", with the `python` that has its SDK.',
    "markers": 'No marker stream was found. `source` may also be "trigger", a serial box, with a `port`.',
}
TAIL = """\
# [triggers]                        # what trigger codes and plain markers mean
# 1 = "prompt"
# 2 = ["decision", {type = "trial", automation_correct = true}]

# [recording]
# enabled = true                    # keeps raw signals on this station; it needs the operators' consent
"""

Keys = dict[str, str]


class Survey(NamedTuple):
    found: dict[str, list[Keys]]  # for each section, the keys of each device that could fill it
    notes: list[str]


def survey(tobii_python: str | None) -> Survey:
    found: dict[str, list[Keys]] = {kind: [] for kind in HINTS}
    notes = []
    with ThreadPoolExecutor() as pool:
        trackers = pool.submit(find_trackers, TobiiSettings(python=tobii_python))
        try:
            streams = liblsl.find_streams(liblsl.THOROUGH_S)
            for kind, devices in found.items():
                devices += [{"source": "lsl", "name": stream.name()} for stream in liblsl.of_kind(streams, kind)]
        except UserError as error:
            notes.append(f"LSL was not searched: {error}")
        for port, description in usb_ports().items():
            source = next((source for word, source in DONGLES.items() if word in f"{port} {description}".lower()), None)
            if source:
                found["eeg"].append({"source": source, "port": port})
            else:
                notes.append(f'serial port {port} ({description}) may be the `port` of a "cyton", "cgx" or "trigger"')
        try:
            python = {"python": tobii_python} if tobii_python else {}
            found["gaze"] += [{"source": "tobii", "serial": serial, **python} for serial in trackers.result()]
        except UserError as error:
            notes.append(f"Tobii was not searched: {error if tobii_python else 'name its Python with --tobii-python'}")
    return Survey(found, notes)


def settings_text(found: Survey) -> str:
    notes = "".join(f"# {''.join(filter(str.isprintable, note))}\n" for note in found.notes)
    sections = [_section(kind, devices) for kind, devices in found.found.items()]
    return "\n".join(filter(None, [HEAD, *sections, TAIL, notes]))


def summary(found: Survey) -> list[str]:
    lines = []
    for kind, devices in found.found.items():
        listed = ", ".join(" ".join([*keys.values()][:2]) for keys in devices) or "none found"
        lines.append(f"{kind}: {listed}{'; choose one in the file' if len(devices) > 1 else ''}")
    return lines + found.notes


def _section(kind: str, devices: list[Keys]) -> str:
    """Switched on where exactly one device fits."""

    def lines(keys: Keys, prefix: str) -> str:
        return f"{prefix}[{kind}]\n" + "".join(f"{prefix}{key} = {_quoted(value)}\n" for key, value in keys.items())

    if len(devices) == 1:
        return lines(devices[0], "") + HINTS[kind]
    remark = f"Several {kind} sources were found: uncomment one." if devices else NOT_FOUND[kind]
    return f"# {remark}\n" + "".join(lines(keys, "# ") for keys in devices or [{"source": "lsl"}]) + HINTS[kind]


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also forbids a bare DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
