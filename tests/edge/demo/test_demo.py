import json
import os
import pty
import subprocess
import urllib.request

from edge.demo.broker import start_broker
from tests.support import OPSTATE, opstate
from tests.support.broker import Listener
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


def test_the_broker_keeps_each_stations_retained_messages_to_its_subscribers():
    port = start_broker(0)
    with Listener(port, "a") as first:
        first.client.publish("opstate/v1/a/status", '{"of": "a"}', 1, retain=True)
        first.client.publish("opstate/v1/b/status", '{"of": "b"}', 1, retain=True).wait_for_publish()
        first.wait("status")
        with Listener(port, "b") as second:
            second.wait("status", of="b")
            assert not second.on("status", of="a")
