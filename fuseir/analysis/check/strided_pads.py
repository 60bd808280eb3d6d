"""Finds the pads whose edges lie inside a vector of the kernel, which then loads that vector whole or not at all.

nvFuser keeps a vector narrow enough for the widths of a pad only if it can vectorize an input behind that pad.
"""

from collections.abc import Iterator
from math import gcd

from fuseir.analysis.check.mapped_axes import margins
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.known import KnownSizes
from fuseir.ir import Op, Tensor
from fuseir.ir.dtypes import DTYPES
from fuseir.ir.graph import users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait

_VECTOR_BITS = 128


def _splits_a_vector(pad: Op, known: KnownSizes) -> bool:
    bits = DTYPES.get(pad.out.dtype, DTYPES["float32"]).bits
    width = gcd(_VECTOR_BITS // bits, known.number(pad.out.shape[-1]) or 0)
    return any((known.number(margin) or 0) % width for margin in margins(pad)[-1])


def _reads_only(storage: Storage, value: Tensor, inputs: set[str]) -> bool:
    """Whether one kernel computes it, from some of these inputs and from no other tensor."""
    ops = [op for op in storage.behind(value) if op.results]
    ends = (Trait.REDUCES, Trait.ENDS_SEGMENT, Trait.OWN_KERNEL)
    read = {x.name for op in ops for x in op.tensors if x.name in storage.inputs}
    return bool(read) and read <= inputs and not any(has_trait(op, trait) for op in ops for trait in ends)


def pads_of_strided(storage: Storage) -> Iterator[Tensor]:
    """The pads of a last axis whose operand is computed from inputs that all have gaps in their innermost axis."""
    strided = {name for name, layout in storage.fusion.layouts.items() if layout.contiguity[-1:] == (False,)}
    pads = [op for op in storage.ops if op.kind == "pad" and op.out.rank and op.tensors[0].name not in storage.inputs]
    if not strided or not pads:
        return
    known, used_by = KnownSizes(storage.fusion), users(storage.ops)
    for pad in pads:
        readers = used_by[pad.out.name]
        joined = next((op.out for op in readers if op.kind == "cat"), pad.out)
        # The resize scheduler takes no reduction, and no pad of a broadcast axis.
        is_refused = pad.tensors[0].dims[-1].kind == "b" or any(has_trait(op, Trait.REDUCES) for op in readers)
        if not is_refused and _splits_a_vector(pad, known) and _reads_only(storage, joined, strided):
            yield pad.out
