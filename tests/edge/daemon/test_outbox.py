"""The bounds on what waits for a broker, on simulated time."""

import json
import time

from edge.daemon.outbox import MAX_WAITING, WINDOW, Outbox
from edge.messages import Ack, Confidence, Trust, Workload


class FakeLink:
    def __init__(self):
        self.connected, self.frozen, self.unconfirmed, self.sent = True, False, {}, []

    def stalled(self, now):
        return self.frozen

    def publish(self, name, payload, *, retain=False, token=None):
        self.sent.append((name, json.loads(payload)))
        self.unconfirmed[len(self.sent)] = token

    def drain(self, outbox):
        while True:
            outbox.send()
            if not self.unconfirmed:
                return
            self.unconfirmed.clear()

    def seqs(self, topic):
        return [message["seq"] for name, message in self.sent if name == topic]


def shift(outbox, first, last):
    for seq in range(first, last):
        for kind in (Trust, Workload, Confidence):
            outbox.put(kind(time=0.0, seq=seq), 0.0)
        outbox.put(Ack(type="trial", id=seq, result="applied"), 0.0)


def test_a_broker_that_confirms_nothing_is_sent_a_bounded_amount():
    link = FakeLink()
    outbox = Outbox(link)
    shift(outbox, 0, 5000)
    assert len(link.sent) <= 2 * WINDOW
    assert len(outbox.undelivered_decisions()) <= MAX_WAITING + WINDOW
    assert outbox.dropped > 0


def test_after_an_outage_come_all_decisions_the_latest_trust_and_no_old_workload():
    link = FakeLink()
    outbox = Outbox(link)
    shift(outbox, 0, 2)  # sent into a connection that was already dead
    link.connected = False
    shift(outbox, 2, 500)
    link.connected, link.sent = True, []
    outbox.resend()
    link.drain(outbox)
    assert (link.seqs("confidence"), link.seqs("trust"), link.seqs("workload")) == (list(range(500)), [499], [])


def test_workload_is_dropped_when_it_has_expired_or_the_broker_is_frozen():
    link = FakeLink()
    outbox = Outbox(link)
    outbox.put(Workload(time=0.0, expires=2.0, seq=1), 1.0)
    outbox.put(Workload(time=0.0, expires=2.0, seq=2), 3.0)
    link.frozen = True
    outbox.put(Workload(time=3.0, expires=5.0, seq=3), 3.0)
    assert link.seqs("workload") == [1]


def test_times_follow_a_step_of_the_wall_clock(monkeypatch):
    link = FakeLink()
    outbox = Outbox(link)
    monkeypatch.setattr(time, "monotonic", lambda: 50.0)
    for unix_time in (1000.0, 1_800_000_000.0):
        monkeypatch.setattr(time, "time", lambda unix_time=unix_time: unix_time)
        outbox.put(Workload(time=49.0, expires=51.0), 50.0)
        assert (link.sent[-1][1]["time"], link.sent[-1][1]["expires"]) == (unix_time - 1, unix_time + 1)
