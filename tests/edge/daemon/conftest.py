import pytest

from tests.support.simulated_station import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A computer on simulated time, on which to start stations."""
    return Machine(tmp_path / "state", monkeypatch)
