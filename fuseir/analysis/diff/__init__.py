"""Compares two fusions by structure: blind to numbering, to spelling and to the order of independent statements."""

from collections.abc import Iterator
from itertools import chain, islice

from fuseir.analysis.diff import boundary
from fuseir.analysis.diff.compare import Comparison
from fuseir.analysis.diff.graph import Graph
from fuseir.analysis.diff.matching import match
from fuseir.analysis.updates import unseen_update
from fuseir.analysis.validate import assumption_code
from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.ir import Fusion
from fuseir.ir.graph import is_printed
from fuseir.ops import OPAQUE
from fuseir.ops.brief import brief
from fuseir.words import listing


def diff(a: Fusion, b: Fusion, names: tuple[str, str] = ("A", "B"), one_compilation: bool = False) -> Difference:
    """What changed from `a` to `b`. `names` stand for the two in messages.

    With `one_compilation`, they are two of its stages. One release printed both, so another spelling is a change too.
    """
    mixed = is_printed(a) != is_printed(b)
    graphs = []
    for fusion, name in zip((a, b), names, strict=True):
        try:
            # A dump shows only the ops that lead to an output.
            graphs.append(Graph(fusion, only_live=mixed))
        except FuseirError as failure:
            failure.source = name
            raise
    found = Comparison(graphs[0], graphs[1], match(graphs[0], graphs[1], one_compilation), mixed, one_compilation)
    found.compare_ops()
    boundary.compare_layouts(found)
    boundary.compare_outputs(found)
    if not mixed:
        boundary.compare_stray_scalars(found)
    boundary.compare_segments(found)
    return Difference(tuple(found.changes), tuple(found.inherited), tuple(_caveats(found, names)), *names)


def _caveats(found: Comparison, names: tuple[str, str]) -> Iterator[Diagnostic]:
    a, b = found.a.graph.fusion, found.b.graph.fusion
    for graph, name in zip((found.a.graph, found.b.graph), names, strict=True):
        for op in graph.ops:
            for arg in op.assumed:
                flag = {"fill": "--fill", "dims": "--permute"}.get(arg)
                message = f"{name} does not show the {arg} of {op.summary}; compared a guess"
                advice = f". Give it with {flag} {op.out.name}=..." if flag else ""
                yield warning(assumption_code(arg), f"{message}, {brief(op.args.get(arg))}{advice}", None, op.out.name)
        if unknown := [op.out.name for op in graph.ops if op.kind == OPAQUE]:
            yield note("compared-as-text", f"unknown ops in {name} were compared by their text: {listing(unknown)}")
    if found.mixed:
        found.unseen["the axes of intermediate tensors"] = None
    if found.unseen:
        message = "only one of the two shows these, so they were not compared"
        yield note("not-compared", f"{message}: {listing([*found.unseen])}")
    if found.respelled:
        message = "one has fmax or fmin where the other has max or min, which counts as the same"
        yield note("not-compared", f"{message}: {listing(found.respelled)}")
    if found.rounded:
        message = "constants differ only past 6 digits, which is all that a script printed by nvFuser keeps"
        yield note("rounded-constant", f"{message}: {listing(found.rounded)}")
    yield from islice(chain(unseen_update(a), unseen_update(b)), 1)
    sizes = [[example and (example.shape, repr(example.value)) for example in fusion.examples] for fusion in (a, b)]
    if all(sizes) and sizes[0] != sizes[1]:
        yield note("not-compared", "the two come with different example inputs, which are not part of the structure")
