"""Dating samples, on simulated time."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.clock import CounterClock, Dejitter, StampClock, from_unix


def deliver(true_times, burst_s=0.016, poll_s=0.08):
    """When each packet is read: after an adapter's bursts, a random delay and the driver's polling."""
    rng = np.random.default_rng(0)
    burst = np.ceil(true_times / burst_s).astype(int)
    sent = burst * burst_s + rng.exponential(0.002, burst.max() + 1)[burst]
    polls = np.cumsum(poll_s + rng.exponential(0.001, int(true_times[-1] / poll_s) + 99))
    return polls[np.searchsorted(polls, np.maximum.accumulate(sent))]


def date(clock, counters, arrived, hop_s=0.25):
    edges = np.flatnonzero(np.diff(arrived // hop_s)) + 1
    return np.concatenate([*map(clock.date, np.split(counters, edges), np.split(arrived, edges))])


@pytest.mark.parametrize("ppm", [100, -100])
def test_dates_stay_right_for_hours_with_a_crystal_that_is_off(ppm):
    index = np.arange(3 * 3600 * 125)
    true = 5 + index / (125 * (1 + ppm * 1e-6))
    clock = CounterClock(125, 128)
    times = date(clock, index % 128, deliver(true), hop_s=1.0)

    assert abs(times - true)[125 * 30 :].max() < 0.016  # one burst of the adapter; by count it would end 1.08 s out
    assert abs(np.diff(times) * 125 - 1).max() < 0.011
    assert clock.lost == 0


def test_half_second_bursts_do_not_show_in_the_dates():
    index = np.arange(120 * 250)
    clock = CounterClock(250, 256)
    times = date(clock, index % 256, deliver(5 + index / 250, burst_s=0.5))

    assert abs(times - 5 - index / 250)[250 * 30 :].max() < 0.03
    assert abs(np.diff(times) * 250 - 1).max() < 0.011
    assert clock.lost == 0


@given(start=st.integers(1000, 5000), length=st.integers(1, 700) | st.sampled_from([128, 256, 640]))
def test_a_gap_longer_than_the_counter_is_measured_by_the_host_clock(start, length):
    index = np.delete(np.arange(8000), slice(start, start + length))
    clock = CounterClock(500, 128)
    times = date(clock, index % 128, deliver(5 + index / 500))

    misdated = abs(times - 5 - index / 500) > 0.03
    assert clock.lost == length
    assert misdated.sum() <= (0 if length % 128 else 170)  # a gap of whole turns shows one hop later


@pytest.mark.parametrize("stall_s", [0.2, 0.7, 3.0])
def test_a_stall_that_loses_nothing_leaves_no_trace(stall_s):
    index = np.arange(10_000)
    arrived = deliver(5 + index / 500)
    arrived[(arrived > 12) & (arrived < 12 + stall_s)] = 12 + stall_s
    clock = CounterClock(500, 128)
    assert abs(date(clock, index % 128, arrived) - 5 - index / 500).max() < 0.03
    assert clock.lost == 0


@pytest.mark.parametrize("pause_s", [0.2, 0.5, 0.9, 1.4])
def test_the_dates_recover_when_a_device_pauses_without_counting(pause_s):
    index = np.arange(6000)
    true = 5 + index / 250 + pause_s * (index > 2000)
    times = date(CounterClock(250, 256), index % 256, deliver(true))
    assert abs(times - true)[5000:].max() < 0.03


@pytest.mark.parametrize("jump_s", [-3600, -5, 5, 3600])
def test_stamps_that_jump_leave_a_gap_and_return_to_our_clock(jump_s):
    clock, kept = StampClock(), []
    for now in np.arange(10_000, 10_010, 0.25):
        true = now - np.arange(25)[::-1] / 100
        times, keep = clock.date(true + jump_s * (true > 10_004.1), now)
        kept.append(len(times[keep]) == 25)
        np.testing.assert_allclose(times[keep], true[keep], rtol=0, atol=1e-6)
    assert 1 <= kept.count(False) <= 4


def test_a_backlog_keeps_its_own_stamps():
    clock = StampClock()
    assert clock.date(np.array([90.0, 91.0]), 100.0)[1] == slice(0)
    times, keep = clock.date(np.array([92.0, np.nan, 5000.0, 100.2]), 100.25)
    assert times[keep].tolist() == [92.0, 100.2]


def test_unix_stamps_are_converted_rather_than_dated_by_arrival():
    clock, now, unix = StampClock(), time.monotonic(), time.time()
    clock.date(np.array([unix - 1.4]), now - 1)
    assert clock.date(np.array([unix - 0.4]), now)[0][0] == pytest.approx(from_unix(unix - 0.4), abs=0.1)


@pytest.mark.parametrize("speed", [0.7, 2, 1000])
def test_stamps_that_keep_leaving_our_clock_give_way_to_the_arrival_until_they_return(speed):
    clock, ago = StampClock(), np.arange(25)[::-1] / 100
    for now in np.arange(100, 140, 0.25):
        times, keep = clock.date(100 + (now - ago - 100) * speed, now)
    np.testing.assert_allclose(times[keep], now - ago)
    for now in np.arange(140, 142, 0.25):
        times, keep = clock.date(now - ago - 0.1, now)
    np.testing.assert_allclose(times[keep], now - ago - 0.1)


def dejittered(stamps, arrived):
    return np.concatenate([*map(Dejitter(250).date, np.split(stamps, np.flatnonzero(np.diff(arrived // 0.25)) + 1))])


@pytest.mark.parametrize("burst_s", [0.04, 0.2, 0.48])
@pytest.mark.parametrize("whole_chunks", [False, True])
def test_stamps_of_the_sending_are_evened_out_and_a_loss_stays(burst_s, whole_chunks):
    true = 5 + np.delete(np.arange(15_000), slice(7000, 7500)) / 250.02
    sent = deliver(true, burst_s)
    left_in_chunk = np.searchsorted(sent, sent, "right") - 1 - np.arange(len(sent))
    times = dejittered(sent - whole_chunks * left_in_chunk / 250, sent)

    steps = np.diff(times)[1000:-1000] * 250
    assert steps.min() > 0.89
    assert steps[steps > 1.11].sum() == pytest.approx(500, abs=25)
    assert np.percentile(abs(times - true), 95) < 0.1  # one poll of the sender


@given(lost=st.integers(0, 300), jump_s=st.sampled_from([0, -1, 1]))
def test_true_stamps_keep_their_gaps_and_jumps(lost, jump_s):
    true = 5 + np.delete(np.arange(3000), slice(1000, 1000 + lost)) / 250.02
    stamps = true + jump_s * (true > 13)
    assert (dejittered(stamps, true) == stamps).all()
