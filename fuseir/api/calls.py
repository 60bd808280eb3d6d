"""What every public function shares: its arguments are checked, and it speaks in warnings and FuseirError alone."""

import functools
import inspect
import numbers
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.emit.formats import FORMATS
from fuseir.ir import Fusion
from fuseir.probe.devices import DEVICES
from fuseir.records import Progress
from fuseir.words import clipped
from fuseir.workflows.options import REGRESSIONS, Executing, Listener, Probing, Selection, number_or_name

Function = TypeVar("Function", bound=Callable[..., Any])
Source = Fusion | str | os.PathLike[str]
Inputs = Sequence[Any] | str | os.PathLike[str]
Execute = bool | Mapping[str, Any]
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class FuseirWarning(UserWarning):
    """Something was assumed that can change a result."""


class Caller(Listener):
    """Passes what a workflow says to the caller: warnings as Python warnings, and the rest to `progress`."""

    def __init__(self, progress: Callable[[Progress], object] | None = None) -> None:
        self._progress = progress
        self._said: dict[Diagnostic, None] = {}

    @property
    def said(self) -> tuple[Diagnostic, ...]:
        return tuple(self._said)

    def say(self, diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
        for found in diagnostics:
            if found.severity == "warning" and found not in self._said:
                _warn(found)
            elif found.severity == "note":
                self.notify(f"{found.message} [{found.code}]")
            self._said[found] = None

    def warn_of_errors(self, fusions: Iterable[Fusion]) -> None:
        """A fusion that was not read whole is still returned, but never in silence."""
        errors = (found for fusion in fusions for found in fusion.diagnostics if found.severity == "error")
        for found in dict.fromkeys(errors):
            _warn(found)

    def also(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        """All that was said, together with what a workflow only put in its record."""
        self.say([found for found in diagnostics if found not in self._said])
        return self.said

    def progress(self, event: Progress) -> None:
        if self._progress:
            self._progress(event)


def _warn(found: Diagnostic) -> None:
    warnings.warn(f"{found.message} [{found.code}]", FuseirWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level


def selection_of(
    source: Source,
    inputs: Inputs | None = None,
    name: str = "<fusion>",
    fusion: int | str | None = None,
    execute: Execute = False,
) -> Selection:
    """What a caller means by a fusion, a path, or a text with a line break in it."""
    if isinstance(source, Fusion) or (isinstance(source, str) and "\n" in source):
        selection = Selection(name, content=source)
    else:
        # The command line takes `-` for standard input, and the API never reads that.
        selection = Selection("./-" if os.fspath(source) == "-" else os.fspath(source))
    settings = {f"execute_{key}": value for key, value in execute.items()} if isinstance(execute, Mapping) else {}
    selection = selection._replace(
        fusion=number_or_name(fusion) if isinstance(fusion, str) else fusion,
        executing=Executing(execute is not False, **settings),
    )
    if isinstance(inputs, str | os.PathLike):
        return selection._replace(inputs=Path(inputs))
    return selection._replace(tensors=inputs)


def selections_of(paths: Source | Sequence[Source], execute: Execute) -> list[Selection]:
    """What a caller means by one source or several."""
    # A Fusion is a tuple too.
    sources: Any = [paths] if _is_source(paths) else paths
    return [selection_of(one, name=f"<fusion {at}>", execute=execute) for at, one in enumerate(sources)]


def as_meant(probing: Probing) -> Probing:
    """The options as the workflows take them: no API for `auto`, and a string for the path of a Python."""
    api, nvfuser = probing.api, probing.nvfuser
    return probing._replace(api=None if api == "auto" else api, nvfuser=nvfuser and os.fspath(nvfuser))


def _is_text(value: Any) -> bool:
    """Whether it is a string or a path that the system can take."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    return isinstance(text, str) and "\0" not in text


def _is_source(value: Any) -> bool:
    return isinstance(value, Fusion) or _is_text(value) or (isinstance(value, str) and "\n" in value)


def _is_texts(value: Any) -> bool:
    return _is_text(value) or (isinstance(value, list | tuple) and all(map(_is_text, value)))


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_execute(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return isinstance(value, bool)
    kinds = {"args": _TEXT, "timeout": _NUMBER, "gpu": _TEXT}
    return all(key in kinds and kinds[key][1](setting) for key, setting in value.items())


Kind = tuple[str, Callable[[Any], bool]]
"""What an argument must be, in words and as a test."""


def _one_of(words: Iterable[str]) -> Kind:
    return f"one of {', '.join(words)}", lambda value: isinstance(value, str) and value in words


FUSION: Kind = "a Fusion, as fuseir.read gives", lambda value: isinstance(value, Fusion)
FUSIONS: Kind = (
    f"{FUSION[0]}, or a list of them",
    lambda value: FUSION[1](value) or (isinstance(value, list | tuple) and bool(value) and all(map(FUSION[1], value))),
)
INDEX: Kind = "a whole number", lambda value: isinstance(value, numbers.Integral)
WHICH: Kind = "a whole number or a name", lambda value: INDEX[1](value) or _TEXT[1](value)
RELEASES: Kind = "a release or a list of them", _is_texts
LIST: Kind = "a list of tensors and numbers", lambda value: _is_several(value) and getattr(value, "ndim", 1) != 0
LIST_OR_TENSOR: Kind = LIST[0], _is_several
SOURCE: Kind = "a Fusion, a path or a text", _is_source
SOURCES: Kind = (
    f"{SOURCE[0]}, or a list of them",
    lambda value: _is_source(value) or (isinstance(value, list | tuple) and all(map(_is_source, value))),
)
PATH: Kind = "a path", _is_text
_TEXT: Kind = "a string", lambda value: isinstance(value, str) and _is_text(value)
_NUMBER: Kind = "a number", lambda value: isinstance(value, numbers.Real)
_FACTS: Kind = "a dict by the names of values", lambda value: isinstance(value, Mapping)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("source", "a", "b"), SOURCE),
    **dict.fromkeys(("shapes", "fills", "permutations", "aliases"), _FACTS),
    **dict.fromkeys(("timeout", "memory", "threshold", "seconds"), _NUMBER),
    **dict.fromkeys(("gpu", "match", "command"), _TEXT),
    "fusion": FUSION,
    "execute": ("True, False, or a dict of `args`, `timeout` and `gpu`", _is_execute),
    "segment": INDEX,
    "seed": ("a whole number that fits 64 bits", lambda value: INDEX[1](value) and -(2**63) <= value < 2**64 - 1),
    "expected": ("a Fusion, or types as text", lambda value: isinstance(value, Fusion) or _is_texts(value)),
    "inputs": ("a list of inputs, or a path", lambda value: isinstance(value, list | tuple) or _is_text(value)),
    "nvfuser": ("a release or the path of a Python", _is_text),
    "versions": RELEASES,
    "rules": (
        "a list of rules, each as NAME or NAME=SITE",
        lambda value: _TEXT[1](value) or (isinstance(value, list | tuple) and all(map(_TEXT[1], value))),
    ),
    "clone": ("the path of a clone of nvFuser", _is_text),
    "on": _one_of(("torch", *DEVICES)),
    "sanitize": ("True or False", lambda value: isinstance(value, bool)),
    "api": _one_of(("auto", "direct", "legacy")),
    "format": _one_of(FORMATS),
    "regress": _one_of(REGRESSIONS),
    "jobs": ("1 or more", lambda value: INDEX[1](value) and value > 0),
    "probes": ("0 or more", lambda value: INDEX[1](value) and value >= 0),
    "executor": ("a concurrent.futures.Executor or a Dask client", lambda value: hasattr(value, "submit")),
    "progress": ("a function", callable),
}
"""By the name of the parameter."""


def _for_cluster(given: Mapping[str, Any], has_jobs: bool) -> dict[str, Any]:
    """The arguments that make a Dask client work as `--scheduler` does."""
    from fuseir.probe.executors import cluster_of

    if (cluster := cluster_of(given["executor"], Caller(given.get("progress")).tell)) is None:
        return {}
    return {"executor": cluster} | ({"jobs": given.get("jobs") or cluster.threads()} if has_jobs else {})


def public(**own_kinds: Kind) -> Callable[[Function], Function]:
    """Make a function refuse bad arguments with FuseirError. `own_kinds` are those that differ from the usual."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            signature = inspect.signature(function)
            given = signature.bind(*args, **keywords).arguments
            for name, value in given.items():
                what, fits = own_kinds.get(name) or _KINDS.get(name) or ("", lambda _: True)
                if value is not signature.parameters[name].default and not fits(value):
                    raise FuseirError("bad-usage", f"`{name}` must be {what}, not {clipped(repr(value), 60)}")
            if given.get("executor") is not None:
                keywords |= _for_cluster(given, "jobs" in signature.parameters)
            return function(*args, **keywords)

        return cast(Function, call)

    return decorate
