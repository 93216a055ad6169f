"""Speed and memory, each beside its peer in the same run. `python -m benchmarks [NAME...]` runs them."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ["LSLAPICFG"] = os.path.abspath(f"{__path__[0]}/../tests/support/lsl_api.cfg")  # noqa: PTH100
