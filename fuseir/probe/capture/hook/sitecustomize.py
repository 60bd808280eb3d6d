"""Writes down each fusion just before nvFuser runs it, in every Python that `fuseir dump` starts.

It runs in the user's environment, so it imports nothing of fuseir, and no fault of its own may reach the program.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_FOLDER = os.environ.get("FUSEIR_CAPTURE", "")
_written: set[str] = set()
_defining = threading.local()


def _append(record: dict[str, Any]) -> None:
    # Unbuffered, so that a crash in the next call loses nothing.
    with open(os.path.join(_FOLDER, f"{os.getpid()}.jsonl"), "ab", buffering=0) as journal:
        journal.write(json.dumps({**record, "time": time.time()}).encode() + b"\n")


def _facts(definition: Any) -> dict[str, Any]:
    """The record of what a definition's printed text will not say."""
    empty: dict[str, Any] = {"constants": [], "tensors": [], "outputs": [], "pad": {}, "stride_order": {}}
    return definition.__dict__.setdefault("_fuseir_facts", empty)  # type: ignore[no-any-return]


def _name(value: Any) -> str:
    return str(value).partition("_")[0]


def _describe(value: Any) -> dict[str, Any]:
    if not hasattr(value, "stride"):
        return {"scalar": repr(list(value) if isinstance(value, list | tuple) else value)}
    return {
        "shape": list(value.shape),
        "stride": list(value.stride()),
        "dtype": str(value.dtype),
        "device": value.device.type,
        "requires_grad": value.requires_grad,
    }


def _record_run(module: Any, definition: Any, inputs: Any) -> dict[str, Any] | None:
    """Write down a fusion and its inputs. Returns the run's record, or None if these sizes were seen before."""
    facts = _facts(definition)
    if "key" not in facts:
        is_direct = module.__name__ == "nvfuser_direct"
        text = definition.fusion.print_math() if is_direct else repr(definition)
        # The legacy API numbers its definitions in their text.
        body = text if is_direct else text.strip().partition("\n")[2]
        key = hashlib.sha256(json.dumps([body, facts]).encode()).hexdigest()
        if key not in _written:
            _written.add(key)
            api = "direct" if is_direct else "legacy"
            _append({"definition": key, "api": api, "release": str(module.version()), "text": text, **facts})
        facts["key"] = key
    described = [_describe(value) for value in inputs]
    signature = facts["key"] + json.dumps([entry for entry in described if "shape" in entry])
    if signature in _written:
        return None
    _written.add(signature)
    run = {"run": f"{os.getpid()}.{len(_written)}", "of": facts["key"]}
    _append({**run, "inputs": described})
    return run


def _watch_runs(module: Any, name: str) -> None:
    real = getattr(module.FusionDefinition, name)

    @functools.wraps(real)
    def execute(self: Any, *args: Any, **options: Any) -> Any:
        run = None
        try:
            run = _record_run(module, self, args[0] if args else options["inputs"])
        except Exception as failure:
            with contextlib.suppress(OSError):
                _append({"failure": f"{type(failure).__name__}: {failure}"[:300]})
        result = real(self, *args, **options)
        if run is not None:
            with contextlib.suppress(OSError):
                _append({"finished": run["run"]})
        return result

    setattr(module.FusionDefinition, name, execute)


def _after(owner: Any, name: str, note: Callable[..., None]) -> None:
    """Call `note` with the result and the arguments of each call."""
    real = getattr(owner, name, None)

    def call(*args: Any, **options: Any) -> Any:
        result = real(*args, **options)  # type: ignore[misc]
        with contextlib.suppress(Exception):
            note(result, *args, **options)
        return result

    if real is not None:
        setattr(owner, name, call)


def _watch_legacy(module: Any) -> None:
    """Hook the legacy API. The script that it prints is complete, but has only 6 digits of each constant."""

    def constant(result: Any, self: Any, value: Any = None, dtype: Any = None, val: Any = None) -> None:
        if isinstance(value if val is None else val, int | float | complex):
            _facts(self)["constants"].append(repr(value if val is None else val))

    for name in ("define_scalar", "define_constant"):
        _after(module.FusionDefinition, name, constant)
    _watch_runs(module, "_execute")


def _watch_direct(module: Any) -> None:
    """Hook the direct API. It cannot print every fusion as a script, so take the IR and note what that omits."""

    def entered(result: Any, self: Any) -> None:
        self.__dict__.pop("_fuseir_facts", None)
        _defining.facts = _facts(self)

    def tensor(result: Any, self: Any, *args: Any, **options: Any) -> None:
        def plain(value: Any) -> Any:
            return list(value) if isinstance(value, list | tuple) else value if isinstance(value, bool) else None

        named = {key: plain(value) for key, value in options.items() if key != "dtype"}
        _facts(self)["tensors"].append([_name(result), [plain(value) for value in args], named])

    def output(result: Any, self: Any, output: Any, alias_input: Any = None) -> None:
        _facts(self)["outputs"].append([_name(output), None if alias_input is None else _name(alias_input)])

    def pad(result: Any, arg: Any, pad_widths: Any, value: Any = None) -> None:
        _defining.facts["pad"][_name(result)] = "0" if value is None else str(value)

    def stride_order(result: Any, arg: Any, stride_order: Any) -> None:
        _defining.facts["stride_order"][_name(result)] = list(stride_order)

    _after(module.FusionDefinition, "__enter__", entered)
    _after(module.FusionDefinition, "define_tensor", tensor)
    _after(module.FusionDefinition, "add_output", output)
    _after(module.ops, "pad", pad)
    _after(module.ops, "stride_order", stride_order)
    _watch_runs(module, "execute")


class _Finder(importlib.abc.MetaPathFinder):
    """Watches nvFuser once the program imports it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        watch = {"nvfuser": _watch_legacy, "nvfuser_direct": _watch_direct}.get(name)
        if watch is None:
            return None
        # An earlier finder has either declined, or is asking this one.
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            _after(spec.loader, "exec_module", lambda result, module: watch(module))
        return spec


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.abspath(path) for path in sys.path]
    spec = importlib.machinery.PathFinder.find_spec(__name__, folders[folders.index(here) + 1 :])
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if _FOLDER:
    sys.meta_path.insert(0, _Finder())
    _run_the_hidden_sitecustomize()
