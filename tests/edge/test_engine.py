import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.assembly import build_engine, engine_parts, load_models
from edge.demo.operator import SimulatedOperator
from edge.messages import Ack, as_fields
from edge.settings import parse_settings
from edge.state import dump_state, load_state
from firmware_bridge.events import (
    Arrival,
    Baseline,
    Decision,
    EventError,
    Operator,
    Prompt,
    Queue,
    Report,
    Task,
    Trial,
    decode_event,
    decode_marker,
)
from tests.support.schemas import validator

SHOW = {"workload-dynamics": "gupta2023-illustrative", "gaze-trust": "gaze-trust-simulated"}
EVERYTHING = {"eeg": {}, "gaze": {"steady_lighting": True}, "models": {**SHOW, "allow": list(SHOW.values())}}


def engine_of(**settings):
    return build_engine(parse_settings(settings), run="test")


def apply(engine, event, time=1.0):
    ack, messages = engine.apply(Arrival.at(time, event))
    return ack, {message.topic: message for message in messages}


def fail_often(engine):
    for _ in range(5):
        _, messages = apply(engine, Trial(automation_correct=False))
    return messages["trust"]


def test_nothing_carries_over_to_the_next_operator_and_the_first_is_remembered():
    engine = engine_of()
    fresh = apply(engine, Operator(operator="op-1"))[1]["trust"]
    shaken = fail_often(engine)
    second = apply(engine, Operator(operator="op-2"))[1]
    back = apply(engine, Operator(operator="op-1"))[1]["trust"]
    assert set(second) >= {"trust", "self_confidence", "recommendation"}
    assert shaken.value < fresh.value == second["trust"].value
    assert (back.operator, back.value) == ("op-1", shaken.value)


def test_anonymous_is_not_remembered():
    profiles = {}
    engine = build_engine(parse_settings({}), profiles=profiles)
    assert fail_often(engine).operator == "anonymous"
    apply(engine, Operator(operator="op-1"))
    assert profiles == {}


@pytest.mark.parametrize("leave", [lambda e: apply(e, Operator(operator=None)), lambda e: e.tick(1 + 12 * 3600)])
def test_after_a_sign_out_or_twelve_hours_there_is_no_operator(leave):
    engine = engine_of()
    apply(engine, Operator(operator="op-1"))
    assert engine.tick(12 * 3600) == []
    leave(engine)
    trust = apply(engine, Trial(automation_correct=True), 50_000)[1]["trust"]
    assert (trust.valid, trust.reason, trust.value, trust.operator, trust.p_high) == (False, "no_operator", *[None] * 3)


def test_a_duplicate_has_the_same_type_id_and_content_in_one_sign_in():
    engine = engine_of()
    trial = Trial(id="t-1", automation_correct=True)
    events = [
        trial,
        trial,
        Trial(id="t-1", automation_correct=False),
        Trial(),
        Trial(),
        Operator(operator="op-2"),
        trial,
    ]
    assert [apply(engine, event)[0].result for event in events] == ["applied", "duplicate", *["applied"] * 5]


