import sys
from collections.abc import Sequence
from typing import Any

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import FuseirError
from fuseir.report.terminal import Terminal, is_coloured
from fuseir.workflows.options import Executing, Probing, Selection

_RELEASES = "Give it twice, to compare what two releases make of A."
_WHERE = "Where the two releases run. The default is `compile`; `cpu` and `gpu` also check their values."


def _for_each(flag: str, numbers: Sequence[Any] | None) -> Sequence[Any]:
    if numbers and len(numbers) > 2:
        raise FuseirError("bad-usage", f"give {flag} once for both fusions, or twice: first for A, then for B")
    return (numbers[0], numbers[-1]) if numbers else (None, None)


def diff(
    *,
    a: str = options.argument("A", options.ANY_FILE, "-"),
    b: str | None = options.argument("[B]", "Another. Without it, two stages of A are compared."),
    everything: bool = option("--all", "Also list what follows from a change, such as sizes downstream.", False),
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    fusion: list[str] | None = option("--fusion N|NAME", "Which fusion: once for both, or once for each."),
    segment: list[int] | None = option("--segment N", "Take one segment: once for both, or once for each."),
    nvfuser: list[str] | None = option("--nvfuser RELEASE|PYTHON", _RELEASES),
    on: options.DeviceChoice | None = option("--on", _WHERE),
    sanitize: options.Sanitize = False,
    probing: Probing,
    inputs: options.InputsPath = None,
    shape: options.Shapes = None,
    fill: options.Fills = None,
    permute: options.Permutations = None,
    alias: options.Aliases = None,
    executing: Executing,
) -> None:
    """Compare two fusions by structure, blind to numbering. Exit 0 if they are the same, and 1 if not.

    --fill, --permute, --alias and --shape apply to both dumps, or to one as in --fill b:T3=1.

    Example: fuseir diff model.log --fusion 0 --fusion 2
    """
    from fuseir.report.diff import diff_text
    from fuseir.workflows import diff as workflow

    fusions, segments = _for_each("--fusion", fusion), _for_each("--segment", segment)
    first, second = (
        Selection(file, fusions[side], segments[side], inputs, shape, fill, permute, alias, executing)
        for side, file in enumerate((a, a if b is None else b))
    )
    other, probing = None if b is None and first == second else second, probing._replace(on=on, sanitize=sanitize)
    with Terminal() as terminal:
        difference = workflow.diff(first, other, probing, terminal, nvfuser)
    text = diff_text(difference, everything, output is None and is_coloured(sys.stdout))
    writing.write_report(as_json, difference.to_json(), text, output)
    if not difference.same:
        raise typer.Exit(1)
