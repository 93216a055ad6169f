"""The whole daemon over real LSL and a real Mosquitto, on simulated signals, beside its peers on the same stream."""

from __future__ import annotations

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.eeg import RATE_HZ, ezmsg_pipeline, filtered_hops, meegkit_cleaner, our_pipeline, workload_w
from benchmarks.harness import Row
from benchmarks.live import SHOW_MODELS, Rig, cpu_per_second, memory_mb
from edge.demo.operator import SimulatedOperator
from edge.signals.base import HOP_S
from firmware_bridge.chunks import EegChunk
from firmware_bridge.devices import open_device
from firmware_bridge.devices.lsl import LslEegSettings
from firmware_bridge.triggers import Triggers
from tests.support.broker import Listener
from tests.support.eeg import CAP_64, MUSE

TIMED_S = 30


def rows() -> Iterator[Row]:
    yield from _workload_w()
    yield from _other_stations()


def _workload_w() -> Iterator[Row]:
    with Rig() as rig:
        _, settings = rig.eeg(workload_w(60), CAP_64, RATE_HZ)
        readers = []
        for reader in ("meegkit", "ezmsg", "ours"):
            command = [sys.executable, "-m", __name__, reader, settings.split('"')[1]]
            readers.append(rig.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            rig.callback(readers[-1].kill)
            readers[-1].stdout.readline()
        daemon, listener = rig.station("w", settings)
        listener.wait("workload", 60, valid=True)
        pids = [daemon.process.pid, *(reader.pid for reader in readers)]
        with cpu_per_second(pids) as cpu:
            time.sleep(TIMED_S)
        _require_valid(listener)
        peer_mb = memory_mb(pids[1], "VmRSS")  # not its peak, which is that of making its calibration data
        for reader in readers:
            reader.kill()
        delays_ms = _delays_ms(listener)
        yield Row("W live over LSL, no cleaning", cpu[3], "ms/s", "pylsl + ezmsg", cpu[2])
        peer = "pylsl + ezmsg + meegkit"
        yield Row("the whole daemon on W: CPU", cpu[0], "ms/s", peer, cpu[1], at_least=4)
        yield Row("the whole daemon on W: peak memory", memory_mb(pids[0]), "MB", peer, peer_mb, at_most=90)
        for percentile, target in ((95, 5), (99, 10)):
            work = f"event in to estimate out through Mosquitto while W runs, p{percentile}"
            yield Row(work, np.percentile(delays_ms, percentile), "ms", at_most=target)


def _delays_ms(listener: Listener, count: int = 600) -> list[float]:
    sent = {}
    for number in range(count):
        sent[number] = time.time()
        listener.send({"type": "trial", "id": number, "automation_correct": number % 4 > 0, "relied": number % 2 > 0})
        time.sleep(0.023)  # out of step with the hop
    listener.wait("trust", event=count - 1)
    answers = ((message["event"], heard) for topic, message, heard in listener.heard if topic == "trust")
    return [1000 * (heard - sent[event]) for event, heard in answers if event in sent]


def _other_stations() -> Iterator[Row]:
    """All at once, each with its own streams."""
    items = SimulatedOperator(channels=128, eeg_rate_hz=2000, gaze_rate_hz=None, dropouts=False).advance(30)
    dense = [item for item in items if isinstance(item, EegChunk)]
    with Rig() as rig:
        everything = rig.eeg(workload_w(60), CAP_64, RATE_HZ)[1] + rig.gaze(600)[1] + rig.markers()[1]
        plans = {
            "idle": "",
            "4 channels at 256 Hz": rig.eeg(workload_w(60, MUSE, 256), MUSE, 256)[1],
            "gaze alone at 120 Hz": rig.gaze()[1],
            "128 channels at 2 kHz": rig.eeg(
                np.concatenate([chunk.samples_uv for chunk in dense]), dense[0].layout.channels, 2000
            )[1],
            "W, gaze at 600 Hz, markers, an event a second, every shipped model and recording": (
                f"{everything}{SHOW_MODELS}[recording]\nenabled = true"
            ),
        }
        stations = [rig.station(f"s{index}", settings) for index, settings in enumerate(plans.values())]
        for _, listener in stations[1:]:
            listener.wait("workload", 60, valid=True)
        events = itertools.cycle(
            [
                {"type": "trial", "automation_correct": True},
                {"type": "task", "fidelity": "normal", "detected_fraction": 0.8},
                {"type": "decision", "reaction_time_s": 0.7},
            ]
        )
        pids = [daemon.process.pid for daemon, _ in stations]
        with cpu_per_second(pids) as cpu:
            for second in range(TIMED_S):
                stations[-1][1].send({**next(events), "id": second})
                time.sleep(1)
        for _, listener in stations[1:]:
            _require_valid(listener)
        for name, cost, pid in zip(plans, cpu, pids, strict=True):
            yield Row(f"daemon, {name}: CPU", cost, "ms/s")
            yield Row(f"daemon, {name}: peak memory", memory_mb(pid), "MB")


def _require_valid(listener: Listener) -> None:
    recent = listener.on("workload")[-round(TIMED_S / HOP_S) :]
    if np.mean([message["valid"] for message in recent]) < 0.8:
        raise RuntimeError(f"the daemon was not estimating, so its cost means nothing: {recent[-1]}")


def _read_with_peer(name: str, cleaning: bool) -> None:
    import pylsl

    clean = meegkit_cleaner(np.concatenate(filtered_hops(workload_w(20)))) if cleaning else None
    push = ezmsg_pipeline(clean=clean)
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=30)[0], max_buflen=10)
    inlet.info(10)
    print(flush=True)
    while True:
        time.sleep(HOP_S)  # once a hop, which is the peer's cheapest way too
        samples, _ = inlet.pull_chunk(max_samples=2048, as_numpy=True)
        if len(samples):
            push(samples)


def _read_with_ours(name: str) -> None:
    device, push = open_device(LslEegSettings(name=name), lambda: None, Triggers({}), None), our_pipeline()
    print(flush=True)
    while True:
        time.sleep(HOP_S)
        for chunk in device.read():
            push(chunk.times, chunk.samples_uv)


if __name__ == "__main__":
    reader, stream = sys.argv[1:]
    _read_with_ours(stream) if reader == "ours" else _read_with_peer(stream, reader == "meegkit")