@pytest.mark.parametrize(
    ("arrival", "cause"),
    [
        (Arrival(Trial(operator="op-2"), 9, 9), "not signed in"),
        (Arrival(Trial(), 20, 9), "future"),
        (Arrival(Operator(operator="op-2"), -1e9, 9), "days ago"),
        (Arrival(Baseline(), 3, 9), "stale"),
        (Arrival(Baseline(), 9, 9, queued=True), "queued"),
    ],
)
def test_refusals_name_their_cause_and_change_nothing(arrival, cause):
    engine = engine_of(eeg={})
    apply(engine, Operator(operator="op-1"))
    before = dump_state(engine.snapshot(running=True))
    ack, messages = engine.apply(arrival)
    assert ack.result == "refused" and cause in ack.reason and not messages
    assert dump_state(engine.snapshot(running=True)) == before


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"{", "JSON"),
        (b"\xff\xfe", "JSON"),
        (b"[" * 5000, "object"),
        (b'{"type": "report", "trust": NaN}', "JSON"),
        (b'{"type": "report", "trust": 70}', "`trust` must be from 0 to 1"),
        (b'{"type": "report", "trsut": 0.7}', "trsut"),
        (b'{"type": "queue"}', "length"),
        (b'{"type": "nap"}', "`type` must be one of"),
        (b'{"type": "operator", "operator": "../x"}', "a name has"),
        (b'{"type": "operator", "operator": "x\\n"}', "a name has"),
        (b'{"type": "prompt", "id": "%s"}' % (b"x" * 9000), "limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_event_is_refused_with_its_cause(payload, cause):
    with pytest.raises(EventError, match=cause):
        decode_event(payload)


@pytest.mark.parametrize("marker", ["12.5;3.1;event;sysmon;self;start", "7", '{"type": "stimulus"}', '{"type": []}'])
def test_a_marker_of_another_program_is_ignored(marker):
    assert decode_marker(marker) is None


fraction, flag = st.none() | st.floats(0, 1), st.none() | st.booleans()
seconds, count = st.none() | st.floats(0, 86_400), st.integers(0, 1_000_000)
ids = st.sampled_from([1, "1", "a", "b"])
events = st.one_of(
    st.builds(Operator, operator=st.sampled_from([None, "op-1", "op-2"])),
    st.builds(Trial, automation_correct=flag, relied=flag, correct=flag, errors=st.none() | count, duration_s=seconds),
    st.builds(Report, trust=fraction, self_confidence=fraction, confidence=fraction, decision=st.none() | ids),
    st.builds(Prompt, id=ids),
    st.builds(Decision, id=ids, reaction_time_s=seconds, opted_out=flag),
    st.builds(
        Task,
        fidelity=st.sampled_from(["normal", "high", "delegate"]),
        detected_fraction=fraction,
        false_alarms=st.none() | count,
        reaction_time_s=seconds,
    ),
    st.builds(Queue, length=count),
)


@given(st.lists(events, max_size=25), st.integers(0, 25))
def test_any_events_give_messages_that_fit_the_schemas_and_a_snapshot_carries_on_alike(sequence, cut):
    arrivals = [Arrival.at(float(time), event) for time, event in enumerate(sequence)]
    profiles = {}
    settings = parse_settings({"models": EVERYTHING["models"]})
    whole = build_engine(settings, profiles=profiles)
    for arrival in arrivals[:cut]:
        whole.apply(arrival)
    resumed = build_engine(settings, profiles=load_state(dump_state(profiles)))
    resumed.restore(load_state(dump_state(whole.snapshot(running=True))))
    messages = list(whole.play(arrivals[cut:]))
    assert list(resumed.play(arrivals[cut:])) == messages
    for arrival in arrivals:
        validator("events").validate(msgspec.to_builtins(arrival.event))
    for message in messages:
        fields = msgspec.to_builtins(message) if isinstance(message, Ack) else as_fields(message, 0)
        validator(message.topic).validate(json.loads(json.dumps(fields, allow_nan=False)))


@pytest.mark.parametrize("cut_s", [10.0, 33.0])
def test_a_running_snapshot_carries_on_exactly_with_signals(cut_s):
    operator, whole = SimulatedOperator(), engine_of(**EVERYTHING)
    items = list(operator.play(cut_s))
    for item in items:  # not `play`, which ends by answering open decisions
        whole.apply(item) if isinstance(item, Arrival) else whole.push(item) if len(item) > 1 else whole.tick(item.time)
    resumed = engine_of(**EVERYTHING)
    resumed.restore(load_state(dump_state(whole.snapshot(running=True))))
    rest = list(operator.play(45))
    messages = list(whole.play(rest))
    assert list(resumed.play(rest)) == messages
    valid = {message.topic for message in messages if getattr(message, "valid", False)}
    assert valid == {"trust", "self_confidence", "workload", "confidence", "recommendation"}


def test_new_models_keep_the_baseline_and_may_read_what_the_old_did_not():
    operator, engine = SimulatedOperator(), engine_of(eeg={}, gaze={})
    assert not any("gaze" in getattr(message, "evidence", ()) for message in engine.play(operator.play(30)))
    settings = parse_settings(EVERYTHING)
    engine.use(*engine_parts(settings, settings.signals, load_models(settings, settings.signals)))
    messages = [message for message in engine.play(operator.play(45)) if not isinstance(message, Ack)]
    assert "eeg" in next(message for message in messages if message.topic == "workload").evidence
    assert any("gaze" in message.evidence for message in messages)


@pytest.mark.parametrize(("channels", "rate_hz"), [(4, 128), (8, 250), (32, 500)])
def test_the_simulated_operator_gives_valid_workload_on_any_headset(channels, rate_hz):
    operator = SimulatedOperator(channels=channels, eeg_rate_hz=rate_hz, gaze_rate_hz=None)
    assert [m for m in engine_of(eeg={}).play(operator.play(24)) if m.topic == "workload"][-1].valid
