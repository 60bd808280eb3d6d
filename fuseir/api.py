"""The Python API. Each function imports what it needs when it is called, since every command loads this module."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

# Four functions have the names of subpackages. Python binds a subpackage to its name when it first loads it,
# so these must be loaded before `fuseir` binds the functions.
import fuseir.check
import fuseir.emit
import fuseir.rewrite  # noqa: F401
from fuseir.analysis.reference.evaluation import Evaluation
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Fusion
from fuseir.read import iter_fusions


class FuseirWarning(UserWarning):
    """Something was assumed that can change a result."""


def _warn(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        if found.severity == "warning":
            warnings.warn(f"{found.message} [{found.code}]", FuseirWarning, stacklevel=3)


def _fusions(source: str | os.PathLike[str], said: list[Diagnostic]) -> list[Fusion]:
    is_text = isinstance(source, str) and "\n" in source
    return list(iter_fusions(io.BytesIO(str(source).encode(errors="replace")) if is_text else source, said))


def read_all(source: str | os.PathLike[str]) -> list[Fusion]:
    """Every fusion in a dump, a log, a script or fuseir's JSON. A string with a line break is the text itself."""
    from fuseir.read.context import with_context

    said: list[Diagnostic] = []
    fusions = _fusions(source, said)
    _warn(dict.fromkeys([*said, *(found for fusion in fusions for found in fusion.diagnostics)]))
    return [with_context(fusions, at) for at in range(len(fusions))]


def read(
    source: str | os.PathLike[str],
    *,
    fusion: int | None = None,
    segment: int | None = None,
    shapes: Mapping[str, Sequence[int] | complex] | None = None,
    fills: Mapping[str, complex | str] | None = None,
    permutations: Mapping[str, Sequence[int]] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> Fusion:
    """One fusion: by default the first complete one. The options are those of the command line."""
    from fuseir.workflows.select import pick

    def pairs(given: Mapping[str, Any] | None) -> list[str]:
        return [f"{name}={list(value) if isinstance(value, tuple) else value}" for name, value in (given or {}).items()]

    said: list[Diagnostic] = []
    chosen, _ = pick(
        _fusions(source, said),
        said,
        index=fusion,
        segment=segment,
        shapes=pairs(shapes),
        fills=pairs(fills),
        permutations=pairs(permutations),
        aliases=pairs(aliases),
    )
    _warn(said)
    return chosen


def check(fusion: Fusion, *, nvfuser: str | None = None) -> list[Diagnostic]:
    """Broken invariants as errors and hazards as warnings. `nvfuser` adds that release's known miscompilations."""
    from fuseir.analysis.check import checker

    return [found for found in checker.check(fusion, nvfuser) if found.severity != "note"]


def rewrite(
    fusion: Fusion,
    *,
    pad_hoist: bool = False,
    fix_rfactor: bool = False,
    insert_sets: bool = False,
    remove_sets: bool = False,
) -> Fusion:
    """A fusion that computes the same, after the passes that are asked for."""
    from fuseir.rewrite import driver

    asked = {"pad-hoist": pad_hoist, "fix-rfactor": fix_rfactor, "insert-sets": insert_sets, "remove-sets": remove_sets}
    return driver.rewrite(fusion, [name for name, wanted in asked.items() if wanted]).fusion


def _assumed(fusion: Fusion) -> list[Diagnostic]:
    from fuseir.analysis.check.axes import lost_faults
    from fuseir.analysis.validate import assumptions, usable

    fusion = usable(fusion)
    return [*lost_faults(fusion), *assumptions(fusion)]


def emit(
    fusion: Fusion, *, format: Literal["script", "ir", "json"] = "script", api: Literal["direct", "legacy"] = "direct"
) -> str:
    """The fusion as a script that needs only torch and nvFuser, as nvFuser's own text, or as fuseir's JSON."""
    from fuseir.analysis.check.versions import version_guard
    from fuseir.emit.json import emit_json
    from fuseir.emit.script import MODULES, emit_script, scriptable
    from fuseir.emit.text import emit_text, losses
    from fuseir.ops.target import Target

    if format not in ("script", "ir", "json") or api not in MODULES:
        raise FuseirError("bad-usage", "the format is script, ir or json, and the API is direct or legacy")
    if format == "json":
        return emit_json([fusion])
    _warn(losses(fusion) if format == "ir" else _assumed(fusion))
    if format == "ir":
        return emit_text(fusion)
    fusion, sizes = scriptable(fusion)
    return emit_script(fusion, Target(api), sizes=sizes, preamble=version_guard(fusion, MODULES[api]))


def evaluate(fusion: Fusion, inputs: Sequence[Any] | None = None, *, seed: int = 0) -> Evaluation:
    """Compute the results with torch, on the CPU. With no inputs, random ones are made from `seed`."""
    from fuseir.analysis.reference import interpreter

    _warn(_assumed(fusion))
    return interpreter.evaluate(fusion, inputs, seed=seed)


def guard(
    expected: Fusion | str | Sequence[str], inputs: Sequence[Any], *, grad_enabled: bool | None = None
) -> list[Diagnostic]:
    """Every way in which live inputs do not fit a fusion, or types in TorchScript's spelling. Empty if they fit.

    Grad mode is torch's current one unless it is given.
    """
    from fuseir.analysis.guard.mismatches import guard as mismatches

    return mismatches(expected, inputs, grad_enabled=grad_enabled)
