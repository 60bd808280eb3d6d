"""The terms that the rules share: a padding that is asked for, and a way to get it from earlier tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.editor import Editor
from fuseir.ir import ZERO, Axis, Const, Fusion, Op, Scalar, ScalarValue, Tensor, dtypes, integer
from fuseir.ir.arithmetic import NoValue, compute, try_evaluate
from fuseir.ir.graph import producers, tensors
from fuseir.ir.values import Expr, fold
from fuseir.ops import essential_args, infer_axes, spec_of
from fuseir.ops.exact import rounded
from fuseir.ops.inference import Rules, like
from fuseir.ops.resize import width_pairs, zero_of
from fuseir.rewrite.pads.fills import ANYTHING, Reach, Want
from fuseir.rewrite.pads.observers import observers


class Margin(NamedTuple):
    """How one axis is padded, and the axis that results."""

    left: ScalarValue
    right: ScalarValue
    axis: Axis


Margins = tuple[Margin | None, ...]


class Request(NamedTuple):
    """Asks for a tensor with this padding."""

    x: Tensor
    margins: Margins
    want: Want


class Move(NamedTuple):
    """Meets a request with tensors from before the op that makes it."""

    rule: str
    needs: tuple[Request, ...]
    build: Callable[[Sequence[Tensor]], Tensor] | None
    """Adds the ops that make the result from what it needs, its own op last. None if what it needs is the result."""
    message: str


Stop = str
"""Why a pad cannot move."""


class Context:
    """What the rules know about a fusion, and where they put new ops. The fusion has producers first."""

    def __init__(self, fusion: Fusion) -> None:
        self.editor = Editor(fusion, prune=True)
        self.made_by = producers(fusion.ops)
        self.updated = {output.into for output in fusion.outputs}
        self.reach: dict[str, Reach] = {}
        self._numbers: dict[Any, Any] = {}
        self._is_size: dict[Any, bool] = {size: True for tensor in tensors(fusion) for size in tensor.shape}
        for op in fusion.ops:
            if op.kind == "cat":
                pads = [self.made_by.get(x.name) for x in op.tensors]
                self._is_size |= {width: True for pad in pads if pad for width in pad.args.get("widths", ())}
        for op in fusion.ops:
            if isinstance(op.out, Scalar) and not op.tensors:
                self._learn(op)
        self.observers = observers(fusion.ops, self.known)

    def _learn(self, op: Op) -> None:
        operands: list[Any] = op.operands
        if op.kind in ("add", "mul", "set", "cast") and all(map(self.never_negative, operands)):
            self._is_size[op.out] = True
        numbers = list(map(self.known, operands))
        # Only whole numbers, since a kernel and torch may round others differently.
        if None not in numbers and dtypes.category(op.out.dtype) in (dtypes.BOOL, dtypes.INTEGER):
            try:
                self._numbers[op.out.name] = compute(op.kind, numbers, op.out.dtype)
            except NoValue:
                return
        elif op.kind in ("set", "cast", "neg") and None not in numbers:
            number = -numbers[0] if op.kind == "neg" else numbers[0]
            if rounded(number, op.out.dtype) == number:
                self._numbers[op.out.name] = dtypes.coerce(number, op.out.dtype)

    def known(self, value: ScalarValue) -> Any:
        """The number that a scalar has, or None if that depends on an input."""
        if isinstance(value, Expr) and not all(name in self._numbers for name in value.names):
            return None
        return try_evaluate(value, self._numbers)

    def folded(self, size: ScalarValue) -> ScalarValue:
        return size if (number := self.known(size)) is None else integer(number)

    def never_negative(self, width: ScalarValue) -> bool:
        def leaf(value: Const | Scalar) -> bool:
            number = self.known(value)
            return self._is_size.get(value, False) if number is None else type(number) is int and number >= 0

        def node(expr: Expr, parts: list[bool]) -> bool:
            return expr.kind in ("add", "mul", "set", "cast") and all(parts)

        return fold(self.folded(width), leaf, node, self._is_size)

    def never_positive(self, width: ScalarValue) -> bool:
        return (number := self.known(width)) is not None and number <= 0

    def note_size(self, size: ScalarValue) -> None:
        self._is_size[size] = True

    def margins(self, pad: Op) -> Margins:
        pairs = [(self.folded(left), self.folded(right)) for left, right in width_pairs(pad.args)]
        return tuple(
            None if pair == (ZERO, ZERO) else Margin(*pair, like(axis))
            for pair, axis in zip(pairs, pad.out.dims, strict=True)
        )

    def want(self, pad: Op) -> Want:
        if all(map(self.never_positive, pad.args["widths"])):
            return ANYTHING
        fill, dtype = pad.args["fill"], pad.out.dtype
        number = self.known(fill)
        if number is None:
            return Want(fill)
        number = dtypes.coerce(number, dtype)
        nearest = rounded(number, dtype)
        # A double may reach a narrow dtype directly or through float, and the two can round differently.
        if dtypes.is_narrow(dtype) and nearest != rounded(dtypes.round_to_float32(number), dtype):
            nearest = None
        return Want(Const(number if nearest is None else nearest, dtype))

    def pad(self, request: Request, line: int | None) -> Tensor:
        x, margins, want = request
        axes = [
            like(axis) if margin is None else margin.axis._replace(flags="rf")
            for axis, margin in zip(x.dims, margins, strict=True)
        ]
        widths = tuple(width for margin in margins for width in (margin or (ZERO, ZERO))[:2])
        result = self.editor.new_tensor(x.dtype, axes)
        args = {"x": x, "widths": widths, "fill": want.fill or zero_of(x.dtype)}
        self.editor.ops.append(Op("pad", (result,), args, line, implied=("fill",)))
        return result

    def replay(self, op: Op, **changed: Any) -> Tensor:
        """The same op on other operands, with axes of its own."""
        args = {**op.args, **changed}
        (axes,) = infer_axes(spec_of(op), args, Rules())
        result = self.editor.new_tensor(op.out.dtype, axes)
        self.editor.ops.append(op._replace(outputs=(result,), args=args))
        return result

    def forget_axes(self) -> None:
        """Drop what refers to axes by their numbers, which an edit may have changed."""
        editor = self.editor
        editor.domains.clear()
        for op in editor.fusion.ops:
            if op.kind == "select":
                editor.replace(op, [*editor.ops, op.map_operands(editor.current)._replace(args=essential_args(op))])

    def spans(self, operand: Axis, result: Axis) -> bool:
        """Whether an operand's axis is sure to be as long as the result's, and not broadcast over it."""
        if operand.kind == "b" or result.kind == "b":
            return operand.kind == result.kind and operand.size == result.size
        number = self.known(operand.size)
        return operand.size == result.size or (operand.kind == "i" if number is None else number != 1)
