from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.estimates.models import ModelRegistry
from edge.estimates.trust import estimator as trust
from edge.estimates.trust.calibration import call
from edge.estimates.trust.scales import score_items
from edge.state import dump_state, load_state
from firmware_bridge.events import Arrival, EventError, Operator, Report, Trial, decode_event
from tests.support.trust import answers, trust_engine

GOOD, BAD = Trial(automation_correct=True), Trial(automation_correct=False)
maybe = st.none() | st.booleans()
rating = st.none() | st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1)
events = st.lists(
    st.builds(Trial, automation_correct=maybe, relied=maybe, correct=maybe)
    | st.builds(Report, trust=rating, self_confidence=rating),
    min_size=1,
    max_size=40,
)


def shift(reliability, reported, trials=300, seed=0):
    rng = np.random.default_rng(seed)
    for index in range(trials):
        yield Trial(automation_correct=bool(rng.random() < reliability))
        if reported and index % 6 == 0:
            yield Report(trust=float(np.clip(rng.normal(reported, 0.03), 0, 1)))


@given(events, st.sampled_from(["trust", "self_confidence"]))
def test_every_event_gets_a_message_within_its_bounds(sequence, topic):
    messages = answers(sequence, topic=topic)
    assert len(messages) == len(sequence)
    for message in messages:
        assert msgspec.json.decode(msgspec.json.encode(message), type=type(message)) == message
        assert message.valid
        assert message.interval[0] <= message.value <= message.interval[1]


@given(events, events)
def test_a_profile_resumes_exactly(before, after):
    first, second = trust_engine(), trust_engine()
    answers(before, first)
    second.restore(load_state(dump_state(first.snapshot())))
    for ours, theirs in zip(answers(after, first), answers(after, second), strict=True):
        assert msgspec.structs.replace(ours, seq=theirs.seq) == theirs


@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("outcome", [False, True])
def test_extreme_reports_that_contradict_one_sided_outcomes_stay_finite(value, outcome):
    trial = Trial(automation_correct=outcome, relied=True, correct=not outcome)
    last = answers([trial, Report(trust=value, self_confidence=1 - value)] * 300)[-1]
    assert last.value == pytest.approx(value, abs=0.05)
    assert 0.9 < last.p_rely < 1
    assert last.reliability == pytest.approx(float(outcome), abs=0.02)


@pytest.mark.parametrize("payload", ['"trust": 7', '"self_confidence": -0.1', '"trust_items": [1, 2, 3]'])
def test_a_report_off_its_scale_is_refused_with_the_field(payload):
    with pytest.raises(EventError, match=payload.split('"')[1]):
        decode_event(f'{{"type": "report", {payload}}}')


def test_the_first_three_items_are_reversed():
    assert score_items([1] * 3 + [7] * 9) == 1
    assert score_items([7] * 3 + [1] * 9) == 0
    assert score_items([7] * 12) == 0.75
    assert answers([Report(trust_items=(7,) * 3 + (1,) * 9)]) == answers([Report(trust=0.0)])


def test_outcomes_alone_move_each_rating():
    assert answers([GOOD] * 5)[-1].value > answers([BAD] * 5)[-1].value + 0.1
    well, badly = (answers([Trial(correct=ok)] * 5, topic="self_confidence")[-1] for ok in (True, False))
    assert well.value > badly.value + 0.1
    assert well.evidence == ("outcomes",)


def test_reports_alone_are_followed():
    messages = answers([Report(trust=value) for value in [0.91, 0.88, 0.9, 0.22, 0.2, 0.21, 0.2]])
    assert messages[2].value == pytest.approx(0.9, abs=0.05)
    assert messages[-1].value == pytest.approx(0.2, abs=0.05)
    assert (messages[-1].evidence, messages[-1].reliability, messages[-1].calibration) == (("reports",), None, None)


def test_a_report_of_something_else_changes_nothing():
    before, after = answers([GOOD, Report(workload=0.9)])
    assert msgspec.structs.replace(after, seq=before.seq) == before


