"""The spans of ops that sort, or that read and write at computed positions."""

import math
from typing import Any

from fuseir.analysis.reference.leeway.span import Span, epsilon, is_inexact, is_open, loosened, opened, reals, unequal
from fuseir.analysis.reference.leeway.step import Step, moved
from fuseir.analysis.reference.leeway.sums import summed
from fuseir.ops.pointwise import as_tensor
from fuseir.ops.spec import torch


def _tied_positions(x: Span, dim: int, descending: bool) -> Span:
    """For each rank, the first and the last position of the elements that may have it."""
    low, high = (reals(end) for end in x)
    if low.is_floating_point():
        low, high = (end.nan_to_num(math.inf, math.inf, -math.inf) for end in (low, high))
    low, order = low.sort(dim=dim)
    reach = high.gather(dim, order).cummax(dim).values
    groups = (low > reach.roll(1, dim)).cumsum(dim)
    ends = (order.scatter_reduce(dim, groups, order, how, include_self=False) for how in ("amin", "amax"))
    return Span(*(end.gather(dim, groups).flip(dim) if descending else end.gather(dim, groups) for end in ends))


def ranked(step: Step) -> list[Span]:
    """The rule for argsort and topk. Equal elements may come in any order, unless the sort is stable."""
    x, dim, spans = step.spans["x"], step.args["dim"], moved(step)
    if step.args.get("sorted") is False:
        return [opened(span) for span in spans]
    if (x.is_exact and step.args.get("stable")) or not x.low.numel():
        return spans
    tied = _tied_positions(x, dim, bool(step.args.get("descending") or step.args.get("largest")))
    positions = Span(*(end.narrow(dim, 0, spans[-1].low.shape[dim]) for end in tied))
    return [*(opened(values, is_open(x).any(dim, keepdim=True)) for values in spans[:-1]), positions]


def picked(step: Step) -> Span | list[Span]:
    """The rule for an op that reads `x` at an index."""
    x, index = step.spans["x"], step.spans.get("index")
    if index is None or index.is_exact:
        return moved(step)
    first, last = (end.clamp(0, x.low.shape[step.args.get("dim", 0)] - 1) for end in index)
    places = torch.arange(x.low.numel(), dtype=torch.float64).reshape(x.low.shape)
    is_unsure = step.compute(x=places, index=first) != step.compute(x=places, index=last)
    return opened(Span(*(step.compute(x=end, index=first) for end in x)), is_unsure)


def embedded(step: Step) -> Span | list[Span]:
    """With `max_norm`, an embedding also scales the rows that it reads, in place."""
    if "max_norm" not in step.args:
        return picked(step)
    name, before, is_exact = step.op.args["x"].name, step.spans["x"].low, step.is_exact
    step.low.step(step.op)
    after, error = step.low.changed[name], epsilon(step.dtype) * (4 + math.sqrt(before.shape[1]))
    ends = opened(loosened(Span.exactly(after), unequal(before, after).to(step.dtype) * error), not is_exact)
    for machine, end in zip((step.low, step.high), ends, strict=True):
        machine.changed[name] = machine.tensors[name] = end
    return opened(Span(*(end[step.args["index"]] for end in ends)), not is_exact)


def scattered(step: Step) -> Span | list[Span]:
    """The rule for an op that writes at an index, where several writes may go to one place."""
    x, index = step.spans["x"], step.spans["index"]
    if unequal(*index).any():
        return opened(x)
    source = step.spans.get("src") or Span.exactly(as_tensor(step.args["src"], step.op.out.dtype))
    operator = step.args.get("accumulate") if step.op.kind == "scatter" else "add"
    if operator == "add" and is_inexact(x.low):
        return summed(lambda x, src: step.compute_in_double(x=x, src=src), [x, source], step.dtype)
    (span,) = moved(step)
    if operator == "mul" and is_inexact(x.low):
        return loosened(span, epsilon(step.dtype) * index.low.shape[step.args["dim"]])
    if operator is not None:
        return span
    dim, at = step.args["dim"], index.low.long()
    is_contested = torch.zeros(x.low.shape, dtype=torch.int64).scatter_add(dim, at, torch.ones_like(at)) > 1
    if not is_contested.any() or x.low.is_complex():
        return opened(span, is_contested)

    def winner(end: int, how: str) -> Any:
        values = reals(source[end]).expand(at.shape) if not source[end].dim() else reals(source[end])
        return reals(x[end]).scatter_reduce(dim, at, values, how, include_self=False).to(step.dtype)

    either = Span(winner(0, "amin"), winner(1, "amax"))
    return opened(either, is_contested & reals(either.low).isnan())
