"""Eager PyTorch that computes what a fusion computes, with neither nvFuser nor fuseir."""

import re

from fuseir.analysis.caveats import prepare
from fuseir.analysis.reference.inputs import input_code
from fuseir.analysis.validate import assumptions
from fuseir.emit.eager.function import ANY_DEVICE, eager_function
from fuseir.emit.formats import Request
from fuseir.emit.script import note_lines
from fuseir.emit.values import own_inputs
from fuseir.ir import Fusion


def write(fusion: Fusion, request: Request) -> str:
    """A module with `fusion`, which returns a list, and `inputs` for it."""
    given = prepare(fusion, request.say)
    function = eager_function(given, "fusion")
    request.say(function.caveats)
    examples = given.sizes.examples
    inputs = own_inputs(examples, request) or ["inputs = [", *(f"    {input_code(one)}," for one in examples), "]"]
    lines = [
        *note_lines([*assumptions(given.fusion), *given.sizes.diagnostics, *function.caveats]),
        "import torch",
        *(f"\n\n{source}" for source in function.definitions),
        "",
        "",
        f"device = {ANY_DEVICE}",
        "torch.manual_seed(0)",
        *(re.sub(r'\b(device|map_location)="cuda"', r"\1=device", line) for line in inputs),
        "",
        'if __name__ == "__main__":',
        '    print(*fusion(*inputs), sep="\\n")',
    ]
    return "\n".join(lines) + "\n"