def test_it_learns_that_a_person_shrugs_off_failures():
    steady = list(shift(0.7, 0.8, trials=120))
    *_, before, after = answers([*steady, GOOD, BAD])
    *_, stranger_before, stranger_after = answers([GOOD, BAD])
    assert before.value - after.value < (stranger_before.value - stranger_after.value) / 3
    assert np.ptp(after.interval) < 0.7 * np.ptp(stranger_after.interval)


def test_p_rely_learns_the_habit():
    always, never = (answers([Trial(relied=habit)] * 12)[-1].p_rely for habit in (True, False))
    assert never < 0.15
    assert always > 0.85


def test_p_rely_turns_to_whichever_has_lately_done_better():
    alone = (answers([Trial(relied=False, correct=ok)] * 3)[-1].p_rely for ok in (True, False))
    helped = (answers([Trial(relied=True, automation_correct=ok)] * 3)[-1].p_rely for ok in (False, True))
    for lower, higher in (alone, helped):
        assert lower + 0.1 < higher


def test_a_report_of_self_confidence_is_evidence_of_trust():
    assert answers([Report(self_confidence=0.1)])[0].evidence == ("reports",)


def test_nobody_trusts_a_hopeless_automation_too_little():
    assert "under" not in {message.calibration for message in answers([BAD] * 600)}


@pytest.mark.parametrize("reported", [None, 0.97])
def test_ten_failures_after_a_long_good_run_move_trust_and_calibration(reported):
    messages = answers([*shift(1.0, reported, trials=500), *[BAD] * 10])
    before, one_failure, after = messages[-11], messages[-10], messages[-1]
    assert (before.calibration, one_failure.calibration, after.calibration) == ("calibrated", "calibrated", "over")
    assert after.value < before.value - 0.2
    assert one_failure.reliability > 0.9
    assert after.reliability < 0.3


@pytest.mark.parametrize(("reliability", "reported", "state"), [(0.9, 0.4, "under"), (0.5, 0.9, "over")])
def test_calibration_waits_for_evidence_and_then_holds(reliability, reported, state):
    calls = [message.calibration for message in answers(shift(reliability, reported))]
    assert set(calls[:10]) == {None}
    assert set(calls[25:]) == {state}


@pytest.mark.parametrize("seed", range(3))
def test_calibration_does_not_flicker_at_the_edge_of_the_band(seed):
    messages = answers(shift(0.8, 0.76, seed=seed))[25:]
    changes = sum(a.calibration != b.calibration for a, b in pairwise(messages))
    plain_changes = sum(call(a.value, a.reliability) != call(b.value, b.reliability) for a, b in pairwise(messages))
    assert changes <= 5
    assert plain_changes > 20


def test_the_papers_rule():
    assert [call(trust, 0.8) for trust in (0.759, 0.761, 0.839, 0.841)] == ["under", *["calibrated"] * 2, "over"]


def test_each_operator_has_their_own_beliefs():
    engine = trust_engine()
    fresh, *_, known = answers([Operator(operator="a"), *shift(0.5, 0.2, trials=30)], engine)
    other, again = answers([Operator(operator="b"), Operator(operator="a")], engine)
    assert (other.value, other.reliability, other.evidence) == (fresh.value, None, ())
    assert (again.value, again.calibration, again.p_high) == (known.value, known.calibration, known.p_high)


def test_without_dynamics_p_high_is_still_sent():
    message = answers([GOOD], trust_engine({"trust-dynamics": "none"}))[0]
    assert (message.valid, message.reason, message.value) == (False, "no_model", None)
    assert 0 < message.p_high < 1


def test_beliefs_outlast_a_spell_with_the_models_off():
    engine = trust_engine()
    known = answers(shift(0.5, 0.2, trials=30), engine)[-1]
    for chosen in ({"trust-dynamics": "none", "coupled": "none"}, {}):
        registry = ModelRegistry(trust.MODEL_KINDS, chosen, (), ())
        engine.use({}, lambda registry=registry: [trust.TrustEstimator(registry)])
    assert engine.current(0.0)[0].value == known.value


def test_a_profile_does_not_grow():
    engine, sizes = trust_engine(), []
    for _ in range(2):
        for event in shift(0.7, 0.6):
            engine.apply(Arrival.at(0.0, event))
        sizes.append(len(dump_state(engine.profile())))
    assert sizes[1] < sizes[0] + 200 < 20_000
