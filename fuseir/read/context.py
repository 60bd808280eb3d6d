"""Fills in what one dump leaves out from the other stages and the scripts in the same log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuseir.diagnostics import note
from fuseir.ir import Const, Fusion, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import is_printed, live_ops, number, producers

_ORDER = (
    "math",
    "before-concretization",
    "concretized",
    "before",
    "after",
    "preseg",
    "before-segmentation",
    "segmented",
)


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
        in_order = _position(a) < _position(b) < len(_ORDER) or (
            a.stage.startswith("after:") and b.stage.startswith("after:")
        )
        return in_order and _same_inputs(a, b, by_name=True)

    start = end = index
    while start and follows(start):
        start -= 1
    while end + 1 < len(fusions) and follows(end + 1):
        end += 1
    return [*fusions[start:index], *fusions[index + 1 : end + 1]]


def _from_stage(fusion: Fusion, other: Fusion) -> Fusion:
    made_by = producers(other.ops)

    def settle(op: Op) -> Op:
        twin = made_by.get(op.out.name) if op.assumed else None
        if twin is None or twin.kind != op.kind or not isinstance(twin.out, Tensor) or twin.out.rank != op.out.rank:
            return op
        known = {name: twin.args[name] for name in op.assumed if name in twin.args and name not in twin.assumed}
        return op.knowing(**{name: value for name, value in known.items() if not isinstance(value, Scalar)})

    return fusion._replace(ops=tuple(map(settle, fusion.ops)), layouts={**other.layouts, **fusion.layouts})


def _own(ops: Sequence[Op], kind: str) -> list[Op]:
    """The ops of a kind that were written as such, and not made by a cat."""
    by_cat = {x.name for op in ops if op.kind == "cat" for x in op.tensors}
    return [op for op in ops if op.kind == kind and op.out.name not in by_cat]


def _plain(op: Op, key: str) -> list[Any]:
    return [constant(value) for value in op.args.get(key, ())]


def _from_script(fusion: Fusion, script: Fusion) -> Fusion:
    renamed = {theirs.name: ours for theirs, ours in zip(script.inputs, fusion.inputs, strict=True)}
    settled: dict[str, Op] = {}
    written = live_ops(script)
    for kind, name in (("pad", "fill"), ("permute", "dims")):
        theirs = [
            op for op in _own(written, kind) if kind != "pad" or any(width != 0 for width in _plain(op, "widths"))
        ]
        ours = sorted(_own(fusion.ops, kind), key=lambda op: number(op.out.name))
        # Concretization and passes make new tensors, after which numbers no longer follow the script.
        in_order = _position(fusion) < 2 or len({repr(op.args[name]) for op in theirs}) == 1
        for at, op in enumerate(ours if len(ours) == len(theirs) else ()):
            twins = (
                [theirs[at]]
                if in_order
                else [twin for twin in theirs if kind == "pad" and _plain(twin, "widths") == _plain(op, "widths")]
            )
            if (
                name in op.assumed
                and len({repr(twin.args[name]) for twin in twins}) == 1
                and twins[0].out.rank == op.out.rank
            ):
                value = twins[0].args[name]
                if isinstance(value, Scalar) and value.name in renamed:
                    settled[op.out.name] = op.knowing(**{name: renamed[value.name]})
                elif isinstance(value, Const) or type(value) is tuple:
                    settled[op.out.name] = op.knowing(**{name: value})
    outputs = tuple(
        ours._replace(into=theirs.into and renamed[theirs.into].name, stride_order=theirs.stride_order)
        for ours, theirs in zip(fusion.outputs, script.outputs, strict=True)
    )
    said = note(
        "from-script", "took fill values, in-place updates and inputs from the script in the same text", script.line
    )
    return fusion._replace(
        ops=tuple(settled.get(op.out.name, op) for op in fusion.ops),
        outputs=outputs,
        layouts={**fusion.layouts, **{renamed[name].name: layout for name, layout in script.layouts.items()}},
        examples=fusion.examples or script.examples,
        knows_aliases=True,
        release=script.release,
        diagnostics=(*fusion.diagnostics, said),
    )


def _computation(fusion: Fusion) -> set[str]:
    """The kinds of op that neither the frontend nor a pass adds or removes by itself."""
    incidental = (
        "set",
        "segment_set",
        "cast",
        "broadcast",
        "squeeze",
        "expand",
        "reshape",
        "full",
        "mul",
        "add",
        "slice",
        "cat",
        "reduction",
        "permute",
        "pad",
    )
    return {op.kind for op in live_ops(fusion) if isinstance(op.out, Tensor)}.difference(incidental)


def _is_same_fusion(fusion: Fusion, script: Fusion) -> bool:
    outputs = zip(fusion.outputs, script.outputs, strict=False)
    alike = all(
        getattr(a.value, "rank", None) == getattr(b.value, "rank", None) and a.value.dtype == b.value.dtype
        for a, b in outputs
    )
    return alike and _same_inputs(fusion, script, by_name=False) and _computation(fusion) == _computation(script)


def with_context(fusions: Sequence[Fusion], index: int) -> Fusion:
    fusion = fusions[index]
    if len(fusions) == 1 or fusion.knows_aliases or any(found.severity == "error" for found in fusion.diagnostics):
        return fusion
    for other in stages_of(fusions, index):
        fusion = _from_stage(fusion, other)
    scripts = [other for other in fusions if not is_printed(other) and _is_same_fusion(fusion, other)]
    # Where several scripts fit, they count only if they agree.
    candidates = [_from_script(fusion, script) for script in scripts]
    if candidates and all(
        (found.ops, found.outputs) == (candidates[0].ops, candidates[0].outputs) for found in candidates
    ):
        return candidates[0]
    return fusion
