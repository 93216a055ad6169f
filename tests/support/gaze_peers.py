"""Two other detectors of gaze events. Each gives a code for every sample of a labelled recording."""

import logging
import warnings
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label
from scipy.signal import savgol_filter

from tests.support.labelled_gaze import FIXATION, SACCADE


def remodnav_codes(recording, pursuit=FIXATION):
    """REMoDNaV (Dar, Wagner & Hanke 2021) with its defaults, offline. Its pursuits get the code `pursuit`."""
    from remodnav import EyegazeClassifier

    logging.getLogger("remodnav").setLevel(logging.ERROR)
    rate_hz = recording.rate_hz
    # Its smoothing needs an odd number of samples, and three or more.
    smoothing_s = (max(3, int(0.019 * rate_hz) | 1) + 0.1) / rate_hz
    classifier = EyegazeClassifier(1.0, rate_hz, min_saccade_duration=max(0.01, 1.1 / rate_hz))
    # SciPy's default treatment of the ends now refuses a recording that begins or ends with lost gaze.
    with warnings.catch_warnings(), patch("remodnav.clf.savgol_filter", partial(savgol_filter, mode="nearest")):
        warnings.simplefilter("ignore")
        samples = np.rec.fromarrays(recording.position_deg.T.copy(), names="x,y")
        events = classifier(classifier.preproc(samples, savgol_length=smoothing_s))
    codes = np.zeros(len(samples), int)
    meanings = {"FIXA": FIXATION, "PURS": pursuit, "SACC": SACCADE, "ISAC": SACCADE}
    for event in events:
        codes[round(event["start_time"] * rate_hz) : round(event["end_time"] * rate_hz)] = meanings.get(
            event["label"], 0
        )
    return codes


def ivt_codes(recording):
    """Tobii's I-VT filter as its description has it, with its default settings."""
    rate_hz, measured = recording.rate_hz, pd.DataFrame(recording.position_deg)
    position = measured.interpolate(limit_area="inside")
    for gap in _runs(measured[0].isna()):
        if gap.stop - gap.start > 0.075 * rate_hz:
            position.iloc[gap] = np.nan
    position = position.rolling(3, center=True).median().to_numpy()
    half = max(1, round(0.01 * rate_hz))
    speed = np.full(len(position), np.nan)
    speed[half:-half] = np.linalg.norm(position[2 * half :] - position[: -2 * half], axis=1) * rate_hz / (2 * half)
    codes = np.select([speed < 30, speed >= 30], [FIXATION, SACCADE])
    fixations = _runs(codes == FIXATION)
    for first, second in pairwise(fixations):
        apart_deg = np.linalg.norm(position[first].mean(axis=0) - position[second].mean(axis=0))
        if second.start - first.stop < 0.075 * rate_hz and apart_deg < 0.5:
            codes[first.stop : second.start] = FIXATION
    for fixation in _runs(codes == FIXATION):
        if fixation.stop - fixation.start < 0.06 * rate_hz:
            codes[fixation] = 0
    return codes


def _runs(flags):
    return [run for (run,) in find_objects(label(flags)[0])]
