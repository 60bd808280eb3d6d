"""Finds the sums over one vector's worth of elements that a persistent kernel adds up once for each thread.

The kernel spreads a longer axis over its threads. One that a slice or a pad ties to it may fit in a single vector, and
every thread then adds that same vector to the block's sum.
"""

from collections.abc import Iterator

from fuseir.analysis.check.mapped_axes import Dim, MappedAxes, margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_VECTORS, _VECTOR_BITS = (2, 4), 128


def _last(x: Tensor) -> Dim:
    return x.name, x.rank - 1


def _is_persistent(storage: Storage, reductions: list[Op]) -> bool:
    """Whether a reduction's result goes back into its kernel. nvFuser does a small Welford in two such steps."""
    used_by, waiting = users(storage.ops), [(x, False) for op in reductions for x in op.results]
    seen = set[tuple[Op, bool]]()
    for x, is_broadcast in waiting:
        for op in used_by[x.name]:
            if is_broadcast and has_trait(op, Trait.ARITHMETIC) and len(op.tensors) > 1:
                return True
            if (op, is_broadcast) not in seen and not has_trait(op, Trait.ENDS_SEGMENT):
                seen.add((op, is_broadcast))
                waiting += [(y, is_broadcast or has_trait(op, Trait.ADDS_AXES)) for y in op.results]
    return any(op.kind == "welford" for op in reductions)


def repeated_sums(storage: Storage) -> Iterator[Tensor]:
    reductions = [
        op for op in storage.ops if has_trait(op, Trait.REDUCES) and op.tensors[0].rank - 1 in op.args["dims"]
    ]
    # Counting an element again changes no maximum.
    short = [op for op in reductions if op.args.get("op", "add") in ("add", "mul") and _vector_of(op.tensors[0])]
    if not short or not _is_persistent(storage, reductions):
        return
    axes = MappedAxes(storage.ops, KnownSizes(storage.fusion))
    reduced = set(axes.classes([_last(op.tensors[0]) for op in reductions]))
    computed = (op.out for op in storage.ops if has_trait(op, Trait.ARITHMETIC) and op.results and len(op.tensors) > 1)
    looped = reduced | set(axes.classes([_last(x) for x in computed if x.rank]))
    for op in short:
        vector, own = _vector_of(op.tensors[0]), axes.classes([_last(op.tensors[0])])
        for resize in (one.op for one in axes.transforms if one.is_resize and one.after[0] == _last(one.op.out)):
            source, result = resize.tensors[0], resize.out
            is_cut = axes.classes([_last(result)]) == own
            longer = source if is_cut else result
            # A pad that no reduction follows gets a kernel of its own.
            is_beside = axes.classes([_last(longer)])[0] in (looped if is_cut else reduced)
            if not is_beside or not (is_cut or axes.classes([_last(source)]) == own):
                continue
            size, before = constant(longer.shape[-1]), constant(margins(resize)[-1][0])
            if size is not None and before is not None and size > vector and size % vector == before % vector == 0:
                yield op.out


def _vector_of(x: Tensor) -> int:
    """The size of its last axis if that is fixed and one load takes it, and else 0."""
    size, known = constant(x.shape[-1]) if x.dims[-1].kind == "i" else None, dtypes.DTYPES.get(x.dtype)
    return size if size in _VECTORS and size * (known.bits if known else 32) <= _VECTOR_BITS else 0
