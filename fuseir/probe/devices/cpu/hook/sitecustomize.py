"""Completes the CPU device in every Python that is started on it, as that imports torch and nvFuser.

It runs in the user's environment, so it imports nothing of fuseir, and costs a program without torch next to nothing.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_INSTALLERS = {"torch": "kernels"}
"""For a module, the one in fuseir_cpu whose `install` completes it."""
if os.environ.get("FUSEIR_SANITIZE") == "1":
    _INSTALLERS |= dict.fromkeys(("nvfuser", "nvfuser_direct"), "unwritten")


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _INSTALLERS:
            return None
        # An earlier finder has either declined, or is asking this one.
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                importlib.import_module(f"fuseir_cpu.{_INSTALLERS[name]}").install(module)

            spec.loader.exec_module = exec_module
        return spec


def _run_the_hidden_sitecustomize() -> None:
    folders = [os.path.abspath(path) for path in sys.path]
    spec = importlib.machinery.PathFinder.find_spec(__name__, folders[folders.index(_HERE) + 1 :])
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _Finder())
_run_the_hidden_sitecustomize()
