import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import welch

from edge.demo.operator import SimulatedOperator
from firmware_bridge.chunks import EegChunk, GazeChunk, join_chunks
from firmware_bridge.events import Arrival, decode_event

KINDS = {"operator", "baseline", "prompt", "decision", "trial", "report", "task", "queue"}


def events(items):
    return [item for item in items if isinstance(item, Arrival)]


def joined(items, kind):
    """The arrays of all chunks of one kind, end to end."""
    return [array for array in join_chunks([item for item in items if isinstance(item, kind)])[1:] if array is not None]


@pytest.fixture(scope="module")
def shift():
    operator = SimulatedOperator(3)
    return operator, operator.advance(240)


@settings(max_examples=10)
@given(st.lists(st.floats(0, 8), max_size=8))
def test_how_time_is_cut_up_changes_nothing(cuts):
    whole, operator = (
        SimulatedOperator(channels=4, baseline_s=0).advance(8),
        SimulatedOperator(channels=4, baseline_s=0),
    )
    pieces = [item for until in [*sorted(cuts), 8] for item in operator.advance(until)]
    assert events(pieces) == events(whole)
    for kind in (EegChunk, GazeChunk):
        np.testing.assert_equal(joined(pieces, kind), joined(whole, kind))


def test_events_are_valid_in_order_and_the_same_without_signals(shift):
    arrivals = events(shift[1])
    assert {arrival.event.type for arrival in arrivals} == KINDS
    assert all(decode_event(msgspec.json.encode(event)) == event and event.id for event, *_ in arrivals)
    assert (np.diff([arrival.time for arrival in arrivals]) >= 0).all()
    assert SimulatedOperator(3, eeg_rate_hz=None, gaze_rate_hz=None).advance(240) == arrivals


@pytest.mark.parametrize(("channels", "rate_hz"), [(4, 256), (8, 125.5), (128, 2000)])
def test_any_montage_rate_and_start(channels, rate_hz):
    items = SimulatedOperator(channels=channels, eeg_rate_hz=rate_hz, gaze_rate_hz=None, start=1e6).advance(1e6 + 2)
    times, samples = joined(items, EegChunk)
    assert samples.shape == (2 * rate_hz, channels)
    assert len(set(items[-1].layout.channels)) == channels
    assert np.diff(times) == pytest.approx(1 / rate_hz, rel=1e-4)
    assert 5 < np.median(samples.std(axis=0, dtype=float)) < 50


def test_workload_shows_in_alpha_theta_and_the_pupil(shift):
    operator, items = shift
    times, samples = joined(items, EegChunk)
    high = np.array([operator.hidden(time).high_workload for time in times])
    assert times[high][0] < 20 + 60
    channels = next(item for item in items if isinstance(item, EegChunk)).layout.channels

    def ratio(channel, low_hz, high_hz):
        loaded, easy = (welch(samples[rows, channels.index(channel)], 250, nperseg=250)[1] for rows in (high, ~high))
        return loaded[low_hz:high_hz].sum() / easy[low_hz:high_hz].sum()

    assert ratio("O1", 8, 13) < 0.6
    assert ratio("Fz", 5, 8) > 1.4
    gaze_times, _, pupil = joined(items, GazeChunk)
    dilated = np.interp(gaze_times, times, high) > 0.5
    assert np.nanmean(pupil[dilated]) > np.nanmean(pupil[~dilated]) + 0.2


def test_the_eeg_blinks_when_the_eyes_do():
    items = SimulatedOperator(dropouts=False, gaze_rate_hz=250).advance(60)
    frontal = joined(items, EegChunk)[1][:, 0]
    closed = np.isnan(joined(items, GazeChunk)[2][:, 0])
    assert 0.01 < closed.mean() < 0.1
    assert frontal[closed].mean() > frontal[~closed].mean() + 50


def test_samples_drop_out_but_not_during_the_baseline(shift):
    times = joined(shift[1], EegChunk)[0]
    gaps = times[1:][np.diff(times) > 0.005]
    assert len(gaps) > 0
    assert gaps.min() > 20
