import json
import os
import pty
import subprocess
import urllib.request

from tests.support import OPSTATE, opstate
from tests.support.schemas import validator

TOPICS = {"trust", "self_confidence", "workload", "confidence", "recommendation"}


def test_into_a_pipe_it_prints_every_kind_of_estimate_and_serves_both_pages():
    with subprocess.Popen([*OPSTATE, "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        notice, console, subscribe, desk = (demo.stderr.readline() for _ in range(4))
        assert "simulated" in notice and "mosquitto_sub -h 127.0.0.1" in subscribe
        valid = set()
        while valid != TOPICS:
            message = json.loads(demo.stdout.readline())
            validator(message["topic"]).validate(message)
            valid |= {message["topic"]} if message["valid"] else set()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(console.split()[-1]) as page, opener.open(desk.split()[-1]) as own:
            assert b"opstate" in page.read() and b"opstate desk" in own.read()
        demo.stdout.close()  # as `| head` does
        assert demo.wait(60) == 0 and "Traceback" not in demo.stderr.read()


def test_in_a_terminal_it_draws_the_view():
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*OPSTATE, "demo"], stdout=terminal, stderr=terminal, env=env) as demo:
        drawn = b""
        while "█".encode() not in drawn or b"demo: online" not in drawn:
            drawn += os.read(screen, 65536)
        demo.terminate()
        assert demo.wait(60) == 0 and b"simulated" in drawn


def test_it_ends_by_itself():
    assert opstate("demo", "--duration", 0.5).returncode == 0
