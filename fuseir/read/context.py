"""Fills in what one dump leaves out from the other stages and the scripts in the same log."""

from collections.abc import Iterator, Sequence

from fuseir.diagnostics import note
from fuseir.ir import Const, Fusion, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import is_printed, live_ops, number, producers
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.read.recovery import concatenated

_AS_DEFINED = ("math", "before-concretization")
"""The stages whose tensors are still numbered in the order of the script. Later ones make new tensors."""
_ORDER = (*_AS_DEFINED, "concretized", "before", "after", "preseg", "before-segmentation", "segmented")
_INCIDENTAL = {"add", "cast", "cat", "full", "mul", "pad", "reduction"}
"""The ops, besides views, that the frontend or a pass may add or remove by itself."""


def _position(fusion: Fusion) -> int:
    stage = fusion.stage.partition(":")[0]
    return _ORDER.index(stage) if stage in _ORDER else len(_ORDER)


def _same_inputs(a: Fusion, b: Fusion, by_name: bool) -> bool:
    if len(a.inputs) != len(b.inputs) or len(a.outputs) != len(b.outputs):
        return False
    for x, y in zip(a.inputs, b.inputs, strict=True):
        if type(x) is not type(y) or (by_name and x.name != y.name):
            return False
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            sizes = zip(map(constant, x.shape), map(constant, y.shape), strict=False)
            if (x.dtype, x.rank) != (y.dtype, y.rank) or any(p != q and None not in (p, q) for p, q in sizes):
                return False
    return True


def stages_of(fusions: Sequence[Fusion], index: int) -> list[Fusion]:
    """The other stages of the same compilation. They stand next to it, in the order of the pipeline."""

    def follows(later: int) -> bool:
        a, b = fusions[later - 1], fusions[later]
        both_after_passes = a.stage.startswith("after:") and b.stage.startswith("after:")
        in_order = _position(a) < _position(b) < len(_ORDER) or both_after_passes
        return in_order and _same_inputs(a, b, by_name=True)

    start = end = index
    while start and follows(start):
        start -= 1
    while end + 1 < len(fusions) and follows(end + 1):
        end += 1
    return [*fusions[start:index], *fusions[index + 1 : end + 1]]


def _from_stage(fusion: Fusion, other: Fusion) -> Fusion:
    """Take the arguments that had to be guessed, and the layouts, from another stage that shows them."""
    made_by = producers(other.ops)

    def resolve(op: Op) -> Op:
        same = made_by.get(op.out.name) if op.assumed else None
        if same is None or same.kind != op.kind or not isinstance(same.out, Tensor) or same.out.rank != op.out.rank:
            return op
        known = {name: same.args[name] for name in op.assumed if name in same.args and name not in same.assumed}
        return op.knowing(**{name: value for name, value in known.items() if not isinstance(value, Scalar)})

    return fusion._replace(ops=tuple(map(resolve, fusion.ops)), layouts={**other.layouts, **fusion.layouts})


def _written(ops: Sequence[Op], kind: str) -> list[Op]:
    """The ops of a kind that the script wrote as such, and that no `cat` made."""
    joined = concatenated(ops)
    return [op for op in ops if op.kind == kind and op.out.name not in joined]


def _widths(pad: Op) -> list[object]:
    return [constant(value) for value in pad.args.get("widths", ())]


def _counterparts(fusion: Fusion, script: Fusion, kind: str, name: str) -> Iterator[tuple[Op, Op]]:
    """Pair each op whose argument `name` is a guess with the script's op that gives it, where that is certain."""
    theirs = [op for op in _written(live_ops(script), kind) if kind != "pad" or any(w != 0 for w in _widths(op))]
    ours = sorted(_written(fusion.ops, kind), key=lambda op: number(op.out.name))
    in_order = _position(fusion) < len(_AS_DEFINED) or len({repr(op.args[name]) for op in theirs}) == 1
    for at, op in enumerate(ours if len(ours) == len(theirs) else ()):
        same = [theirs[at]] if in_order else [pad for pad in theirs if kind == "pad" and _widths(pad) == _widths(op)]
        if name in op.assumed and len({repr(one.args[name]) for one in same}) == 1 and same[0].out.rank == op.out.rank:
            yield op, same[0]


def _from_script(fusion: Fusion, script: Fusion) -> Fusion:
    """Take fills, permutations, in-place updates and inputs from the script that defines the same fusion."""
    renamed = {theirs.name: ours for theirs, ours in zip(script.inputs, fusion.inputs, strict=True)}
    resolved: dict[str, Op] = {}
    for kind, name in (("pad", "fill"), ("permute", "dims")):
        for op, written in _counterparts(fusion, script, kind, name):
            value = written.args[name]
            if isinstance(value, Scalar) and value.name in renamed:
                resolved[op.out.name] = op.knowing(**{name: renamed[value.name]})
            elif isinstance(value, Const) or type(value) is tuple:
                resolved[op.out.name] = op.knowing(**{name: value})
    outputs = tuple(
        ours._replace(into=theirs.into and renamed[theirs.into].name, stride_order=theirs.stride_order)
        for ours, theirs in zip(fusion.outputs, script.outputs, strict=True)
    )
    message = "took fill values, in-place updates and inputs from the script in the same text"
    return fusion._replace(
        ops=tuple(resolved.get(op.out.name, op) for op in fusion.ops),
        outputs=outputs,
        layouts={**fusion.layouts, **{renamed[name].name: layout for name, layout in script.layouts.items()}},
        examples=fusion.examples or script.examples,
        knows_aliases=True,
        release=script.release,
        diagnostics=(*fusion.diagnostics, note("from-script", message, script.line)),
    )


def _computation(fusion: Fusion) -> set[str]:
    """The kinds of op that a script and every stage of its dump have in common."""
    ops = [op for op in live_ops(fusion) if isinstance(op.out, Tensor) and not has_trait(op, Trait.VIEW)]
    return {op.kind for op in ops} - _INCIDENTAL


def _is_same_fusion(fusion: Fusion, script: Fusion) -> bool:
    outputs = zip(fusion.outputs, script.outputs, strict=False)
    alike = all(
        getattr(a.value, "rank", None) == getattr(b.value, "rank", None) and a.value.dtype == b.value.dtype
        for a, b in outputs
    )
    return alike and _same_inputs(fusion, script, by_name=False) and _computation(fusion) == _computation(script)


def with_context(fusions: Sequence[Fusion], index: int) -> Fusion:
    """One fusion of a log, with what the other stages and the scripts in that log add to it."""
    fusion = fusions[index]
    if len(fusions) == 1 or fusion.knows_aliases or any(found.severity == "error" for found in fusion.diagnostics):
        return fusion
    for other in stages_of(fusions, index):
        fusion = _from_stage(fusion, other)
    scripts = [other for other in fusions if not is_printed(other) and _is_same_fusion(fusion, other)]
    # Where several scripts fit, they count only if they agree.
    candidates = [_from_script(fusion, script) for script in scripts]
    agree = all((found.ops, found.outputs) == (candidates[0].ops, candidates[0].outputs) for found in candidates)
    return candidates[0] if candidates and agree else fusion
