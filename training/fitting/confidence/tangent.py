"""The parameters of a tangent space: xDAWN filters, the classes' ERPs and the mean covariance."""

from __future__ import annotations

import msgspec
import numpy as np
from pyriemann.spatialfilters import Xdawn
from scipy.linalg import fractional_matrix_power
from sklearn.covariance import shrunk_covariance

from edge.models.confidence.site import TangentSpace
from edge.signals.epochs.features import SPANS, WAVE_RATE_HZ, Lock
from firmware_bridge.chunks import Floats
from training.fitting.confidence.classifiers import Labels

FILTERS_PER_CLASS = 2
WINDOWS_S: dict[Lock, tuple[float, float]] = {"prompt": (0.0, 0.8), "decision": (-0.4, 0.7)}  # where ERPs lie
SHRINKAGE = 0.02  # referenced channels add up to zero, so their covariance has no inverse without it


def fit_space(wave: Floats, labels: Labels, lock: Lock) -> TangentSpace:
    """`wave` is (epochs, rows, samples)."""
    first, last = (round((edge_s - SPANS[lock].wave_start_s) * WAVE_RATE_HZ) for edge_s in WINDOWS_S[lock])
    part = wave[..., first:last].astype(np.float64)
    noise = shrunk_covariance(np.cov(np.hstack(list(part))), SHRINKAGE)
    xdawn = Xdawn(FILTERS_PER_CLASS, baseline_cov=noise).fit(part, labels)
    space = TangentSpace(
        samples=(first, last), filters=xdawn.filters_.tolist(), templates=xdawn.evokeds_.tolist(), whitener=[]
    )
    whitener = fractional_matrix_power(space.covariances(wave).mean(axis=0), -0.5).real
    return msgspec.structs.replace(space, whitener=whitener.tolist())
