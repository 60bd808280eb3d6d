"""The user's own input values, as statements of a program that needs them."""

import json
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fuseir.analysis.reference.inputs import input_code
from fuseir.diagnostics import note, warning
from fuseir.emit.formats import Request
from fuseir.ir import Example
from fuseir.ops.spec import torch

_MOST_SPELLED = 1024
"""Elements of all the inputs together."""


def own_inputs(examples: Sequence[Example], request: Request) -> list[str] | None:
    """Statements that make `inputs` with the user's values. None if there are none, or if they cannot be carried."""
    if request.tensors is None:
        return None
    tensors = [x for x in request.tensors if isinstance(x, torch.Tensor)]
    if sum(x.numel() for x in tensors) <= _MOST_SPELLED and all("_x2" not in str(x.dtype) for x in tensors):
        listed = (line for one, x in zip(examples, request.tensors, strict=True) for line in _spelled(one, x))
        return ["inputs = [", *listed, "]"]
    if request.tensors_file is None:
        message = "the input values are too many to spell out, and no file holds them; random ones stand in for them"
        request.say([warning("values-dropped", message)])
        return None
    request.say([note("loads-values", f"it loads its inputs from {request.tensors_file}")])
    return _loading(examples, request.tensors_file, request.path)


def _spelled(example: Example, x: Any) -> list[str]:
    if example.shape is not None:
        example = example._replace(data=tuple(x.flatten().tolist()), bounds=None, pattern=None)
    indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    code = f"{input_code(example)},"
    return textwrap.wrap(code, 108, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def _loading(examples: Sequence[Example], file: Path, program: Path | None) -> list[str]:
    """Load a file in any form that `--inputs` takes. One beside the program is found wherever the two are moved."""
    path = json.dumps(os.fspath(file.absolute()), ensure_ascii=False)
    lines = []
    if program is not None and program.absolute().parent == file.absolute().parent:
        lines = ["from pathlib import Path", ""]
        path = f"Path(__file__).with_name({json.dumps(file.name, ensure_ascii=False)})"
    held = torch.load(file, map_location="cpu", weights_only=True)
    key = '["inputs"]' if isinstance(held, dict) else ""
    lines.append(f'inputs = list(torch.load({path}, map_location="cuda", weights_only=True){key})')
    if any(isinstance(entry, list | tuple) for entry in (held["inputs"] if key else held)):
        lines.append("inputs = [x for one in inputs for x in (one if isinstance(one, (list, tuple)) else [one])]")
    return lines + [f"inputs[{at}] = inputs[{at}].cpu()" for at, one in enumerate(examples) if one.device == "cpu"]
