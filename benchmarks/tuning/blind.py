"""The candidates of a search that knows nothing of the fusion: each makes one change."""

from collections.abc import Iterator

import fuseir
from fuseir.analysis.validate import validate
from fuseir.ir import Tensor
from fuseir.rewrite.driver import rewrite
from fuseir.rewrite.kernels.dataflow import Dataflow
from fuseir.rewrite.kernels.edits import Cutter
from fuseir.workflows.tune.options import with_option

PLACES = 14
NO_RESIZE = "NVFUSER_DISABLE=resize_scheduler"


def cut_at(flow: Dataflow, tensor: Tensor) -> fuseir.Fusion:
    editor = Cutter(flow)
    editor.redirect(flow.readers(tensor), {tensor.name: editor.add("segment_set", x=tensor)})
    return editor.finish()


def candidates(fusion: fuseir.Fusion) -> Iterator[tuple[str, fuseir.Fusion]]:
    """Hoisting, no resize scheduler, and a `segment_set` at each of some places spread evenly over the ops."""
    if (hoisted := rewrite(fusion, ["pad-hoist"])).changed:
        yield "pad-hoist", hoisted.fusion
    if any(op.kind in ("pad", "slice") for op in fusion.ops):
        yield NO_RESIZE, with_option(fusion, NO_RESIZE)
    flow = Dataflow(validate(fusion))
    inner = [x for op in flow.ops for x in op.results if flow.readers(x) and not flow.is_cat_part(x)]
    count = min(PLACES, len(inner))
    for tensor in (inner[(2 * place + 1) * len(inner) // (2 * count)] for place in range(count)):
        yield f"a cut after {tensor.name}", cut_at(flow, tensor)
