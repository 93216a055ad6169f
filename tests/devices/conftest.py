import os
from pathlib import Path

import pytest

from tests.support.devices import unique


@pytest.fixture
def own_lsl_session(tmp_path, monkeypatch):
    """Child processes see only each other's streams, not those of the tests that run beside this one."""
    shared = Path(os.environ["LSLAPICFG"]).read_text()
    (tmp_path / "lsl_api.cfg").write_text(shared.replace("[lab]", f"[lab]\nSessionID = {unique('session')}"))
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "lsl_api.cfg"))
