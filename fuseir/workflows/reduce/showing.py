"""Ends a reduced script with a check, so that it shows its wrong result with nothing but torch and nvFuser."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

from fuseir.analysis.reference.compare import depends_on_chance
from fuseir.analysis.reference.inputs import make_inputs, restored
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.replay import output_types
from fuseir.diagnostics import FuseirError
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import strides_for
from fuseir.ops.calls import literal
from fuseir.ops.inference import Mismatch
from fuseir.ops.spec import torch
from fuseir.probe.outcome import Outcome
from fuseir.records import Evaluation
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.reducer import Reduced

_MOST_INPUT, _MOST_EXPECTED = 256, 1024
"""Elements that are spelled out. The script reader keeps no more of an input than that."""
_TOLERANCES = {"float64": 1e-6, "complex128": 1e-6, "float32": 1e-3, "complex64": 1e-3, "float16": 2e-2}
_COARSEST = 1e-1
"""The check must pass once the bug is fixed, so it allows far more than rounding."""


def with_check(found: Reduced) -> tuple[Reduced, str]:
    """The result, perhaps with its inputs spelled out, and the lines that make its script fail. There may be none."""
    best, prober = found.best, found.prober
    if found.outcome.kind != "mismatch" or prober.job.command is not None or prober.values or len(best.calls) > 1:
        return found, ""
    if check := _check_of_types(best, found.outcome):
        return found, _headed(best, check)
    for case in _with_known_inputs(best) if prober.compare and best.calls[0].times == 1 else ():
        outcome = prober.outcome(case, results=True)
        if found.failure.is_in(outcome) and outcome.results and (check := _check_of_values(case, outcome.results)):
            return found._replace(best=case, outcome=outcome), _headed(case, check)
    return found, ""


def _headed(case: Case, check: list[str]) -> str:
    # Some builds of the legacy API return the outputs together with their shardings.
    unpacked = ["outputs = outputs[0] if isinstance(outputs, tuple) else outputs"] * (case.target.api == "legacy")
    return "\n".join([*unpacked, "", *check, ""])


def _check_of_types(case: Case, outcome: Outcome) -> list[str]:
    wanted = output_types(case.as_written())
    if len(wanted) != len(outcome.outputs):
        return [f'assert len(outputs) == {len(wanted)}, f"there are {{len(outputs)}} outputs, not {len(wanted)}"']
    for at, (want, (shape, dtype)) in enumerate(zip(wanted, outcome.outputs, strict=True)):
        if want.shape is not None and None not in want.shape and want.shape != shape:
            right = list(want.shape)
            return [f"shape = list(outputs[{at}].shape)", f'assert shape == {right}, f"{{shape}} should be {right}"']
        if want.dtype not in (None, dtype):
            right_dtype = f"torch.{want.dtype}"
            return [f'assert outputs[{at}].dtype == {right_dtype}, f"{{outputs[{at}].dtype}} should be {right_dtype}"']
    return []


def _with_known_inputs(case: Case) -> Iterator[Case]:
    """The case with its inputs spelled out: first as 1, 2, 3 and so on, which are easiest to follow, then as it ran."""
    examples = case.sizes.examples
    tensors = [one for one in examples if one.shape is not None]
    if any(math.prod(one.shape or ()) > _MOST_INPUT or dtypes.is_packed(one.dtype or "") for one in tensors):
        return
    drawn = make_inputs(examples)
    for values in (_counted(examples, drawn), drawn):
        spelled = tuple(
            one if one.shape is None else _spelled_out(one, x) for one, x in zip(examples, values, strict=True)
        )
        try:
            yield Case(case.fusion.called_once(spelled), case.target)
        except (FuseirError, Mismatch):
            continue


def _counted(examples: tuple[Example, ...], drawn: list[Any]) -> list[Any]:
    """Inputs that count upwards, each from where the last ended. Integers stay as they are, since they may index."""
    counted, start = [], 1
    for example, x in zip(examples, drawn, strict=True):
        if example.shape is not None and x.is_floating_point() and example.stride == strides_for(example.shape):
            x, start = torch.arange(start, start + x.numel()).reshape(x.shape).to(x.dtype), start + x.numel()
        counted.append(x)
    return counted


def _spelled_out(example: Example, x: Any) -> Example:
    return example._replace(data=tuple(x.flatten().tolist()), bounds=None, pattern=None)


def _check_of_values(case: Case, results: bytes) -> list[str]:
    """An assertion on the first result that is plainly wrong."""
    fusion = case.as_written().fusion
    got, want = Evaluation(**restored(results)), evaluate(fusion)
    if any(depends_on_chance(fusion)):
        return []
    kinds = {value.dtype for op in fusion.ops for value in op.results} | {x.dtype for x in fusion.input_tensors}
    inexact = [dtype for dtype in kinds if (dtypes.category(dtype) or 0) >= dtypes.FLOATING]
    tolerance = max((_TOLERANCES.get(dtype, _COARSEST) for dtype in inexact), default=0)
    for name, actuals, rights in (("outputs", got[0], want[0]), ("inputs", got[1], want[1])):
        for at, (actual, right) in enumerate(zip(actuals, rights, strict=False)):
            if _is_comparable(right):
                close = torch.isclose(actual, right, tolerance, tolerance, equal_nan=True).flatten()
                if not close.all():
                    return _assertion(f"{name}[{at}].cpu()", right, int((~close).nonzero()[0]), tolerance)
    return []


def _is_comparable(x: Any) -> bool:
    """Whether torch has `isclose` for it, which it lacks for floats of 8 bits or fewer."""
    return isinstance(x, torch.Tensor) and not (x.is_floating_point() and x.element_size() == 1)


def _assertion(actual: str, right: Any, first_wrong: int, tolerance: float) -> list[str]:
    if right.numel() > _MOST_EXPECTED:
        part = slice(first_wrong, first_wrong + 16)
        actual, right = f"{actual}.flatten()[{part.start}:{part.stop}]", right.flatten()[part]
    # A float32 needs no more digits than these to come back as itself.
    is_short = right.is_floating_point() and right.dtype != torch.float64
    numbers = ", ".join(literal(float(f"{x:.9g}") if is_short else x) for x in right.flatten().tolist())
    rows = textwrap.wrap(numbers, 112, break_long_words=False, break_on_hyphens=False)
    listed = numbers if len(numbers) < 60 else "".join(f"\n    {row}" for row in rows) + "\n"
    return [
        f"actual = {actual}",
        f"expected = torch.tensor([{listed}], dtype={right.dtype}).reshape({tuple(right.shape)})",
        'print("nvFuser gives", actual, "and torch gives", expected, sep="\\n")',
        f"torch.testing.assert_close(actual, expected, rtol={tolerance:g}, atol={tolerance:g}, equal_nan=True)",
    ]
