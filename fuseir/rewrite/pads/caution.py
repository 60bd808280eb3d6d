"""Decides which ops a pad must not pass, since nvFuser is known to get the result wrong or to fail on it."""

from fuseir.analysis.risks import Risk, risks
from fuseir.ir import Fusion
from fuseir.ir.graph import producers
from fuseir.rewrite.pads.moves import Stop
from fuseir.rewrite.pads.plan import Plan
from fuseir.unionfind import UnionFind


def _reason(risk: Risk, is_old: bool) -> Stop:
    # The tensors at fault are not named, since they may be those of a result that nobody will see.
    is_silent = risk.kind == risk.found.code
    what = f"get wrong ({risk.kind})" if is_silent else f"fail on ({risk.kind})"
    if is_old:
        return f"the fusion has a form that nvFuser can {what}, and other segments may bring that out"
    return f"moving on would make a form that nvFuser can {what}"


def ops_to_bar(plan: Plan, result: Fusion, widely: bool) -> dict[str, Stop]:
    """The ops that the plan passes and should not, by the names of their tensors.

    For a new risk these are the last ops that the pads at fault have passed. One that the original has too strikes
    or not by where nvFuser cuts, so nothing that is connected to it may move. `widely` treats every risk in that way.
    """
    if not (found := list(risks(result))):
        return {}
    original, made_by = plan.context.editor.fusion, producers(result.ops)
    parts: UnionFind[str] = UnionFind()
    for op in (*original.ops, *result.ops):
        parts.join(x.name for x in (*op.results, *op.tensors) if op.results)
    old = {(kind, parts.root(one.values[0])) for kind, one in risks(original)}
    barred: dict[str, Stop] = {}
    for risk in found:
        names = risk.found.values
        part = parts.root(names[0])
        passed = {request: move for request, move in plan.moves.items() if parts.root(request.x.name) == part}
        pads = [made_by[name] for name in names if name in made_by and made_by[name].kind == "pad"]
        ends = {*names, *(pad.args["x"].name for pad in pads)}
        last = [request for request, move in passed.items() if any(need.x.name in ends for need in move.needs)]
        is_old = (risk.kind, part) in old
        for request in passed if is_old or widely or not last else last:
            barred.setdefault(request.x.name, _reason(risk, is_old))
    return barred
