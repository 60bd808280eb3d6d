"""Allocation domains and contiguity between two stages, of which few print them.

A stage that prints none has those of the last stage that did. Past a pass whose job is to set them, it has those of the
next.
"""

from collections.abc import Sequence

from fuseir.analysis.passes.stages import pass_of
from fuseir.ir import Domains, Fusion, Tensor
from fuseir.ir.graph import is_printed, tensors

SETS_LAYOUTS = ("AllocationDomainPass", "MarkAliasesPreparePass")


def _source(stages: Sequence[Fusion], at: int) -> int | None:
    """The stage that prints the layouts which hold at a stage."""
    for back in range(at, -1, -1):
        if stages[back].domains:
            return back
        if pass_of(stages[back]) in SETS_LAYOUTS:
            return next((later for later in range(at, len(stages)) if stages[later].domains), None)
    return None


def _moved(block: Domains, tensor: Tensor) -> Domains | None:
    """A block's allocation order and contiguity, on the axes that its tensor has in another stage."""
    logical = block.logical or ()
    if [axis.kind for axis in logical] != [axis.kind for axis in tensor.domain]:
        return None
    own = {old.number: new for old, new in zip(logical, tensor.domain, strict=True)}
    if any(axis.number not in own for axis in block.allocation or ()):
        return None
    allocation = block.allocation and tuple(own[axis.number] for axis in block.allocation)
    return Domains(allocation=allocation, contiguity=block.contiguity)


def _layouts(stage: Fusion, source: Fusion) -> dict[str, Domains]:
    moved = ((x.name, _moved(source.domains[x.name], x)) for x in tensors(stage) if x.name in source.domains)
    return {name: block for name, block in moved if block}


def _bare(stage: Fusion) -> Fusion:
    """A stage without the stride orders that were read from its domains, which say the same once more."""
    if not any("stride_order" in op.args for op in stage.ops):
        return stage
    ops = (op._replace(args={k: v for k, v in op.args.items() if k != "stride_order"}) for op in stage.ops)
    return stage._replace(ops=tuple(ops))


def layouts_at(stages: Sequence[Fusion], at: int) -> dict[str, Domains]:
    """The allocation domains and contiguity that hold at a stage. Empty if the log does not show them."""
    source = _source(stages, at)
    return {} if source is None else _layouts(stages[at], stages[source])


def with_known_layouts(stages: Sequence[Fusion], at: int) -> Fusion:
    """A stage with those layouts as its only domains."""
    return _bare(stages[at])._replace(domains=layouts_at(stages, at))


def comparable(stages: Sequence[Fusion], first: int, last: int) -> tuple[Fusion, Fusion]:
    """Two stages of a compilation, with such domains as show what the log says of the layouts between them."""
    a, b = stages[first], stages[last]
    if not is_printed(a):
        return a, b
    a, b = _bare(a), _bare(b)
    if a.domains and b.domains:
        return a, b
    printing = [at for at in range(first + 1, last + 1) if stages[at].domains]
    start, end = _source(stages, first), _source(stages, last)
    if printing:
        start, end = printing[0] if start is None else start, printing[-1] if end is None else end
    if start is None or end is None or (start == end and not printing):
        return a._replace(domains={}), b._replace(domains={})
    before = _layouts(a, stages[start])
    for at in printing:
        # A pass says which tensors it found with no allocation domain, which no earlier stage may show.
        if names := [name for found in stages[at].diagnostics if found.code == "layout-set" for name in found.values]:
            known = _layouts(a, stages[at]) | before
            before |= {name: known[name]._replace(allocation=None) for name in names if name in known}
    return a._replace(domains=before), b._replace(domains=_layouts(b, stages[end]))
