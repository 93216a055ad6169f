"""Gaze events against REMoDNaV, and the cost of the whole gaze signal. Run by itself, it prints accuracy tables."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cpu_seconds
from edge.estimates.cards import read_model
from edge.estimates.onnx import OnnxModel
from edge.signals.gaze import GazeSignal
from tests.support import labelled_gaze
from tests.support.gaze_peers import ivt_codes, remodnav_codes
from tests.support.labelled_gaze import FIXATION, SACCADE, Coded, kappa, our_codes, split
from tests.support.scripted_gaze import cut, part, scripted
from training.evaluation.metrics import mean_auc
from training.shipped.vr_arithmetic import BASELINE_S, SCENE_ON_S, read_vr_arithmetic

DURATION_S = 60
AGES_S = (3, 5, 10, 20)
BREAK_EVERY_S = 10


def rows() -> Iterator[Row]:
    for name, recordings in _held_out().items() if "OPSTATE_DATA" in os.environ else _simulated().items():
        yield _against_remodnav(name, recordings)
    for rate_hz in (60, 1200):
        yield _live(rate_hz, scans=True)
        yield _live(rate_hz, scans=False)


def _against_remodnav(name: str, recordings: list[Coded]) -> Row:
    per_sample_us = 1e6 / sum(len(each.times) for each in recordings)
    ours = cpu_seconds(lambda: [our_codes(each) for each in recordings])
    theirs = cpu_seconds(lambda: [remodnav_codes(each) for each in recordings], repeats=2)
    return Row(
        f"gaze events, {name}", ours * per_sample_us, "µs/sample", "REMoDNaV", theirs * per_sample_us, at_least=10
    )


def _live(rate_hz: int, *, scans: bool) -> Row:
    chunks = cut(scripted(DURATION_S, rate_hz, blinks=range(2, DURATION_S, 4)), [rate_hz // 4])

    def run() -> None:
        signal = GazeSignal(scans=scans)
        signal.start_baseline(0, 20)
        for chunk in chunks:
            signal.push(chunk)

    work = "gaze and pupil features" if scans else "pupil features alone"
    return Row(f"{work}, two eyes at {rate_hz} Hz", cpu_seconds(run) * 1000 / DURATION_S, "ms/s")


def _held_out() -> dict[str, list[Coded]]:
    data = Path(os.environ["OPSTATE_DATA"])
    lund, irf, hooge = (split(read(data))[1] for read in (labelled_gaze.lund, labelled_gaze.irf, labelled_gaze.hooge))
    return {"Lund images": lund, "IRF": irf, "Hooge infants": hooge, "Lund at 60 Hz": [r.thinned(60) for r in lund]}


def _simulated() -> dict[str, list[Coded]]:
    chunk = scripted(DURATION_S, 500)
    return {"simulated": [Coded("script", chunk.times, chunk.position_deg[:, 0], codes=None)]}


def _print_accuracy() -> None:
    sets = _held_out()
    lund = sets["Lund images"]
    people = {each.person for each in lund}
    videos = labelled_gaze.lund(Path(os.environ["OPSTATE_DATA"]), "video")
    sets |= {"Lund at 30 Hz": [r.thinned(30) for r in lund], "Lund videos": [r for r in videos if r.person in people]}
    print("| held out: kappa, fixation / saccade | recordings | opstate | REMoDNaV | I-VT |\n|---|---|---|---|---|")
    for name, recordings in sets.items():
        codes = [code for code in (FIXATION, SACCADE) if any(code in each.codes for each in recordings)]
        cells = [name, str(len(recordings))]
        for detector in (our_codes, remodnav_codes, ivt_codes):
            detected = [detector(each) for each in recordings]
            cells.append(" / ".join(f"{kappa(recordings, detected, code):.3f}" for code in codes))
        print(f"| {' | '.join(cells)} |")


def _after_breaks(scale: float) -> Iterator[tuple[int, bool, int, float]]:
    """The person, whether they were loaded, the seconds since a break, and the probability or NaN."""
    model = OnnxModel(read_model("pupil-workload").files["model.onnx"])
    for person, takes in enumerate(read_vr_arithmetic(Path(os.environ["OPSTATE_DATA"])).people.values()):
        runs = [chunk for take in takes for chunk in take.chunks()]
        resting = GazeSignal(scans=False)
        resting.start_baseline(SCENE_ON_S, BASELINE_S)
        resting.push(runs[0])
        for loaded, run in enumerate(runs):
            for start in np.arange(SCENE_ON_S + BASELINE_S, run.times[-1] - AGES_S[-1] - 1, BREAK_EVERY_S):
                signal = GazeSignal(scans=False)
                signal.restore(resting.snapshot(running=False))
                later = part(run, (run.times >= start) & (run.times < start + AGES_S[-1] + 1))
                frames = {frame.time: frame.values for frame in signal.push(later._replace(pupil=later.pupil * scale))}
                for age_s in AGES_S:
                    values = frames[start + age_s]
                    yield person, bool(loaded), age_s, np.nan if values is None else model(values[None])[0, -1]


def _print_pupil_accuracy() -> None:
    found = np.array(list(_after_breaks(1.0)))
    print("\n| seconds after a break | valid | AUC | Brier score | 5th to 95th percentile |\n|---|---|---|---|---|")
    for age_s in AGES_S:
        rows = found[found[:, 2] == age_s]
        valid = np.isfinite(rows[:, 3])
        people, loaded, _, chances = rows[valid].T
        brier = np.mean([np.mean((chances[loaded == label] - label) ** 2) for label in (0, 1)])
        low, high = np.percentile(chances, [5, 95])
        auc = mean_auc(loaded.astype(int), chances, people)
        print(f"| {age_s} | {valid.mean():.0%} | {auc:.2f} | {brier:.3f} | {low:.2f} to {high:.2f} |")
    print("\n| pupil, without arithmetic | mean probability | called high |\n|---|---|---|")
    for scale in (1.0, 1.1, 1.2):
        rows = found if scale == 1 else np.array(list(_after_breaks(scale)))
        chances = rows[(rows[:, 1] == 0) & (rows[:, 2] == AGES_S[-1]) & np.isfinite(rows[:, 3]), 3]
        print(f"| {scale - 1:+.0%} | {chances.mean():.2f} | {(chances > 0.5).mean():.0%} |")


if __name__ == "__main__":
    _print_accuracy()
    _print_pupil_accuracy()
