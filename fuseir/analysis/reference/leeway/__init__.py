"""Works out, for each element of a fusion's results, the least and the most that a right kernel can give.

Each op has a rule, which takes the spans of its operands to those of its results. docs/comparing.md explains them.
"""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.interpreter import NEVER, Deadline, Machine, require_memory, run
from fuseir.analysis.reference.leeway import pointwise, positions, sampled, sums
from fuseir.analysis.reference.leeway.span import Span
from fuseir.analysis.reference.leeway.step import History, Rule, Step, moved
from fuseir.analysis.sizes import Sized
from fuseir.ir import Op
from fuseir.ops import SPECS
from fuseir.records import Evaluation

_COPIES = 3
"""Of each tensor: the two ends of its span, and what a rule needs meanwhile."""
_BY_FAMILY: dict[str, Rule] = {
    **dict.fromkeys(("set", "shape", "resize", "factory"), moved),
    **dict.fromkeys(("unary", "binary", "ternary", "cast"), pointwise.elementwise),
    "reduction": sums.reduction,
    "matmul": sums.product,
    "sort": positions.ranked,
    "index": positions.picked,
    "random": sampled.drawn,
    "attention": sampled.attention,
}
_BY_KIND: dict[str, Rule] = {
    "iota": sums.iota,
    "welford": sums.welford,
    "scatter": positions.scattered,
    "index_put_accumulate": positions.scattered,
    "embedding": positions.embedded,
}


def rule_for(kind: str) -> Rule:
    return _BY_KIND.get(kind) or _BY_FAMILY[SPECS[kind].family]


class _Ends:
    """Two machines in step, which hold the low and the high ends. An exact tensor is one object in both."""

    def __init__(self, given: Sized, inputs: Sequence[Any], coarseness: float) -> None:
        self.low, self.high = Machine(given, inputs), Machine(given, inputs)
        self.high.env, self.high.tensors = self.low.env, dict(self.low.tensors)
        self.history = History.of(given.fusion, coarseness)

    def step(self, op: Op) -> None:
        if not op.results:
            self.low.step(op)
            return
        spans = rule_for(op.kind)(Step(op, self.low, self.high, self.history))
        for tensor, span in zip(op.results, [spans] if isinstance(spans, Span) else spans, strict=True):
            self.low.tensors[tensor.name], self.high.tensors[tensor.name] = span

    def forget(self, name: str) -> None:
        self.low.forget(name)
        self.high.forget(name)


def evaluate_ends(
    given: Sized, inputs: Sequence[Any], coarseness: float = 0.0, deadline: Deadline = NEVER
) -> tuple[Evaluation, Evaluation]:
    """The lowest and the highest results. `coarseness` is a further relative error, for each op that computes."""
    require_memory(*given, copies=_COPIES)
    ends = _Ends(given, inputs, coarseness)
    run(given.fusion, ends, deadline)
    return ends.low.results(), ends.high.results()
