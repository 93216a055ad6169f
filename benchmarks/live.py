"""What the live benchmarks share: a broker, LSL outlets, and the cost of another process."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

from edge.demo.operator import SimulatedOperator
from firmware_bridge.chunks import GazeChunk
from tests.support.broker import Listener, Mosquitto
from tests.support.daemon import Daemon
from tests.support.devices import unique
from tests.support.outlet import Outlet

SHOW_MODELS = """
[models]
workload-dynamics = "gupta2023-illustrative"
gaze-trust = "gaze-trust-simulated"
allow = ["gupta2023-illustrative", "gaze-trust-simulated"]
"""


class Rig(ExitStack):
    """A Mosquitto, and whatever is started through this object, all ended together."""

    def __enter__(self) -> Rig:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.broker = self.enter_context(Mosquitto(self.folder / "broker"))
        return self

    def eeg(self, samples: np.ndarray, channels: Sequence[str], rate_hz: float, **options: float) -> tuple[Outlet, str]:
        """An outlet, and the settings that read it."""
        name = unique("eeg")
        outlet = self.enter_context(Outlet(name, "EEG", samples, rate_hz, channels, **options))
        return outlet, f'[eeg]\nname = "{name}"\nmains_hz = 50\n'

    def gaze(self, rate_hz: float = 120, **options: float) -> tuple[Outlet, str]:
        items = SimulatedOperator(eeg_rate_hz=None, gaze_rate_hz=rate_hz, dropouts=False).advance(60)
        chunks = [item for item in items if isinstance(item, GazeChunk)]
        samples = np.concatenate([np.dstack([each.position_deg, each.pupil]).reshape(-1, 6) for each in chunks])
        columns = (("ScreenX", "degrees"), ("ScreenY", "degrees"), ("Diameter", "mm"))
        channels = [
            {"label": f"{eye}_{kind}", "type": kind, "unit": unit, "eye": eye}
            for eye in ("left", "right")
            for kind, unit in columns
        ]
        name = unique("gaze")
        outlet = self.enter_context(Outlet(name, "Gaze", samples, rate_hz, channels, **options))
        return outlet, f'[gaze]\nsource = "lsl"\nname = "{name}"\nsteady_lighting = true\n'

    def markers(self) -> tuple[Outlet, str]:
        name = unique("markers")
        return self.enter_context(Outlet(name, "Markers")), f'[markers]\nname = "{name}"\n'

    def station(self, name: str, settings: str = "") -> tuple[Daemon, Listener]:
        """A daemon whose devices stream, with an operator signed in and a baseline under way."""
        listener = self.enter_context(Listener(self.broker.port, name))
        daemon = self.enter_context(Daemon(self.folder / name, self.broker.port, settings, f'station = "{name}"'))
        while any(
            device["state"] != "streaming" for device in listener.wait("status", online=True)["devices"].values()
        ):
            time.sleep(0.05)
        listener.send({"type": "operator", "operator": "op-1"})
        listener.send({"type": "baseline", "duration_s": 20})
        return daemon, listener


def cpu_s(pid: int) -> float:
    """The CPU time of a process and its live children, to the nanosecond (Linux's clock of a process)."""
    return sum(time.clock_gettime(~each << 3 | 2) for each in _family(pid))


def memory_mb(pid: int, kind: str = "VmHWM") -> float:
    """Resident memory with the children's: by default its peak, or with `VmRSS` as it is now."""
    statuses = (Path(f"/proc/{each}/status").read_text() for each in _family(pid))
    return sum(int(re.search(rf"{kind}:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


@contextmanager
def cpu_per_second(pids: Sequence[int]) -> Iterator[list[float]]:
    """Fills its list with each process's milliseconds of CPU per second of the block."""
    costs: list[float] = []
    start, before = time.monotonic(), [cpu_s(pid) for pid in pids]
    yield costs
    costs += [1000 * (cpu_s(pid) - used) / (time.monotonic() - start) for pid, used in zip(pids, before, strict=True)]


def _family(pid: int) -> list[int]:
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
