"""The shipped model, in the station's engine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.assembly import build_engine
from edge.estimates.confidence.decisions import MAX_OPEN_PROMPTS
from edge.messages import Confidence
from edge.settings import parse_settings
from edge.state import dump_state, load_state
from firmware_bridge.events import Arrival, Decision, Operator, Prompt, Report
from training.shipped.confidence_figures import desender2021


def station(**settings):
    return build_engine(parse_settings(settings), ())


def play(events, engine=None):
    arrivals = [Arrival.at(float(time), event) for time, event in enumerate(events)]
    return [each for each in (engine or station()).play(arrivals) if isinstance(each, Confidence)]


def decisions(count, usual_s=1.0, agreement=None, seed=0):
    """With `agreement`, each is followed by a report that correlates about that much with its speed."""
    rng = np.random.default_rng(seed)
    for id in range(count):
        slow, other = rng.standard_normal(2)
        yield Decision(id=f"{seed}{id}", reaction_time_s=usual_s * float(np.exp(0.3 * slow)))
        if agreement is not None:
            felt = -agreement * slow + np.sqrt(1 - agreement**2) * other
            yield Report(decision=int(f"{seed}{id}") if seed else None, confidence=float(felt > 0))


def test_speed_counts_relative_to_the_persons_own_past():
    quick, slow = (play([*decisions(30, usual_s), Decision(id="x", reaction_time_s=2)]) for usual_s in (1, 4))
    assert all(message.valid and message.evidence == ("reaction_time",) for message in quick)
    assert [each.value for each in quick[:-1]] == pytest.approx([each.value for each in slow[:-1]])
    assert quick[-1].value < quick[0].value < slow[-1].value
    assert (quick[-1].review, slow[-1].review) == (True, False)


def test_an_interruption_hardly_distorts_what_follows():
    away = Decision(id="away", reaction_time_s=3000)
    plain, after = (play([*decisions(30), *extra, *decisions(30, seed=1)])[-30:] for extra in ([], [away]))
    assert [each.value for each in after] == pytest.approx([each.value for each in plain], abs=0.06)


def test_the_time_since_the_prompt_serves_whether_the_id_is_a_number_or_text():
    by_prompt = play([*decisions(10), Prompt(id=7), Report(), Decision(id="7")])[-1]
    assert (by_prompt.event, by_prompt.time) == ("7", 12)
    assert by_prompt.value == play([*decisions(10), Decision(id=7, reaction_time_s=2)])[-1].value


@pytest.mark.parametrize("decision", [Decision(id=1), Decision(id=1, reaction_time_s=0)])
def test_no_time_and_no_prompt_is_a_reason(decision):
    [message] = play([decision])
    assert (message.reason, message.value, message.review) == ("no_evidence", None, None)


@pytest.mark.parametrize(
    ("prompt", "decision", "valid"),
    [
        (Arrival(Prompt(id=1), 5, 5, queued=True), Arrival.at(6, Decision(id=1)), False),
        (Arrival.at(5, Prompt(id=1)), Arrival(Decision(id=1), 60, 60, queued=True), False),
        (Arrival.at(5, Prompt(id=1)), Arrival.at(5.001, Decision(id=1)), False),
        (Arrival.at(5, Prompt(id=1)), Arrival(Decision(id=1, time=6), 6, 60, queued=True), True),
        (Arrival.at(5, Prompt(id=1)), Arrival(Decision(id=1, reaction_time_s=1), 60, 60, queued=True), True),
    ],
)
def test_no_time_is_derived_from_events_that_were_held_up(prompt, decision, valid):
    engine = station()
    [message] = [each for each in engine.play([prompt, decision]) if isinstance(each, Confidence)]
    assert message.valid is valid
    assert engine.profile()["confidence"]["log_reaction_times"] == [0.0] * valid


def test_opting_out_is_not_confident_however_quick():
    message = play([*decisions(10), Decision(id="x", reaction_time_s=0.2, opted_out=True)])[-1]
    assert (message.value, message.review, message.evidence) == (0, True, ("opted_out",))


@pytest.mark.parametrize("rate", [0, 0.05, 0.2, 0.5, 1])
def test_review_flags_the_set_share(rate):
    messages = play(decisions(500), station(confidence={"review_rate": rate}))
    assert np.mean([message.review for message in messages]) == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_it_stays_for_reports_that_agree_and_withdraws_for_those_that_contradict(seed):
    assert all(message.valid for message in play(decisions(200, agreement=0.6, seed=seed)))
    assert {message.reason for message in play(decisions(80, agreement=-0.6, seed=seed))[40:]} == {"no_model"}


def test_it_returns_when_reports_agree_again():
    assert play([*decisions(30, agreement=-0.9), *decisions(90, agreement=0.9, seed=1)])[-1].valid


def test_a_withdrawal_belongs_to_its_person_and_outlasts_a_restart():
    before, after, ask = station(), station(), Decision(id="x", reaction_time_s=1)
    play([Operator(operator="a"), *decisions(30, agreement=-0.9)], before)
    after.restore(load_state(dump_state(before.snapshot())))
    messages = play([ask, Operator(operator="b"), ask, Operator(operator="a"), ask], after)
    assert [message.valid for message in messages] == [False, True, False]


def test_nothing_piles_up():
    def stored_after(count):
        engine = station()
        play([*decisions(count, agreement=0.6), *(Prompt(id=id) for id in range(count))], engine)
        return len(dump_state(engine.profile()["confidence"]))

    assert stored_after(900) < 1.05 * stored_after(300)
    prompts = [Prompt(id=id) for id in range(MAX_OPEN_PROMPTS + 1)]
    assert [each.valid for each in play([*prompts, Decision(id=0), Decision(id=1)])] == [False, True]


ids = st.sampled_from([1, "1", 2])
events = st.one_of(
    st.builds(Prompt, id=ids),
    st.builds(Decision, id=ids, reaction_time_s=st.none() | st.floats(0, 86_400), opted_out=st.none() | st.booleans()),
    st.builds(Report, decision=st.none() | ids, confidence=st.floats(0, 1)),
)


@given(st.lists(events, max_size=40))
def test_each_applied_decision_gets_one_message(sent):
    engine = station()
    for time, event in enumerate(sent):
        ack, messages = engine.apply(Arrival.at(time, event))
        own = [each for each in messages if isinstance(each, Confidence)]
        assert [each.event for each in own] == [event.id] * (isinstance(event, Decision) and ack.result == "applied")
        assert all(0 <= each.value <= 1 for each in own if each.valid)


def test_the_shipped_model_on_people_that_it_never_saw(data):
    figures = desender2021(data)
    assert figures["the person's upper half: pooled AUC"] >= 0.73
    assert 0.15 < figures["least flagged"] < figures["most flagged"] < 0.25
