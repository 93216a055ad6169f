import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from firmware_bridge import UserError
from training.evaluation import metrics
from training.evaluation.scores import score_classifier, score_regression
from training.evaluation.splits import by_people, cross_predict, hold_out

CLASSES = ("normal", "high")


@given(st.integers(0, 10_000), st.integers(2, 3), st.integers(12, 80))
def test_measures_agree_with_scikit_learn(seed, classes, count):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    assume(len(set(labels)) == classes)
    coarse = random.integers(1, 5, size=(count, classes))  # so that there are ties
    columns = coarse / coarse.sum(axis=1, keepdims=True)

    expected = np.mean([reference.roc_auc_score(labels == k, columns[:, k]) for k in range(classes)])
    assert metrics.auc(labels, columns) == pytest.approx(expected, abs=1e-3)


def test_the_interval_and_the_plain_test_agree_with_scipy():
    gains = np.random.default_rng(0).normal(0.02, 0.05, 14)
    assert metrics.mean_interval(gains)[1:] == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    expected = stats.ttest_1samp(gains, 0, alternative="greater").pvalue
    assert metrics.gain_p_value(gains, shared_training=False) == pytest.approx(expected)
    assert metrics.gain_p_value(gains, shared_training=True) > expected


def study_of_windows(random, people, reports, effect):
    """Twenty windows under each report, which differ less among themselves than the reports do."""
    told = np.tile(np.arange(reports) % 2, (people, 1))
    level = random.normal(size=(people * reports, 4)) + effect * told.reshape(-1, 1)
    values = np.repeat(level, 20, axis=0) + random.normal(0, 0.3, (people * reports * 20, 4))
    return values, told, np.repeat(np.arange(people), reports * 20), np.repeat(np.arange(people * reports), 20)


def cross_validate(values, told, people, reports):
    labels, split = np.repeat(told, 20), by_people(people)

    def fit(train, test):
        direction = values[train][labels[train] == 1].mean(axis=0) - values[train][labels[train] == 0].mean(axis=0)
        return 1 / (1 + np.exp(-values[test] @ direction))

    return score_classifier(labels, cross_predict(fit, split), split, CLASSES, reports=reports).summary


@pytest.mark.parametrize(("people", "reports"), [(3, 2), (4, 8), (12, 2)])
def test_shuffled_labels_seldom_beat_the_baseline(people, reports):
    values, told, *rest = study_of_windows(np.random.default_rng(0), people, reports, effect=3)
    shuffles = (np.random.default_rng(seed).permuted(told, axis=1) for seed in range(40))
    assert sum(cross_validate(values, shuffled, *rest)["beats_baseline"] for shuffled in shuffles) <= 4


@pytest.mark.parametrize(("people", "reports"), [(3, 8), (8, 2)])
def test_a_real_effect_beats_it(people, reports):
    summary = cross_validate(*study_of_windows(np.random.default_rng(0), people, reports, effect=2))
    assert summary["beats_baseline"] is True
    assert summary["auc_interval"][0] <= summary["auc"] <= summary["auc_interval"][1] <= 1


def test_the_model_has_to_beat_the_best_baseline():
    random = np.random.default_rng(1)
    labels, people = random.integers(2, size=800), np.arange(800) // 100
    good = np.clip(0.3 + 0.4 * labels + random.normal(0, 0.2, 800), 0, 1)
    summary = score_classifier(labels, good, people, CLASSES, {"weak": random.random(800), "as good": good}).summary
    assert (summary["baseline"], summary["beats_baseline"]) == ("as good", False)
    assert summary["auc"] == summary["baseline_auc"] > 0.85


@pytest.mark.parametrize(
    ("told", "effect", "passes"),
    [([0] * 6 + [1] * 6, 0, False), ([0, 1] * 6, 0, False), ([0, 1] * 6, 9, True), ([0] * 6 + [1] * 6, 9, False)],
    ids=[
        "early against late",
        "drift under alternation",
        "an effect under alternation",
        "an effect that time explains",
    ],
)
def test_a_model_of_one_person_must_beat_the_time_since_the_baseline(told, effect, passes):
    labels, times = np.repeat(told, 40), np.arange(480.0)
    split = hold_out(0 * labels, 0 * labels, times, labels, gap_s=5, reports=times // 40)
    answers = 1 / (1 + np.exp(2 - times / 120 - effect * (labels - 0.5)))
    summary = score_classifier(labels, answers, split, CLASSES, elapsed=times).summary
    assert summary["auc"] == 1
    assert summary["beats_baseline"] is passes


def test_a_counterbalanced_order_gives_time_no_credit():
    people, times = np.repeat(np.arange(8), 100), np.tile(np.arange(100.0), 8)
    labels = (times >= 50) ^ (people % 2)
    answers = np.clip(0.4 + 0.2 * labels + np.random.default_rng(0).normal(0, 0.15, 800), 0, 1)
    summary = score_classifier(labels, answers, by_people(people), CLASSES, elapsed=times).summary
    assert (summary["baselines"]["time since the baseline"], summary["beats_baseline"]) == (0.5, True)


def test_someone_with_one_class_is_left_out_of_the_mean_and_the_card_is_strict_json():
    scores = score_classifier([0, 1, 1, 1], [0.2, 0.9, 0.1, 0.1], ["a", "a", "b", "b"], CLASSES)
    assert json.loads(json.dumps(scores.summary, allow_nan=False))["auc"] == 1
    assert list(scores.by_group) == ["a"]
    assert scores.summary["beats_baseline"] is False


def test_classes_that_are_only_people_are_refused():
    with pytest.raises(UserError, match="more than one class"):
        score_classifier([0, 0, 1, 1], [0.2, 0.3, 0.8, 0.9], ["a", "a", "b", "b"], CLASSES)


def test_a_regression_wins_by_a_lower_error():
    random = np.random.default_rng(2)
    targets, people = random.random(400), np.arange(400) // 50
    near, far = targets + random.normal(0, 0.05, 400), targets + random.normal(0, 0.2, 400)
    summary = score_regression(targets, near, people, {"far": far}).summary
    assert summary["beats_baseline"] is True
    assert (summary["rmse"], summary["baseline_rmse"]) == pytest.approx((0.05, 0.2), rel=0.1)
    assert score_regression(targets, far, people, {"near": near}).summary["beats_baseline"] is False
