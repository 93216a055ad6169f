import http.client
import json
from urllib.parse import urlsplit

import pytest

from tests.support import need
from tests.support.broker import Listener
from tests.support.browser import CHROMIUM, console_at, open_page
from tests.support.daemon import Daemon
from tests.support.stations import publish_hop

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def station(broker, tmp_path):
    with Listener(broker.port) as listener, Daemon(tmp_path, broker.port, "[eeg]\nname = 'absent'") as daemon:
        listener.wait("status", online=True)
        with console_at(broker.port) as address:
            yield listener, daemon, address


def test_the_page_in_chromium(station, broker):
    need(CHROMIUM, "install Chromium")
    listener, daemon, address = station
    with open_page(address) as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.reload()

        page.get_by_placeholder("pseudonym").fill(MARKUP)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("heading", name=f"desk-1: {MARKUP}").wait_for()
        assert page.locator("img").count() == 0
        page.get_by_role("button", name="StudyRecording baseline").click()
        assert listener.wait("ack", type="baseline")["result"] == "applied"
        listener.send({"type": "report", "id": "r", "trust": 0.1})
        trust = listener.wait("trust", event="r")["value"]
        page.locator(".panel.trust .figure", has_text=f"{trust:.2f}").wait_for()
        page.locator(".panel.workload .tag.invalid", has_text="no signal").wait_for()

        daemon.kill()
        page.locator(".panel.trust .tag.offline").wait_for()
        assert page.locator(".figure, .fill").count() == 0

        for number in range(200):
            publish_hop(listener.client, f"sim-{number}", 0, 0.5)
        page.get_by_text("200 online, 1 offline").wait_for()
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(f"{address}#station=desk-1")
        page.get_by_role("link", name="All stations").click()
        page.locator(".station", has_text="sim-199").locator(".tag.stale").first.wait_for()
        broker.kill()
        page.get_by_text("lost the broker").wait_for()
        assert page.locator(".figure, .fill").count() == 0
        assert not errors and all(url.startswith(address) for url in requests)


def test_only_its_own_page_can_send_events_or_read(station):
    listener, _, address = station
    own = urlsplit(address).netloc

    def ask(method, path, operator=None, **headers):
        connection = http.client.HTTPConnection(own, timeout=30)
        body = json.dumps({"station": "desk-1", "event": {"type": "operator", "operator": operator}})
        connection.request(method, path, body if operator else None, headers)
        return connection.getresponse().status

    assert ask("POST", "/events", "op-2") == 403
    assert ask("POST", "/events", "op-2", Origin="http://other.invalid") == 403
    assert ask("POST", "/events", "op-2", Origin="http://other.invalid", Host="other.invalid") == 403
    assert ask("GET", "/stations", Host="other.invalid") == 403
    assert ask("GET", "/../web.py") == 404
    assert ask("POST", "/events", "a/b", Origin=f"http://{own}") == 400
    assert ask("POST", "/events", "op-1", Origin=f"http://{own}") == 200
    assert listener.wait("trust", operator="op-1") and len(listener.on("ack")) == 1
