"""Makes new ops, with inferred types and fresh names and axes."""

from typing import Any

from fuseir import limits
from fuseir.diagnostics import FuseirError
from fuseir.ir.arithmetic import constant
from fuseir.ir.fusion import Fusion, Op
from fuseir.ir.graph import defined, extent_names, number, tensors
from fuseir.ir.values import Axis, Expr, Scalar, ScalarValue, Tensor, integer
from fuseir.ops import SPECS, infer_axes, scalar_op
from fuseir.ops.inference import Rules
from fuseir.ops.traits import Trait

_LARGEST_INLINE = 24
_PREFIXES = {"bool": "b", "float64": "d", "complex64": "c", "complex128": "c"}


def scalar_prefix(dtype: str) -> str:
    return _PREFIXES.get(dtype) or ("f" if "float" in dtype else "i")


class Builder:
    """Collects new ops in `ops`. Given a fusion, it avoids that fusion's names and axis numbers."""

    def __init__(self, beside: Fusion | None = None) -> None:
        self.ops: list[Op] = []
        self.line: int | None = None
        """The source line that new ops get."""
        self.next_tensor = self.next_scalar = self.next_axis = 0
        self._rules = Rules()
        self._named: dict[Expr, Scalar] = {}
        if beside is not None:
            self._step_past(beside)

    def _step_past(self, fusion: Fusion) -> None:
        names = {value.name for value in defined(fusion)}.union(*map(extent_names, tensors(fusion)))
        domains = [tensor.axes + tensor.domain for tensor in tensors(fusion)]
        domains += [(*(block.root or ()), *(block.allocation or ())) for block in fusion.domains.values()]
        self.next_axis = max([0, *(axis.number + 1 for axes in domains for axis in axes)])
        self.next_tensor = 1 + max((number(name) for name in names if name[0] == "T"), default=-1)
        self.next_scalar = 1 + max((number(name) for name in names if name[0] != "T"), default=-1)

    def new_scalar(self, dtype: str) -> Scalar:
        self.next_scalar += 1
        return Scalar(f"{scalar_prefix(dtype)}{self.next_scalar - 1}", dtype)

    def new_tensor(self, dtype: str, axes: Any) -> Tensor:
        """A tensor with axes like these, numbered anew in the order of the numbers that they come with."""
        fresh: list[Axis] = list(axes)
        for position in sorted(range(len(fresh)), key=lambda position: fresh[position].number):
            axis = fresh[position]
            expanded = None if axis.expanded is None else self.compact(axis.expanded)
            fresh[position] = Axis(axis.kind, self.next_axis, self.compact(axis.extent), expanded, axis.flags)
            self.next_axis += 1
        self.next_tensor += 1
        return Tensor(f"T{self.next_tensor - 1}", dtype, tuple(fresh))

    def compact(self, value: ScalarValue) -> ScalarValue:
        """Give a long expression a name, since its text can double with each op that builds on it."""
        if not isinstance(value, Expr):
            return value
        if type(known := constant(value)) is int:
            return integer(known)
        if value.size <= _LARGEST_INLINE or value.kind not in SPECS:
            return value
        if value not in self._named:
            self._named[value] = self.new_scalar(value.dtype)
            self.ops.append(scalar_op(value, self._named[value], self.line))
        return self._named[value]

    def add(self, kind: str, /, **args: Any) -> Any:
        """Append an op and return its output, or a tuple of several. Raises Mismatch if `args` do not fit."""
        if len(self.ops) >= limits.OPS:
            raise FuseirError("too-large", f"a fusion may have at most {limits.OPS:,} ops", self.line)
        spec = SPECS[kind]
        outputs: tuple[Tensor | Scalar, ...]
        if Trait.POINTWISE in spec.traits and not any(isinstance(value, Tensor) for value in args.values()):
            outputs = (self.new_scalar(spec.results[0].dtype(args)),)
        else:
            inferred = zip(spec.results, infer_axes(spec, args, self._rules), strict=True)
            outputs = tuple(self.new_tensor(result.dtype(args), axes) for result, axes in inferred)
        self.ops.append(Op(kind, outputs, args, self.line))
        return outputs[0] if len(outputs) == 1 else outputs
