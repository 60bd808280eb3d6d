"""A fusion under construction, which knows its actual sizes and refuses what they don't allow."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from fuseir.analysis.sizes import Sized
from fuseir.frontend import CALLS, invoke
from fuseir.frontend.definition import DataType, Definition
from fuseir.ir import Const, Example, Expr, Scalar, ScalarValue, Tensor, dtypes
from fuseir.ir.arithmetic import try_evaluate
from fuseir.ir.graph import producers
from fuseir.ir.layout import layout_of
from fuseir.ops import SPECS, has_trait, infer_axes
from fuseir.ops.inference import Mismatch, Rules
from fuseir.ops.traits import Trait
from fuseir.workflows.fuzz.style import Style

MOST_AXES = 6


class _AtActualSizes(Rules):
    def __init__(self, draft: "Draft") -> None:
        self._draft = draft

    def equal(self, a: ScalarValue, b: ScalarValue, *, or_one: bool = False) -> None:
        # A size that only happens to be 1 is no broadcast.
        self.require(self._draft.number(a) == self._draft.number(b), "two sizes differ")

    def at_most(self, a: ScalarValue, b: ScalarValue) -> None:
        self.require(self._draft.number(a) <= self._draft.number(b), "a size is too large")

    def indexes(self, index: Any, size: ScalarValue, distinct_along: int | None = None) -> None:
        draft, length = self._draft, self._draft.number(size)
        if not isinstance(index, Tensor):
            return self.require(0 <= draft.number(index) < length, "the index is out of range")
        self.require(length and draft.has_chosen_values(index), "the index may be out of range")
        if distinct_along is not None:
            is_stored = index in draft.inputs and not any(axis.is_expanded for axis in index.dims)
            self.require(is_stored and draft.shape(index)[distinct_along] <= length, "the index may repeat")


class Draft(Definition):
    """`tensors` are those that a further op may read. All its choices come from `chance`."""

    def __init__(self, chance: Random, style: Style, parent: Sized | None = None) -> None:
        super().__init__()
        self.chance, self.style, self._rules = chance, style, _AtActualSizes(self)
        self.tensors: list[Tensor] = []
        self._numbers: dict[Any, Any] = {}
        self._parent = parent
        if parent:
            fusion = parent.fusion
            self._step_past(fusion)
            for value, example in zip(fusion.inputs, parent.sizes.examples, strict=True):
                self.add_input(value, example)
            self.ops, self.outputs, self.layouts = list(fusion.ops), list(fusion.outputs), dict(fusion.layouts)

    def number(self, size: ScalarValue) -> int:
        """What a size is for the draft's own inputs."""
        known = try_evaluate(size, self._numbers)
        if known is None and self._parent:
            for name in size.names if isinstance(size, Expr) else [size.name] if isinstance(size, Scalar) else ():
                if (
                    name not in self._numbers
                    and (own := self._parent.sizes.value_of(Scalar(name, "int64"))) is not None
                ):
                    self._numbers[name] = own
            known = try_evaluate(size, self._numbers)
        if not isinstance(known, int):
            raise Mismatch("a size is not known")
        return known

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(map(self.number, tensor.shape))

    def compact(self, value: ScalarValue) -> ScalarValue:
        short = super().compact(value)
        if isinstance(short, Scalar) and short is not value:
            self._numbers[short.name] = self.number(value)
        return short

    def add(self, kind: str, /, **args: Any) -> Any:
        result = super().add(kind, **args)
        op = self.ops[-1]
        if isinstance(op.out, Scalar):
            operands: Any = tuple(op.operands)
            if (known := try_evaluate(Expr(kind, operands, op.out.dtype), self._numbers)) is not None:
                self._numbers[op.out.name] = known
        for tensor in op.results:
            self._require_room(self.shape(tensor))
        # Nobody could say which result is right.
        changes = SPECS[kind].changes
        self._rules.require(not (changes and changes(op)), "it modifies its operand")
        self._rules.require(not has_trait(op, Trait.SHIFTS) or self.has_chosen_values(args["b"]), "it may be undefined")
        return result

    def has_chosen_values(self, value: Any) -> bool:
        """Whether it is a constant or an input, whose values can be kept in range, and not computed."""
        made = None if isinstance(value, Const) else producers(self.ops).get(value.name)
        return made is None or (has_trait(made, Trait.ADDS_AXES) and self.has_chosen_values(made.tensors[0]))

    def _require_room(self, shape: Sequence[int]) -> None:
        is_small = len(shape) <= MOST_AXES and math.prod(size or 1 for size in shape) <= self.style.most_elements
        self._rules.require(is_small and min(shape, default=0) >= 0, "the tensor is too large")

    def call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Call a function of `fd.ops`."""
        return invoke(CALLS[name], self, args, keywords)

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        lists: tuple[list[Any], ...] = (self.ops, self.inputs, self._input_lines, self.examples, self.tensors)
        lengths, named = list(map(len, lists)), dict(self._named)
        try:
            yield
        except BaseException:
            for one, length in zip(lists, lengths, strict=True):
                del one[length:]
            self._named = named
            self.layouts = {x.name: self.layouts[x.name] for x in self.inputs if x.name in self.layouts}
            raise

    def require_same_fit(self, other: Sized) -> None:
        """Raise Mismatch unless the draft's ops could also have been added at these other sizes."""
        again = Draft(self.chance, self.style, other)
        for op in other.fusion.ops:
            if op.results:
                infer_axes(SPECS[op.kind], op.args, again._rules)
                for tensor in op.results:
                    again._require_room(again.shape(tensor))

    def size(self) -> int:
        return self.chance.choice(self.style.sizes)

    def new_input(self, shape: Sequence[int], dtype: str) -> Tensor:
        self._require_room(shape)
        chance, is_odd = self.chance, self.chance.random() < self.style.odd_layouts and 0 not in shape
        stride = _odd_strides(chance, shape) if is_odd else None
        declared = [-1 if chance.random() < self.style.symbolic * (size != 1 or 0.2) else size for size in shape]
        options: dict[str, Any] = {"contiguity": True}
        if stride:
            is_broadcast = [size == 1 or not step for size, step in zip(declared, stride, strict=True)]
            layout = layout_of(shape, stride, is_broadcast)
            # A tensor that is dense need not say so.
            flags = [flag and chance.random() < 0.9 for flag in layout.contiguity]
            options = {"contiguity": flags, "stride_order": list(layout.stride_order or ())}
        tensor: Tensor = self.define_tensor(declared, dtype=DataType(dtype), **options)
        self.examples[-1] = Example(tuple(shape), stride, dtypes.torch_name(dtype), "cuda")
        for extent, size in zip(tensor.shape, shape, strict=True):
            if isinstance(extent, Scalar):
                self._numbers[extent.name] = size
        self.tensors.append(tensor)
        return tensor

    def new_scalar_input(self, value: float, dtype: str) -> Scalar:
        scalar: Scalar = self.add_input(self.new_scalar(dtype), Example(value=value))
        self._numbers[scalar.name] = value
        return scalar


def _odd_strides(chance: Random, shape: Sequence[int]) -> tuple[int, ...]:
    """Those of a tensor whose axes may be in another order, cut out of a larger one, or expanded."""
    order = list(range(len(shape)))
    if chance.random() < 0.6:
        chance.shuffle(order)
    stride, step = [0] * len(shape), chance.choice((1,) * 9 + (2,))
    for axis in reversed(order):
        if shape[axis] == 1 or chance.random() > 0.2:
            stride[axis] = step
            step *= shape[axis] + chance.choice((0, 0, 0, 0, 1, shape[axis]))
    return tuple(stride)
