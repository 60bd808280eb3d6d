"""What a rule is given: one op, and the spans of its operands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.interpreter import Machine
from fuseir.analysis.reference.leeway.span import Span
from fuseir.analysis.reference.precise import doubled, in_double
from fuseir.ir import Fusion, Op, Tensor
from fuseir.ops import SPECS
from fuseir.ops.spec import torch_dtype

_ADDING = ("add", "sub", "lerp", "reduction", "welford", "scan")


class History(NamedTuple):
    """What a rule must know of the rest of the fusion."""

    coarseness: float
    """A further relative error for each op that computes, where an option has asked for speed over precision."""
    added: frozenset[str]
    """The values that lead to an addition. The compiler may fuse a product with it, and then does not round that."""
    computed: frozenset[str]
    """The names that an op defines, as it does not an input's."""
    cast_errors: dict[str, float]
    """For a tensor at the end of a run of casts, the epsilon of the coarsest one that rounded."""

    @classmethod
    def of(cls, fusion: Fusion, coarseness: float) -> "History":
        added: set[str] = set()
        for op in reversed(fusion.ops):
            if op.kind in _ADDING or any(value.name in added for value in op.outputs):
                added.update(op.uses)
        computed = frozenset(value.name for op in fusion.ops for value in op.outputs)
        return cls(coarseness, frozenset(added), computed, {})


class Step:
    def __init__(self, op: Op, low: Machine, high: Machine, history: History) -> None:
        self.op, self.low, self.high, self.history = op, low, high, history
        self.args = {name: low.read(arg) for name, arg in op.args.items()}
        """The arguments, with the low end for each tensor."""
        self.spans = {
            name: Span(self.args[name], high.read(arg)) for name, arg in op.args.items() if isinstance(arg, Tensor)
        }
        self.dtype = torch_dtype(op.out.dtype)

    @property
    def is_exact(self) -> bool:
        """Whether all its tensors are."""
        return all(self.low.tensors[x.name] is self.high.tensors[x.name] for x in self.op.tensors)

    def compute(self, **args: Any) -> Any:
        """The op's reference, with these arguments in place of its own."""
        return SPECS[self.op.kind].reference({**self.args, **args}, self.op)  # type: ignore[operator]

    def compute_in_double(self, **args: Any) -> Any:
        given = {name: doubled(arg) for name, arg in {**self.args, **args}.items()}
        return SPECS[self.op.kind].reference(given, in_double(self.op))  # type: ignore[operator]


Rule = Callable[[Step], Span | Sequence[Span]]


def moved(step: Step) -> list[Span]:
    """The rule for an op that rounds nothing and keeps order: each end comes from that end of the operands."""
    upper = step.low if step.is_exact else step.high
    step.low.step(step.op)
    if upper is step.high:
        upper.step(step.op)
    return [Span(step.low.read(tensor), upper.read(tensor)) for tensor in step.op.results]
