import subprocess
import sys

SCRIPT = """
import sys
from edge.daemon.lean import defer_import

defer_import("urllib.request")
import edge.daemon.loop
import urllib.request

print(sorted({"http.client", "pandas", "scipy", "sklearn", "mne", "aiohttp"} & set(sys.modules)))
print(urllib.request.pathname2url("a b"), "http.client" in sys.modules)
"""


def test_the_daemon_loads_no_heavy_library_and_a_deferred_module_still_works():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[]\na%20b True\n"
