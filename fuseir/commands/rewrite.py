import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import FuseirError, first_error
from fuseir.emit.formats import FORMATS
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Selection

_RULES = "Rewrites"
_RULE = (
    "Apply a rule of docs/rules.md, or only at the tensor SITE. Repeat it for several: they run in the order given, "
    "after the rewrites above."
)
_WHERE = (
    "Verify with nvFuser too: `compile` counts segments before and after, `cpu` also checks their values, "
    "and `gpu` also times them."
)


def rewrite(
    *,
    pad_hoist: bool = option("--pad-hoist", "Move pads to the inputs, and turn cats into adds.", False, _RULES),
    fix_rfactor: bool = option("--fix-rfactor", "Repair shared axes and stray rf flags.", False, _RULES),
    insert_sets: bool = option("--insert-sets", "Separate outputs that alias by accident.", False, _RULES),
    remove_sets: bool = option("--remove-sets", "Take out the sets that nothing needs.", False, _RULES),
    rules: list[str] | None = option("--rule NAME[=SITE]", _RULE, None, _RULES),
    format: options.Format = "script",
    explain: bool = option("--explain", "Show each rule that fired, and what held it back.", False),
    verify: bool = option("--verify", "Compare before and after on torch. Exit 1 if they differ.", False),
    on: options.PlaceChoice | None = option("--on", _WHERE),
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    nvfuser: options.Nvfuser = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Rewrite a fusion into one that gives the same results, and write it in any format of `emit`.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir rewrite --pad-hoist > hoisted.py
    """
    from fuseir.workflows import rewrite as workflow

    asked = {"pad-hoist": pad_hoist, "fix-rfactor": fix_rfactor, "insert-sets": insert_sets, "remove-sets": remove_sets}
    flags = [name for name, wanted in asked.items() if wanted]
    if not flags and not rules:
        raise FuseirError("bad-usage", f"choose a rewrite: {', '.join(f'--{name}' for name in asked)}, --rule NAME")
    format, probing = "json" if as_json else format, probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize)
    with Terminal() as terminal:
        is_program = FORMATS[format].is_program
        (fusion, source, tensors), said = workflow.rewrite(
            selection, flags, probing, terminal, verify, explain, not is_program, rules or ()
        )
    if first_error(said):
        raise typer.Exit(1)
    values = {"tensors": tensors, "tensors_file": selection.inputs if selection.segment is None else None}
    writing.write_fusion(fusion, source, format, output, api=probing.api, release=nvfuser, diagnostics=said, **values)
