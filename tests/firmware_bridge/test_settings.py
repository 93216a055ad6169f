"""The limits of settings files."""

import pytest

from firmware_bridge import UserError
from firmware_bridge.settings import read_toml

PAST_THE_LIMITS = {
    "lists": "a = " + "[" * 5000 + "]" * 5000,
    "inline tables": "a = " + "{a = " * 5000 + "1" + "}" * 5000,
    "a dotted key": "a." * 200_000 + "a = 1",
    "a quoted header": "[" + '"a\\"" . ' * 50_000 + "a]",
    "just past": "a." * 16 + "a = 1",
    "size": "# padding\n" * 200_000,
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    (tmp_path / "a.toml").write_text(PAST_THE_LIMITS[name])
    with pytest.raises(UserError, match="than the limit of"):
        read_toml(tmp_path / "a.toml")


def test_long_prose_and_long_lists_are_within_them(tmp_path):
    (tmp_path / "a.toml").write_text(f'text = "{"Look ahead. " * 100}"\nlevels = {[0.5] * 5000}\n{"a." * 15}a = 1')
    assert len(read_toml(tmp_path / "a.toml")["levels"]) == 5000
