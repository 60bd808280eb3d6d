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
    def step(self, op: Op) -> None:
        is_bound = op.kind in _BOUND_TO_DTYPE
        for tensor in op.tensors:
            held = self.tensors[tensor.name]
            self.tensors[tensor.name] = held.to(torch_dtype(tensor.dtype)) if is_bound else doubled(held)
        super().step(op if is_bound else in_double(op))


def evaluate_precisely(given: Sized, inputs: Sequence[Any], deadline: Deadline = NEVER) -> Evaluation:
    machine = _Precise(given, inputs)
    run(given.fusion, machine, deadline)
    return machine.results()
