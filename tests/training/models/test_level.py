"""The thresholds and the scores of `level`."""

from statistics import NormalDist

import numpy as np
import pytest
from scipy.special import expit

from training.models.level import score_level


def scored(separation):
    """Twenty people, with stretches of a minute whose log-odds are Gaussian."""
    rng, people = np.random.default_rng(0), np.repeat(np.arange(20), 3000)
    labels = np.arange(len(people)) // 1500 % 2
    log_odds = rng.normal(size=len(people) // 60).repeat(60) + separation * (labels - 0.5)
    return score_level(labels, expit(log_odds), people, people, np.arange(len(people)))[0]


def test_the_threshold_gives_the_rate_and_the_hits_of_signal_detection_theory():
    level = scored(2)
    assert level["false_alarm_rate"] == pytest.approx(0.05, abs=0.015)
    assert level["hits"] == pytest.approx(NormalDist().cdf(2 - 1.645), abs=0.08)
    assert level["coverage"] > 0.97
    assert 0 < level["false_alarms_an_hour"] <= 60 * 0.06


def test_a_model_at_chance_gives_no_level():
    assert scored(0)["coverage"] == scored(0)["hits"] == 0
