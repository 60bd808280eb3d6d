"""The float64 reference: a fusion with every op in double precision. Its own casts still round."""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.interpreter import NEVER, Deadline, Machine, run
from fuseir.analysis.sizes import Sized
from fuseir.ir import Op, Tensor, dtypes
from fuseir.ops.spec import torch, torch_dtype
from fuseir.records import Evaluation

_DOUBLE = {dtypes.FLOATING: "float64", dtypes.COMPLEX: "complex128"}
_BOUND_TO_DTYPE = ("bit_cast", "nextafter")


def doubled(x: Any) -> Any:
    """A tensor of floats in double precision, and anything else as it is."""
    if not isinstance(x, torch.Tensor):
        return x
    return x.to(torch.complex128) if x.is_complex() else x.double() if x.is_floating_point() else x


def in_double(op: Op) -> Op:
    """The same op, on tensors of double precision."""

    def widened(value: Any) -> Any:
        dtype = _DOUBLE.get(dtypes.category(value.dtype) or 0)
        return value._replace(dtype=dtype) if dtype and isinstance(value, Tensor) else value

    return op.map_operands(widened)._replace(outputs=tuple(map(widened, op.outputs)))


class _Precise(Machine):
    keeps_casts = True

    def step(self, op: Op) -> None:
        if not self.keeps_casts and op.kind == "cast" and op.out.dtype in ("float16", "bfloat16"):
            op = op.knowing(dtype="float64") if op.results else op
        is_bound = op.kind in _BOUND_TO_DTYPE
        for tensor in op.tensors:
            held = self.tensors[tensor.name]
            self.tensors[tensor.name] = held.to(torch_dtype(tensor.dtype)) if is_bound else doubled(held)
        super().step(op if is_bound else in_double(op))


def evaluate_precisely(
    given: Sized, inputs: Sequence[Any], deadline: Deadline = NEVER, keeps_casts: bool = True
) -> Evaluation:
    """Unless it `keeps_casts`, nothing is rounded to 16 bits."""
    machine = _Precise(given, inputs)
    machine.keeps_casts = keeps_casts
    run(given.fusion, machine, deadline)
    return machine.results()
