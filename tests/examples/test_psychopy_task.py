"""The PsychoPy example against a real station, with a stand-in for the window and the keyboard."""

import runpy
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

from tests.support import eventually
from tests.support.broker import Listener
from tests.support.daemon import Daemon

EXAMPLE = Path(__file__).parents[2] / "examples" / "psychopy_task.py"


class Window:
    def __init__(self, **_):
        self._due = []

    def callOnFlip(self, function):
        self._due.append(function)

    def flip(self):
        while self._due:
            self._due.pop(0)()

    def close(self):
        pass


def test_every_event_of_the_task_is_applied(tmp_path, broker, monkeypatch):
    keyboard = SimpleNamespace(waitKeys=lambda keyList, **_: keyList[-1:])
    monkeypatch.setitem(
        sys.modules, "psychopy", SimpleNamespace(core=Mock(), event=keyboard, visual=Mock(Window=Window))
    )
    with Listener(broker.port) as console, Daemon(tmp_path, broker.port) as daemon:
        console.wait("status", online=True)
        runpy.run_path(str(EXAMPLE))["main"]("op-17", daemon.config)
        eventually(lambda: len(console.on("ack", type="operator")) == 2)
    applied = Counter(ack["type"] for ack in console.on("ack", result="applied"))
    assert [applied[kind] for kind in ("prompt", "advice", "decision", "trial", "report")] == [20, 20, 20, 20, 4]
    assert len({message["event"] for message in console.on("confidence", operator="op-17")}) == 20
