import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge import UserError
from training.evaluation.splits import by_people, cross_predict, hold_out, nested


@given(st.lists(st.integers(0, 25), min_size=3, max_size=80).filter(lambda people: len(set(people)) >= 3))
def test_each_row_is_held_out_once_with_all_of_its_person(people):
    people = np.array(people)
    split = by_people(people)
    for train, test in split.folds() + split.five_by_two():
        assert not set(people[train]) & set(people[test])
        assert len(train) + len(test) == len(people)
    assert cross_predict(lambda train, test: test, split).tolist() == list(range(len(people)))


@pytest.mark.parametrize("told", [[0, 1] * 6, [0, 0, 0, 1, 1, 1]], ids=["alternating", "one class first"])
def test_one_person_is_held_out_in_blocks_with_a_gap(told):
    labels, times = np.repeat(told, 60), np.arange(60.0 * len(told))
    reports, zeros = times // 60, np.zeros(len(times))
    split = hold_out(zeros, zeros, times, labels, gap_s=10, reports=reports)
    assert split.description.startswith("blocks of time")
    for train, test in split.folds():
        assert np.abs(times[train, None] - times[test]).min() == 10
        assert not set(reports[train]) & set(reports[test])
        assert set(labels[test]) == {0, 1}


def test_no_block_mixes_two_people():
    people, labels = np.repeat([0, 1], [100, 70]), np.arange(170) % 2
    split = hold_out(people, people, np.arange(170), labels, gap_s=2)
    assert len(set(zip(split.groups, people, strict=True))) == len(set(split.groups)) == 12


def test_one_rest_and_one_task_of_one_person_prove_nothing():
    labels = np.repeat([0, 1], 100)
    with pytest.raises(UserError, match="3 or more labels of each class"):
        hold_out(np.zeros(200), labels, np.arange(200) % 100, labels, gap_s=5, reports=labels)


def test_the_choice_of_a_candidate_never_sees_the_rows_that_score_it():
    """Of many candidates that only guess, the best on all rows looks good, and the nested score does not."""
    random = np.random.default_rng(0)
    labels, guesses = np.arange(60) % 2, random.random((50, 60))
    candidates = {str(i): lambda train, test, guess=guess: guess[test] for i, guess in enumerate(guesses)}
    result = nested(candidates, labels, by_people(np.arange(60) // 20))

    def separation(answers):
        return answers[labels == 1].mean() - answers[labels == 0].mean()

    assert separation(guesses[int(result.winner)]) > separation(result.probabilities) + 0.05
    assert result.chosen.total() == 3
