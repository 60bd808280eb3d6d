"""Has a reduction's kernel write its result in the order in which a later reshape wants it.

A kernel that reduces seldom takes in a reshape of its result. After a permute, that reshape is then a copy in a kernel
of its own. With the permuted tensor laid out densely, it is a view.
"""

from collections.abc import Iterator

from fuseir.analysis.check.storage import Storage
from fuseir.analysis.validate import Valid
from fuseir.editor import Editor
from fuseir.ir import Op
from fuseir.ir.arithmetic import constant
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.rule import Candidate, Step


def _after_reductions(ops: list[Op]) -> set[str]:
    """The tensors that a reduction's kernel could also write."""
    found: set[str] = set()
    for op in ops:
        goes_on = has_trait(op, Trait.POINTWISE) or has_trait(op, Trait.VIEW)
        is_cut = has_trait(op, Trait.RESHAPES) or has_trait(op, Trait.ENDS_SEGMENT)
        if has_trait(op, Trait.REDUCES) or (goes_on and not is_cut and any(x.name in found for x in op.tensors)):
            found.update(x.name for x in op.results)
    return found


def _moves_elements(permute: Op) -> bool:
    dims = permute.args["x"].dims
    order = [dim for dim in permute.args["dims"] if constant(dims[dim].size) != 1]
    return order != sorted(order)


def store_permuted(fusion: Valid) -> Iterator[Candidate | Step]:
    """Ask for a dense layout between a permute of a reduction's result and its reshape."""
    storage = Storage(fusion)
    written = _after_reductions(list(storage.ops))
    for op in storage.ops:
        if not has_trait(op, Trait.RESHAPES) or (x := op.args["x"]).name not in written:
            continue
        permute = storage.made_by[x.name]
        if permute.kind != "permute" or not _moves_elements(permute):
            continue
        editor = Editor(fusion)
        dense = editor.add("set", x=x, stride_order=tuple(reversed(range(x.rank))))
        editor.replace(op, [*editor.ops, op._replace(args={**op.args, "x": dense})])
        message = f"{x.name} is written densely as {dense.name}, so that {op.summary} is a view"
        yield Candidate(editor, [Step("store-permuted", message, op.line)], op.out.name)
