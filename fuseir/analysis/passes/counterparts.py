"""Finds where two stages part: the tensors, one in each, that stand for each other and are made in different ways."""

from typing import Any, NamedTuple

from fuseir.analysis.sizes import Sized
from fuseir.ir import Const, Expr, Op, Scalar, Tensor
from fuseir.ir.graph import is_printed, producers
from fuseir.ops import essential_args, has_trait
from fuseir.ops.traits import Trait

Pair = tuple[Tensor, Tensor]
_NO_EFFECT = {"cache", "stride_order"}


class Parting(NamedTuple):
    outputs: list[Pair]
    """The outputs that may differ. The others are computed by the same ops from the same inputs."""
    origins: list[Pair]
    """The last tensors on the way to them that are not made alike, in the order of the later stage."""


class _Side:
    def __init__(self, given: Sized) -> None:
        self.sizes, self.made_by = given.sizes, producers(given.fusion.ops)
        self.inputs = {value.name: at for at, value in enumerate(given.fusion.inputs)}

    def original(self, tensor: Tensor) -> Tensor:
        """The tensor of which this one is a plain copy."""
        while (op := self.made_by.get(tensor.name)) and op.tensors:
            if not (has_trait(op, Trait.COPIES) or has_trait(op, Trait.ENDS_SEGMENT)):
                break
            tensor = op.tensors[0]
        return tensor

    def meaning(self, arg: Any) -> Any:
        """An argument, in a form that does not depend on names."""
        if type(arg) is tuple:
            return [self.meaning(item) for item in arg]
        if isinstance(arg, Tensor):
            return arg.dtype, self.sizes.shape_of(arg)
        if isinstance(arg, Const | Scalar | Expr):
            value = self.sizes.value_of(arg)
            return object() if value is None else (repr(value), self.inputs.get(getattr(arg, "name", "")))
        return arg

    def call(self, op: Op, tensor: Tensor, left_out: set[str]) -> Any:
        args = {name: self.meaning(arg) for name, arg in essential_args(op).items() if name not in left_out}
        results = [(self.meaning(x), [axis.kind == "r" for axis in x.domain]) for x in op.results]
        return op.kind, args, results, [x.name for x in op.outputs].index(tensor.name)


def _operand_pairs(a: _Side, b: _Side, pair: Pair, keeps_names: bool) -> list[Pair] | None:
    """The operands of two tensors that are made by the same call, or None if they are not."""
    x, y = pair
    p, q = a.made_by.get(x.name), b.made_by.get(y.name)
    if p is None or q is None:
        return [] if p is q and a.inputs[x.name] == b.inputs[y.name] else None
    guessed = {*p.assumed, *q.assumed}
    if guessed and not (keeps_names and x.name == y.name):
        return None
    if a.call(p, x, guessed | _NO_EFFECT) != b.call(q, y, guessed | _NO_EFFECT):
        return None
    names = sorted(p.args.keys() & q.args.keys())
    operands = (op._replace(args={name: op.args[name] for name in names}).tensors for op in (p, q))
    return [(a.original(u), b.original(v)) for u, v in zip(*operands, strict=True)]


def parting(before: Sized, after: Sized) -> Parting:
    """Walk back from the outputs of two stages, for as long as they make the same calls."""
    a, b, keeps_names = _Side(before), _Side(after), is_printed(before.fusion)
    outputs = [
        (p.value, q.value)
        for p, q in zip(before.fusion.outputs, after.fusion.outputs, strict=True)
        if isinstance(p.value, Tensor) and isinstance(q.value, Tensor)
    ]
    roots = [(a.original(x), b.original(y)) for x, y in outputs]
    operands: dict[Pair, list[Pair] | None] = {}
    pending = list(roots)
    while pending:
        if (pair := pending.pop()) not in operands:
            operands[pair] = _operand_pairs(a, b, pair, keeps_names)
            pending += operands[pair] or ()
    place = {value.name: at for at, op in enumerate(after.fusion.ops) for value in op.outputs}
    in_order = sorted(operands, key=lambda pair: place.get(pair[1].name, -1))
    differing: set[Pair] = set()
    for pair in in_order:
        if (found := operands[pair]) is None or not differing.isdisjoint(found):
            differing.add(pair)
    return Parting(
        [pair for pair, root in zip(outputs, roots, strict=True) if root in differing],
        [pair for pair in in_order if operands[pair] is None],
    )
