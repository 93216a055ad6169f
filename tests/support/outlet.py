"""An LSL outlet in a process of its own, so that it can be killed and frozen."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


class Outlet:
    """Plays `samples` (n, channels) round and round in real time; with none, it sends the markers given to `push`.

    `channels` holds a label, or a dictionary of label, type, unit and eye, for each. `true_hz` is the rate at which
    it plays, where that is not the declared one, and `shift_s` moves its stamps off LSL's clock.
    """

    def __init__(
        self,
        name,
        type="EEG",
        samples=None,
        rate_hz=0,
        channels=(),
        *,
        true_hz=None,
        shift_s=0.0,
        source_id=None,
        format="float32",
    ):
        self._samples = samples
        self._plan = {
            "name": name,
            "type": type,
            "rate_hz": rate_hz,
            "true_hz": true_hz or rate_hz,
            "shift_s": shift_s,
            "source_id": name if source_id is None else source_id,
            "format": format,
            "channels": [{"label": each} if isinstance(each, str) else each for each in channels],
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns when the stream can be found."""
        with tempfile.TemporaryDirectory() as folder:
            if self._samples is not None:
                np.save(
                    Path(folder, "samples.npy"),
                    np.asarray(self._samples, self._plan["format"].replace("double", "float")),
                )
            self._process = subprocess.Popen(
                [sys.executable, __file__, json.dumps(self._plan), folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"LSLAPICFG": str(Path(__file__).with_name("lsl_api.cfg")), **os.environ},
            )
            assert self._process.stdout.readline() == b"ready\n"
        self.pid = self._process.pid

    def push(self, *markers):
        self._process.stdin.write("".join(f"{marker}\n" for marker in markers).encode())
        self._process.stdin.flush()

    def kill(self):
        with self._process:
            self._process.kill()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)


def _play(plan, folder):
    import pylsl

    file = Path(folder, "samples.npy")
    samples = np.load(file) if file.exists() else None
    shape = (1, plan["rate_hz"], "string") if samples is None else (samples.shape[1], plan["rate_hz"], plan["format"])
    info = pylsl.StreamInfo(plan["name"], plan["type"], *shape, plan["source_id"])
    channels = info.desc().append_child("channels")
    for fields in plan["channels"]:
        channel = channels.append_child("channel")
        for key, value in fields.items():
            channel.append_child_value(key, value)
    outlet = pylsl.StreamOutlet(info, max_buffered=360 if samples is None else 10)
    parent = os.getppid()
    print("ready", flush=True)
    if samples is None:
        for line in sys.stdin:
            outlet.push_sample([line.rstrip("\n")], pylsl.local_clock() + plan["shift_s"])
        return
    start, sent = pylsl.local_clock(), 0
    while os.getppid() == parent:
        time.sleep(0.02)
        due = np.arange(sent, int((pylsl.local_clock() - start) * plan["true_hz"]))
        if len(due):
            outlet.push_chunk(samples[due % len(samples)], (start + plan["shift_s"] + due / plan["true_hz"]).tolist())
        sent += len(due)


if __name__ == "__main__":
    _play(json.loads(sys.argv[1]), sys.argv[2])
