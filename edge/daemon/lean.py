"""Keeping a library's unused import out of the resident daemon."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any


def defer_import(name: str) -> None:
    """Let `import package.module` succeed at once, and load the module only when one of its names is used.

    importlib's LazyLoader cannot do this, since an import statement already counts as a use.
    """
    if name in sys.modules:
        return

    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    stand_in = sys.modules[name] = ModuleType(name)
    vars(stand_in)["__getattr__"] = load
    package, _, module = name.rpartition(".")
    setattr(importlib.import_module(package), module, stand_in)
