"""The demo: a broker, a simulated operator, the real daemon and both views, in one process on loopback."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edge.broker import connect, topic
from edge.console import terminal
from edge.console.app import console_service
from edge.daemon.loop import run
from edge.demo.broker import start_broker
from edge.demo.operator import SimulatedOperator
from edge.messages import ESTIMATES
from edge.settings import Settings, parse_settings
from edge.web.server import run_in_thread
from firmware_bridge.chunks import Chunk
from firmware_bridge.devices.base import Device, DeviceStatus
from firmware_bridge.events import Arrival, EventError

STATION = "demo"
BASELINE_S = 20.0
EEG_RATE_HZ, GAZE_RATE_HZ = 250.0, 120.0
NOTICE = "The operator is simulated, and two of the models are only for show."
SHOW_MODELS = {"workload-dynamics": "gupta2023-illustrative", "gaze-trust": "gaze-trust-simulated"}


class SimulatedDevice:
    """One face of the simulated operator. One face hands over everything, so that it stays in order."""

    def __init__(self, rate_hz: float, operator: SimulatedOperator | None = None) -> None:
        self._rate_hz = rate_hz
        self._operator = operator

    def read(self) -> list[Chunk | Arrival | EventError]:
        return list(self._operator.advance(time.monotonic())) if self._operator else []

    def status(self) -> DeviceStatus:
        return DeviceStatus(source="simulated", state="streaming", rate_hz=self._rate_hz)

    def sign_in(self, operator: str | None) -> None:
        pass

    def close(self) -> None:
        pass


def run_demo(duration_s: float | None, broker_port: int, console_port: int) -> None:
    port = start_broker(broker_port)
    stop = threading.Event()
    with tempfile.TemporaryDirectory(prefix="opstate-demo-") as state_dir:
        settings = parse_settings(
            {
                "station": STATION,
                "state_dir": state_dir,
                "mqtt": {"port": port},
                "eeg": {},
                "gaze": {"steady_lighting": True},
                "models": {**SHOW_MODELS, "allow": list(SHOW_MODELS.values())},
            }
        )
        console = console_service(settings, "127.0.0.1", console_port, NOTICE)
        with connect(settings.mqtt) as client, run_in_thread(console) as page:
            heading = (
                f"{NOTICE} Ctrl-C ends the demo.\n"
                f"Web console:  {page}\n"
                f"Subscribe:    mosquitto_sub -h 127.0.0.1 -p {port} -t 'opstate/v1/#' -v"
            )
            view = threading.Thread(target=terminal.watch, args=(settings.mqtt, stop, heading))
            if sys.stdout.isatty():
                logging.disable(logging.INFO)  # a line of log would tear the view
                view.start()
            else:
                print(heading, file=sys.stderr, flush=True)
                _print_lines(client)
            try:
                run(lambda: settings, _open_simulated, duration_s=duration_s, reloads=False)
            finally:
                stop.set()


def _open_simulated(_: Settings, __: Callable[[], None]) -> dict[str, Device]:
    # The operator sat down in the past, so that nobody has to watch the baseline being taken.
    operator = SimulatedOperator(
        name="simulated",
        eeg_rate_hz=EEG_RATE_HZ,
        gaze_rate_hz=GAZE_RATE_HZ,
        start=time.monotonic() - BASELINE_S,
        baseline_s=BASELINE_S,
    )
    return {"eeg": SimulatedDevice(EEG_RATE_HZ, operator), "gaze": SimulatedDevice(GAZE_RATE_HZ)}


def _print_lines(client: Client) -> None:
    def hear(_: Client, __: Any, message: MQTTMessage) -> None:
        try:
            print(json.dumps({"topic": message.topic.rpartition("/")[2], **json.loads(message.payload)}), flush=True)
        except BrokenPipeError:  # the reader has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            os.kill(os.getpid(), signal.SIGTERM)

    for kind in ESTIMATES:
        client.message_callback_add(topic(STATION, kind.topic), hear)
        client.subscribe(topic(STATION, kind.topic))
