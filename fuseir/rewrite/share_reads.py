"""Ties together the parts of a fusion that have nothing in common but an input, so that it is read once.

nvFuser's segmenter merges a producer with its consumers, and never two consumers of an input. It counts a chain of
unary ops on an input as that input. A set is no unary op, so it gives the readers a producer to merge with.
"""

from collections.abc import Iterator, Mapping

from fuseir.analysis.validate import Valid
from fuseir.editor import Editor
from fuseir.ir import Op, Tensor
from fuseir.ir.graph import live_ops, users
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.rule import Candidate, Step
from fuseir.unionfind import UnionFind


def _forwarded(tensor: Tensor, readers: Mapping[str, list[Op]], outputs: set[str]) -> Tensor:
    """What the segmenter takes for this input."""
    while len(ops := readers[tensor.name]) == 1 and has_trait(ops[0], Trait.RECOMPUTED):
        if ops[0].out.name in outputs:
            break
        tensor = ops[0].out
    return tensor


def share_reads(fusion: Valid) -> Iterator[Candidate | Step]:
    """Put a set between an input and its pointwise readers, where nothing else connects those."""
    ops = live_ops(fusion)
    readers, outputs = users(ops), {output.value.name for output in fusion.outputs}
    updated = {output.into for output in fusion.outputs}
    starts = {x.name: _forwarded(x, readers, outputs) for x in fusion.inputs if isinstance(x, Tensor)}
    free = {start.name for start in starts.values()}
    parts = UnionFind[str]()
    for op in ops:
        parts.join(x.name for x in (*op.results, *op.tensors) if x.name not in free)
    for name, start in starts.items():
        sharing = {op.out.name: op for op in readers[start.name] if has_trait(op, Trait.ARITHMETIC)}
        count = len({parts.root(reader) for reader in sharing})
        if count < 2 or not any(axis.kind == "i" for axis in start.dims):
            continue
        if name in updated:
            yield Step("share-reads", f"left the readers of {name} apart: it is updated in place", fired=False)
            continue
        editor = Editor(fusion)
        shared = editor.add("set", x=start)
        for op in sharing.values():
            args = {key: shared if arg == start else arg for key, arg in op.args.items()}
            editor.replace(op, [*editor.ops, op._replace(args=args)])
        message = f"{count} parts that had only {name} in common now read {shared.name} = set({start.name})"
        yield Candidate(editor, [Step("share-reads", message, next(iter(sharing.values())).line)], name)
