"""Keeps nvFuser's segmenter from a failure that comes and goes.

It copies an upcast or a squeeze for each of its readers, and takes the copies out again in the order of a hash table of
pointers. Where one such op feeds another, some orders end in "Multiple use of replicated upcast tensor found".
"""

from collections.abc import Iterator

from fuseir.analysis.validate import Valid
from fuseir.ir import Op, dtypes
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.kernels.dataflow import Dataflow
from fuseir.rewrite.kernels.edits import Cutter
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_prose

NAME = "separate-upcasts"


def _is_copied(flow: Dataflow, op: Op) -> bool:
    """Whether nvFuser makes an upcast or a squeeze of it, as of a sum or a reshape that only drops axes of size 1."""
    if not op.tensors or len(op.outputs) > 1 or op.tensors[0].name in flow.unsteady:
        return False
    if has_trait(op, Trait.CASTS):
        return dtypes.widens(op.tensors[0].dtype, op.out.dtype)
    if not (op.kind == "squeeze" or has_trait(op, Trait.REDUCES) or has_trait(op, Trait.RESHAPES)):
        return False
    return flow.keeps_long_axes(op) and op.out.rank < op.tensors[0].rank


def separate_upcasts(fusion: Valid) -> Iterator[Candidate | Step]:
    """Give each reader of a chain of upcasts and squeezes its own, so that nvFuser has nothing to copy there.

    A set in the chain would not do: a pass merges it with the squeeze.
    """
    flow = Dataflow(fusion)
    for op in flow.ops:
        chain, link = list[Op](), op if len(flow.readers(op.out)) > 1 else None
        while link and _is_copied(flow, link):
            chain.insert(0, link)
            link = flow.made_by.get(link.tensors[0].name)
        if len(chain) < 2:
            continue
        editor, (_, *others) = Cutter(flow), flow.readers(op.out)
        editor.line = op.line
        for reader in others:
            editor.redirect([reader], {op.out.name: editor.repeat(chain, {})[op.out.name]})
        names = in_prose([link.out.name for link in chain])
        message = f"gave each of the {len(others) + 1} readers of {op.out.name} its own {names}"
        yield Candidate(editor, [Step(NAME, message, op.line)], op.out.name)
