"""Ends a reduced script with a check, so that it shows its wrong result with nothing but torch and nvFuser."""

import textwrap
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import depends_on_chance
from fuseir.analysis.reference.inputs import make_inputs, restored
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.replay import output_types
from fuseir.ir import Example, dtypes
from fuseir.ir.layout import storage_size, strides_for
from fuseir.ops.calls import literal
from fuseir.ops.spec import torch
from fuseir.probe.outcome import Outcome
from fuseir.records import Evaluation
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.reducer import Reduced

_MOST_SPELLED, _MOST_COUNTED = 256, 60_000
"""The elements of one tensor that are written out, and how far inputs count, which stays within half precision."""
_TOLERANCES = {"float64": 1e-6, "complex128": 1e-6, "float32": 1e-3, "complex64": 1e-3, "float16": 2e-2}
_COARSEST = 1e-1
"""The check must pass once the bug is fixed, so it allows far more than rounding."""


class _Input(NamedTuple):
    """An input that is the same on every machine, as code and as a value."""

    code: str
    value: Any


class Shown(NamedTuple):
    script: str
    outcome: Outcome
    """Of a run on the script's own inputs."""


def with_check(found: Reduced) -> Shown | None:
    """The best script, made to fail on its wrong result. None if that can't be done in a few plain lines."""
    best, prober = found.best, found.prober
    if found.outcome.kind != "mismatch" or prober.job.command is not None or prober.values or len(best.calls) > 1:
        return None
    if check := _check_of_types(best, found.outcome):
        return Shown(best.script + _ending(best, check), found.outcome)
    if not prober.compare or best.calls[0].times > 1 or any(depends_on_chance(best.fusion)):
        return None
    examples = [one for one in best.calls[0].call.examples if one is not None]
    for inputs in (_known_inputs(examples, counting=True), _known_inputs(examples, counting=False)):
        if inputs is None:
            continue
        values = [one.value for one in inputs]
        outcomes = (prober.results(best, values) for _ in range(found.tries))
        outcome = next(filter(found.failure.is_in, outcomes), None)
        if outcome and outcome.results and (check := _check_of_values(best, values, outcome.results)):
            definition, _, rest = best.script.partition("torch.manual_seed(0)\ninputs = [\n")
            listed = "".join(textwrap.indent(f"{one.code},\n", "    ") for one in inputs)
            call = rest[rest.index("]\noutputs = ") :]
            return Shown(f"{definition}inputs = [\n{listed}{call}{_ending(best, check)}", outcome)
    return None


def _ending(case: Case, check: list[str]) -> str:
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


def _known_inputs(examples: list[Example], counting: bool) -> list[_Input] | None:
    """The inputs with their random elements spelled out. None if that would take too many numbers.

    With `counting` the floats are 1, 2, 3 and so on, which are easiest to follow. Integers may index, so they stay.
    """
    inputs, start = [], 1
    for example, x in zip(examples, make_inputs(examples), strict=True):
        if example.shape is None:
            inputs.append(_Input(literal(x), x))
            continue
        shape, stride, options = tuple(x.shape), x.stride(), f'dtype={x.dtype}, device="{example.device}"'
        length = storage_size(shape, stride)
        if not _is_comparable(x):
            return None
        if counting and x.is_floating_point() and start + length <= _MOST_COUNTED:
            flat = torch.arange(start, start + length).to(x.dtype)
            code, start = f"torch.arange({start}, {start + length}).to({options})", start + length
        elif length <= _MOST_SPELLED:
            flat = x.as_strided((length,), (1,)).clone()
            code = f"torch.tensor([{_numbers(flat)}], {options})"
        else:
            return None
        inputs.append(_Input(f"{code}.{_view(shape, stride)}", flat.as_strided(shape, stride)))
    return inputs


def _view(shape: tuple[int, ...], stride: tuple[int, ...]) -> str:
    """The plainest calls that give a flat tensor these sizes and strides."""
    if stride == strides_for(shape):
        return f"reshape({shape})"
    stored = tuple(size if step else 1 for size, step in zip(shape, stride, strict=True))
    if all(step in (0, dense) for step, dense in zip(stride, strides_for(stored), strict=True)):
        return f"reshape({stored}).expand({shape})"
    return f"as_strided({shape}, {stride})"


def _numbers(x: Any) -> str:
    """A tensor's elements, as the inside of a list."""
    # A float32 needs no more digits than these to come back as itself.
    is_short = x.is_floating_point() and x.dtype != torch.float64
    numbers = ", ".join(literal(float(f"{one:.9g}") if is_short else one) for one in x.flatten().tolist())
    rows = textwrap.wrap(numbers, 108, break_long_words=False, break_on_hyphens=False)
    return numbers if len(numbers) < 50 else "".join(f"\n    {row}" for row in rows) + "\n"


def _check_of_values(case: Case, inputs: list[Any], results: bytes) -> list[str]:
    """An assertion on the first result that is plainly wrong."""
    fusion = case.as_written().fusion
    got, want = Evaluation(**restored(results)), evaluate(fusion, inputs)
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
    if right.numel() > _MOST_SPELLED:
        part = slice(first_wrong, first_wrong + 16)
        actual, right = f"{actual}.flatten()[{part.start}:{part.stop}]", right.flatten()[part]
    return [
        f"actual = {actual}",
        f"expected = torch.tensor([{_numbers(right)}], dtype={right.dtype}).reshape({tuple(right.shape)})",
        'print("nvFuser gives", actual, "and torch gives", expected, sep="\\n")',
        f"torch.testing.assert_close(actual, expected, rtol={tolerance:g}, atol={tolerance:g}, equal_nan=True)",
    ]
