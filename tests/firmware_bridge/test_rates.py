"""The one policy for a rate that is not as declared."""

import numpy as np
import pytest

from firmware_bridge.rates import RateTracker, resolve_rate


def played(tracker, rate_hz, start_s, end_s, kept=slice(None)):
    for times in np.array_split(np.arange(start_s, end_s, 1 / rate_hz), round((end_s - start_s) * 4)):
        tracker.update(times[kept], times[-1])
    return tracker


@pytest.mark.parametrize(
    ("declared_hz", "true_hz", "hz", "noted"),
    [(250, 251, 250, False), (250, 238, 250, True), (250, 200, 200, True), (500, 256, 256, True), (0, 128, 128, False)],
)
def test_a_file_and_a_live_stream_get_the_same_rate(declared_hz, true_hz, hz, noted):
    for rate in resolve_rate(declared_hz, true_hz), played(RateTracker(declared_hz), true_hz, 0, 4):
        assert (rate.hz, bool(rate.note)) == (hz, noted)


def test_lost_samples_are_no_other_rate():
    tracker = played(RateTracker(250), 250, 0, 20, kept=slice(30, None))
    assert (tracker.hz, tracker.doubted) == (250, False)
    assert "being lost" in tracker.note


def test_a_passing_change_is_doubted_and_only_a_lasting_one_is_adopted():
    tracker = played(played(RateTracker(250), 250, 0, 20), 125, 20, 25)
    assert (tracker.hz, tracker.doubted) == (250, True)
    for start_s in range(25, 40):
        assert played(tracker, 250, start_s, start_s + 1).hz == 250
    assert (tracker.doubted, tracker.note) == (False, None)
    assert (played(tracker, 500, 40, 60).hz, tracker.doubted) == (500, False)


def test_neither_a_read_in_the_middle_of_a_burst_nor_an_outage_is_a_change_of_rate():
    tracker = RateTracker(250)
    for count, newest in [
        (50, 0.0),
        (200, 0.001),
        *((250, 0.001 + second) for second in [*range(1, 12), *range(60, 70)]),
    ]:
        tracker.update(np.full(count, newest), newest)
        assert tracker.note is None
    assert tracker.measured_hz == 250
