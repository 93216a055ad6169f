"""The workload features, the shipped model that reads them, and its recipe."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.estimates.cards import read_model
from edge.estimates.onnx import OnnxModel
from edge.estimates.workload import eeg_features as features
from edge.estimates.workload.eeg_features import WORKLOAD_FEATURES
from edge.signals.eeg.montage import positions
from firmware_bridge.chunks import EegChunk, EegLayout
from tests.support.eeg import CAP_19, CAP_32, CAP_64, EMOTIV, MUSE, OPENBCI, run_eeg, simulated_eeg
from training.models.eeg_workload import RECIPE
from training.shipped.eegmat import read_eegmat
from training.shipped.headsets import Headset
from training.studies.study import StudyRecording


@settings(max_examples=5)
@given(gain=st.floats(0.4, 2.5), order=st.permutations(range(19)), reference=st.integers(0, 18))
def test_features_ignore_gain_reference_and_channel_order(gain, order, reference):
    eeg = simulated_eeg(duration_s=26)
    other = gain * (eeg - (eeg[:, [reference]] + eeg[:, [reference - 1]]) / 2)[:, order]
    np.testing.assert_allclose(run_eeg(other, [CAP_19[i] for i in order]).values(), run_eeg(eeg).values(), atol=2e-3)


def test_the_approximate_logarithm_is_close_to_pyriemann():
    from pyriemann.tangentspace import TangentSpace

    samples = np.random.default_rng(0).standard_normal((5, 12, 150))
    covariances = samples @ samples.mT / 150
    expected = TangentSpace().fit(np.eye(12)[None]).transform(covariances)
    np.testing.assert_allclose(features.tangent_vectors(covariances), expected, atol=0.01)


@pytest.mark.parametrize("channels", [MUSE, OPENBCI, EMOTIV, CAP_32, CAP_64], ids=len)
def test_the_shipped_model_reads_less_alpha_as_more_workload_on_any_montage(channels):
    model = read_model("eeg-workload")
    model.require_features(WORKLOAD_FEATURES)
    assert model.doubt() is None
    eeg = simulated_eeg(channels, 128, 56, alpha_uv=np.where(np.arange(56 * 128) < 40 * 128, 15, 4))
    high = OnnxModel(model.files["model.onnx"])(run_eeg(eeg, channels, 128, baseline_s=24).values(28))[:, -1]
    assert high[:48].mean() < 0.5 < high[-48:].mean()


def test_a_simulated_headset_is_the_same_for_a_person_however_it_is_chunked():
    chunk = EegChunk(EegLayout(name="", rate_hz=125, channels=CAP_19), np.arange(6000) / 125, np.zeros((6000, 19)))
    headset, rest, task = (
        Headset(count=range(4, 9), noisy=True),
        StudyRecording("p", "rest", ()),
        StudyRecording("p", "task", ()),
    )
    whole = headset(rest, chunk)
    tail = headset(rest, chunk._replace(times=chunk.times[4000:], samples_uv=chunk.samples_uv[4000:]))
    np.testing.assert_array_equal(tail.samples_uv, whole.samples_uv[4000:])
    assert headset(task, chunk).layout == whole.layout
    assert not np.allclose(headset(task, chunk).samples_uv, whole.samples_uv)
    assert features.supports_workload(positions(whole.layout.channels))


def test_the_recipe_learns_from_real_people(data):
    trained = RECIPE.train(read_eegmat(data).only([f"Subject{number:02}" for number in range(10)]))
    assert trained.evaluation["auc"] > 0.7
