"""`opstate doctor`: tries the broker, the state folder, the models and each device, as `run` would use them."""

from __future__ import annotations

import os
import textwrap
import time
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import click

from edge.assembly import build_signals, load_models
from edge.broker import connect
from edge.daemon.devices import open_devices
from edge.settings import Settings
from edge.signals.base import HOP_S, Signal, SignalStatus
from firmware_bridge import UserError
from firmware_bridge.chunks import EegChunk, GazeChunk
from firmware_bridge.devices.base import Device, DeviceStatus

SEARCH_S = 7.0  # enough for a Cyton's reset or Tobii's search
LISTEN_S = 5.0  # enough to measure the rate, and for the filters to settle
ENOUGH_QUALITY = 0.5
COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}

CURES = {
    "missing": "no values come: check the headset's program",
    "railed": "the electrode has no contact: press it to the scalp, and check the reference",
    "flat": "the lead is unplugged or shorted",
    "noisy": "reseat or wet the electrode, and keep its lead still and away from mains cables",
}


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str
    more: tuple[str, ...] = ()

    def __str__(self) -> str:
        verdict = click.style(f"{self.verdict:5}", COLOURS.get(self.verdict))
        more = [line for text in self.more for line in textwrap.wrap(text, 100, subsequent_indent="  ")]
        return "\n".join([f"{verdict} {self.subject:8} {self.text}", *(f"{'':15}{line}" for line in more)])


def check_station(settings: Settings) -> Iterator[Finding]:
    yield _check_broker(settings)
    yield _check_state_dir(settings)
    yield from _check_models(settings)
    yield from _check_devices(settings)


def _check_broker(settings: Settings) -> Finding:
    try:
        with connect(settings.mqtt):
            return Finding("ok", "broker", f"{settings.mqtt}{', with TLS' if settings.mqtt.secure else ''}")
    except UserError as error:
        return Finding("FAIL", "broker", str(error))


def _check_state_dir(settings: Settings) -> Finding:
    nearest = next(folder for folder in (settings.state_dir, *settings.state_dir.parents) if os.path.lexists(folder))
    if os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir():
        return Finding("ok", "state", str(settings.state_dir))
    return Finding("FAIL", "state", f"this user cannot write to {settings.state_dir}; use sudo, or set state_dir")


def _check_models(settings: Settings) -> Iterator[Finding]:
    try:
        registry = load_models(settings, settings.signals)
    except UserError as error:
        yield Finding("FAIL", "model", str(error))
        return
    steady_lighting = settings.gaze and settings.gaze.steady_lighting
    for kind, loaded in registry.loaded.items():
        if kind == "pupil-workload" and kind not in settings.models.chosen and not steady_lighting:
            yield Finding("note", "model", f"{kind}: unused until [gaze] steady_lighting is true")
        else:
            yield Finding("ok", "model", f"{kind}: {loaded.model.label}")
    for kind, reason in registry.withheld.items():
        asked_for = settings.models.chosen.get(kind, "none") != "none"
        yield Finding("FAIL" if asked_for else "note", "model", f"{kind}: {reason}")


def _check_devices(settings: Settings) -> Iterator[Finding]:
    devices = open_devices(settings, wake=lambda: None)
    if not devices:
        yield Finding("note", "devices", "none are set; `opstate init` writes settings for them, which --config names")
        return
    factories = build_signals(settings.signals, settings.eeg.mains_hz if settings.eeg else None)
    signals = {kind: build() for kind, build in factories.items()}
    try:
        _listen(devices, signals)
        statuses = {kind: device.status() for kind, device in devices.items()}
    finally:
        for device in devices.values():
            device.close()
    for kind, status in statuses.items():
        yield _judge(kind, status, signals[kind].status() if kind in signals else None)


def _listen(devices: Mapping[str, Device], signals: Mapping[str, Signal]) -> None:
    """Feed the signals until each device has streamed for long enough, or has had its time to appear."""
    deadlines = dict.fromkeys(devices, time.monotonic() + SEARCH_S)
    unheard = set(devices)
    while time.monotonic() < max(deadlines.values()):
        for kind, device in devices.items():
            for reading in device.read():
                if isinstance(reading, EegChunk | GazeChunk):
                    signals[kind].push(reading)
            if kind in unheard and (state := device.status().state) in ("streaming", "failed"):
                unheard.remove(kind)
                deadlines[kind] = time.monotonic() + LISTEN_S * (kind in signals and state == "streaming")
        time.sleep(HOP_S)


def _judge(kind: str, device: DeviceStatus, signal: SignalStatus | None) -> Finding:
    if device.state != "streaming":
        return Finding("FAIL", kind, device.detail or f"the {device.source} source did not answer in time; try again")
    text = f"{device.source} {device.name}"
    if signal is None:
        return Finding("warn" if device.detail else "ok", kind, text, tuple(filter(None, [device.detail])))

    faults: dict[str, list[str]] = {}
    for channel, fault in signal.channels.items():
        faults.setdefault(fault, []).append(channel)
    good = faults.pop("good", [])
    if not signal.quality:  # on a desk, each channel can pass while together they hold no EEG
        good = []
    text += f", {device.rate_hz:g} Hz measured" if device.rate_hz else ""
    text += f", {device.lost_samples} samples lost, {len(good)} of {len(signal.channels)} "
    text += "channels good" if kind == "eeg" else "eyes good"
    problems = [*filter(None, [device.detail, signal.detail])]
    for fault, names in faults.items():
        # The signal's own message has the cure for an eye, and for what spoils every channel, such as a wrong unit.
        cure = CURES.get(fault) if kind == "eeg" and (good or not signal.detail) else None
        problems.append(f"{fault}: {' '.join(names)}" + (f" ({cure})" if cure else ""))
    more = (f"good: {' '.join(good)}", *problems) if good else tuple(problems)
    return Finding("FAIL" if (signal.quality or 0) < ENOUGH_QUALITY else "warn" if problems else "ok", kind, text, more)
