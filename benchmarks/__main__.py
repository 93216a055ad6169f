import importlib
import pkgutil
import subprocess
import sys

import benchmarks

if len(sys.argv) == 2:
    for row in importlib.import_module(f"benchmarks.{sys.argv[1]}").rows():
        print(row.markdown(), flush=True)
else:
    found = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    print("| work | opstate | peer | ratio | target |\n|---|---|---|---|---|", flush=True)
    # One process each, so that no benchmark pays for another's imports or heap.
    names = sys.argv[1:] or [name for name in found if name not in ("__main__", "harness", "live", "soak")]
    failed = [name for name in names if subprocess.call([sys.executable, "-m", "benchmarks", name])]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
