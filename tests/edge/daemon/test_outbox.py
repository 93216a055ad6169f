"""The bounds on what waits for a broker that has stopped answering."""

import json

from edge.daemon.outbox import MAX_WAITING, WINDOW, Outbox
from edge.messages import Ack, Confidence, Trust, Workload
from tests.support.simulated_station import Wire


def connected():
    wire = Wire(None)
    wire.connected = True
    return wire, Outbox(wire)


def test_a_broker_that_confirms_nothing_is_sent_a_bounded_amount():
    wire, outbox = connected()
    for seq in range(5000):
        for kind in (Trust, Workload, Confidence):
            outbox.put(kind(time=0.0), b"{}", 0.0)
        outbox.put_ack(Ack(type="trial", id=seq, result="applied"))
    assert len(wire.sent) <= WINDOW < 100
    assert len(outbox.undelivered_decisions()) <= MAX_WAITING + WINDOW
    assert outbox.dropped > 0


def test_workload_is_dropped_when_it_has_expired_or_the_broker_is_frozen():
    wire, outbox = connected()
    outbox.put(Workload(time=0.0, expires=2.0), b"1", 1.0)
    outbox.put(Workload(time=0.0, expires=2.0), b"2", 3.0)
    wire.stalled = lambda now: True
    outbox.put(Workload(time=3.0, expires=5.0), b"3", 3.0)
    assert [json.loads(payload) for _, _, payload in wire.sent] == [1]
