"""Trigger codes to events."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge import UserError
from firmware_bridge.triggers import SampledMarkers, TriggerChannel, Triggers


@given(codes=st.lists(st.integers(0, 3), max_size=60), cuts=st.lists(st.integers(0, 60)))
def test_onsets_do_not_depend_on_the_chunking(codes, cuts):
    channel, cuts = TriggerChannel(), sorted(cuts)
    parts = map(channel.onsets, np.split(np.arange(len(codes)), cuts), np.split(np.array(codes), cuts))
    expected = [(at, code) for at, code in enumerate(codes) if at and code not in (0, codes[at - 1])]
    assert [onset for part in parts for onset in part] == expected


def test_a_decision_shares_its_prompts_id_and_a_rating_refers_to_it():
    triggers = Triggers(
        {"1": "prompt", "2": ["decision", {"type": "trial", "correct": True}], "3": {"type": "report", "confidence": 1}}
    )
    events = [each.event for time, code in enumerate([1, 9, 2, 3, 2, 1]) for each in triggers.arrivals(code, time)]
    prompt, decision, trial, report, unprompted, _, next_prompt = events
    assert prompt.id == decision.id == report.decision
    assert len({prompt.id, unprompted.id, next_prompt.id}) == 3
    assert trial.correct


@pytest.mark.parametrize(("key", "code"), [("7", 7.0), ("007", np.int16(7)), ("7", "7"), ("S 1", "s  1")])
def test_a_code_is_known_however_it_is_written(key, code):
    assert len(Triggers({key: "trial"}).arrivals(code, 0)) == 1


@pytest.mark.parametrize(
    "entry", ["promt", {"type": "queue"}, {"type": "prompt", "id": 1}, [{"type": "trial", "x": 1}]]
)
def test_a_bad_entry_names_its_code(entry):
    with pytest.raises(UserError, match=r"\[triggers\] 5: "):
        Triggers({"5": entry})


def test_single_codes_under_a_declared_rate_all_count_and_a_held_one_counts_once():
    markers = SampledMarkers(100)
    assert markers.onsets(np.array([1.0, 2.0]), np.array([7, 7])) == [(1.0, 7), (2.0, 7)]
    assert markers.onsets(np.empty(0), np.empty(0)) == []
    assert markers.onsets(np.array([3.0, 3.01, 3.02, 3.03]), np.array([7, 7, 0, 7])) == [(3.0, 7), (3.03, 7)]
