"""What tests and benchmarks share."""

import os
import subprocess
import sys
import time

OPSTATE = [sys.executable, "-m", "edge"]


def need(available, reason):
    """Skip on a user's machine, and fail in CI, where nothing may be missing."""
    if not available:
        import pytest  # benchmarks share this package, and it would count in their peers' memory

        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def opstate(*arguments, **options):
    """Run the command as a user would."""
    return subprocess.run([*OPSTATE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def eventually(condition, timeout_s=30):
    """Wait for another process. The limit only ends a hang: it measures nothing."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
