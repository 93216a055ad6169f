"""Events and messages through outages: a real station on simulated time."""

import time
from itertools import pairwise

import pytest

from edge.daemon.outbox import MAX_WAITING
from firmware_bridge.events import Arrival, convert_event


@pytest.fixture
def desk(machine):
    desk = machine.desk()
    desk.send(type="operator", operator="op-a")
    return desk


def decide(number):
    return {"type": "decision", "id": f"d-{number}", "opted_out": True}


def test_ids_that_restart_in_each_block_raise_a_problem(desk):
    results = [desk.send(type="trial", id=number, relied=True)["result"] for _ in range(2) for number in range(3)]
    assert results == ["applied"] * 3 + ["duplicate"] * 3
    assert "reuses ids" in desk.wait(1).last("status")["problems"][0]


def test_one_resend_raises_none(desk):
    assert [desk.send(type="trial", id=1)["result"] for _ in range(2)] == ["applied", "duplicate"]
    assert desk.wait(1).last("status")["problems"] == []


def test_new_events_without_an_id_survive_a_broker_that_reuses_packet_ids(machine):
    desk = machine.desk(reuses_ids=True)
    for event in ({"type": "operator", "operator": "op-a"}, {"type": "trial"}, {"type": "operator", "operator": None}):
        desk.send(**event)
    for _ in range(3):
        desk.send(type="operator", operator="op-a")
        desk.stop()
        desk.post({"type": "trial"})
        desk.post({"type": "operator", "operator": None})
        assert desk.start().last("status")["operator"] is None
    assert {ack["result"] for ack in desk.on("ack")} == {"applied"}


def test_after_a_full_queue_at_the_broker_nobody_is_signed_in(desk):
    desk.stop()
    for _ in range(1000):
        desk.post({"type": "queue", "length": 1})
    status = desk.start().wait(1).last("status")
    assert status["operator"] is None and "max_queued_messages" in status["problems"][0]


def test_each_applied_event_is_announced_and_can_be_sent_again(desk):
    desk.send(type="block", name="easy", load="low", context={"n": 1})
    activity = desk.last("activity")
    assert (activity["operator"], activity["fields"]) == ("op-a", {"name": "easy", "load": "low", "context": {"n": 1}})
    (kept,) = [each for each in desk.wait(3).last("status")["kept"] if each["topic"] == "activity"]
    assert desk.send(type="resend", **kept)["result"] == "applied"
    assert desk.on("resent") == [{"topic": "activity", **message} for message in desk.on("activity")]
    assert desk.wait(3).last("status")["events"]["applied"] == 2


def test_decisions_are_kept_across_a_kill(desk):
    desk.send(**decide(1))
    (kept,) = [each for each in desk.kill().start().last("status")["kept"] if each["topic"] == "confidence"]
    desk.send(type="resend", **kept)
    assert desk.on("resent") == [{"topic": "confidence", **desk.on("confidence")[0]}]


def test_a_decision_that_was_answered_but_not_stored_is_answered_by_the_same_message(desk, machine):
    machine.disk_full = True
    desk.send(**decide(1))
    desk.kill()
    machine.disk_full = False
    desk.start()
    assert [desk.send(**decide(number))["result"] for number in (1, 2)] == ["applied"] * 2
    first, again, second = desk.on("confidence")
    assert first == again and (second["run"], second["seq"]) != (first["run"], first["seq"]) and second["seq"] == 1


def test_after_an_outage_come_all_decisions_the_latest_trust_and_no_old_workload(machine):
    desk = machine.desk(eeg={})
    desk.send(type="operator", operator="op-a")
    desk.broker_up = False
    desk.disconnect()
    desk.heard.clear()
    for number in range(MAX_WAITING + 5):
        events = decide(number), {"type": "report", "trust": 0.5, "id": number}
        desk.headset.items += [Arrival.at(machine.now, convert_event(event)) for event in events]
    desk.wait(5)
    desk.broker_up = True
    desk.settle()
    assert [each["seq"] for each in desk.on("confidence")] == list(range(6, MAX_WAITING + 6))
    assert [each["event"] for each in desk.on("trust")] == [MAX_WAITING + 4] and not desk.on("workload")
    assert desk.last("status")["dropped_messages"] > 0


def test_the_status_comes_every_two_seconds_though_the_loop_wakes_unevenly(desk):
    for step_s in (1.002, 0.997) * 10:
        desk.wait(step_s, hop_s=step_s)
    times = [status["time"] for status in desk.on("status")]
    assert max(later - earlier for earlier, later in pairwise(times)) < 2.1


def test_times_follow_a_step_of_the_wall_clock(desk, monkeypatch):
    for unix_time in (1000.0, 1_900_000_000.0):
        monkeypatch.setattr(time, "time", lambda unix_time=unix_time: unix_time)
        desk.send(type="report", trust=0.5)
        assert desk.last("trust")["time"] == unix_time


def test_a_broker_that_passes_nothing_back_is_reported(machine, caplog):
    desk = machine.desk()
    desk.in_flight = dict.fromkeys(range(100, 120))  # so that nothing is delivered
    desk.step()
    for _ in range(40):
        machine.now += 0.25
        desk.station.serve_signals(machine.now)
    assert "access list" in caplog.text
