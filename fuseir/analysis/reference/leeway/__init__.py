"""Works out, for each element of a fusion's results, the least and the most that a right kernel can give.

Each op has a rule, which takes the spans of its operands to those of its results. docs/comparing.md explains them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fuseir.analysis.reference.interpreter import NEVER, Deadline, Machine, require_memory, run
from fuseir.analysis.reference.leeway import pointwise, positions, sampled, sums
from fuseir.analysis.reference.leeway.span import Span, is_inexact, unequal
from fuseir.analysis.reference.leeway.step import History, Rule, Step, moved
from fuseir.analysis.sizes import Sized
from fuseir.ir import Execution, Op, dtypes
from fuseir.ops import SPECS
from fuseir.records import Evaluation

_COPIES = 3
"""Of each tensor: the two ends of its span, and what a rule needs meanwhile."""
_COARSE_OPTIONS = {"fast_math": 2.0**-10, "io_to_lower_precision": 2.0**-8}
"""nvFuser's options that give up precision, and the relative error of one op under each."""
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
_STEPPING = {"ceil", "floor", "round", "trunc", "frac", "fmod", "remainder", "threshold", "atan2"}


class Leeway(NamedTuple):
    low: Evaluation
    high: Evaluation
    estimated: dict[str, str]
    """The tensors that follow smoothly from a product of 16-bit matrices, each with that dtype.

    Their spans grow faster from layer to layer than real errors do.
    """


def coarseness_of(calls: Sequence[Execution], environment: Mapping[str, str]) -> float:
    """The further relative error that nvFuser's options allow each op."""
    by_calls = (option for call in calls for option in dict(call.options).get("_enable_options") or ())
    enabled = ",".join([environment.get("NVFUSER_ENABLE", ""), *map(str, by_calls)])
    return max((error for option, error in _COARSE_OPTIONS.items() if option in enabled), default=0.0)


def rule_for(kind: str) -> Rule:
    return _BY_KIND.get(kind) or _BY_FAMILY[SPECS[kind].family]


class _Ends:
    """Two machines in step, which hold the low and the high ends. An exact tensor is one object in both."""

    def __init__(self, given: Sized, inputs: Sequence[Any], coarseness: float) -> None:
        self.low, self.high = Machine(given, inputs), Machine(given, inputs)
        self.high.env, self.high.tensors = self.low.env, dict(self.low.tensors)
        self.history = History.of(given.fusion, coarseness)
        self.estimated: dict[str, str] = {}
        self.jumpy: set[str] = set()

    def step(self, op: Op) -> None:
        if not op.results:
            self.low.step(op)
            return
        spans = rule_for(op.kind)(Step(op, self.low, self.high, self.history))
        for tensor, span in zip(op.results, [spans] if isinstance(spans, Span) else spans, strict=True):
            self.low.tensors[tensor.name], self.high.tensors[tensor.name] = span
            self._trace(op, tensor.name, span)

    def _trace(self, op: Op, name: str, span: Span) -> None:
        if span.is_exact:
            return
        family, uses = SPECS[op.kind].family, op.uses
        narrow = [self.estimated[used] for used in uses if used in self.estimated]
        if family in ("matmul", "attention") and dtypes.is_narrow(op.tensors[0].dtype):
            narrow.append(op.tensors[0].dtype)
        may_jump = op.kind in _STEPPING or not is_inexact(span.low) or span.low.element_size() == 1
        if family == "random" or not self.jumpy.isdisjoint(uses) or (may_jump and unequal(*span).any()):
            self.jumpy.add(name)
        elif narrow:
            self.estimated[name] = "bfloat16" if "bfloat16" in narrow else narrow[0]

    def forget(self, name: str) -> None:
        self.low.forget(name)
        self.high.forget(name)


def evaluate_leeway(given: Sized, inputs: Sequence[Any], coarseness: float = 0.0, deadline: Deadline = NEVER) -> Leeway:
    """The lowest and the highest results. `coarseness` is a further relative error, for each op that computes."""
    require_memory(*given, copies=_COPIES)
    ends = _Ends(given, inputs, coarseness)
    run(given.fusion, ends, deadline)
    return Leeway(ends.low.results(), ends.high.results(), ends.estimated)
