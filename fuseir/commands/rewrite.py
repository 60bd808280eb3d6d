from typing import Annotated

import typer

from fuseir.commands import options, writing
from fuseir.diagnostics import FuseirError, first_error
from fuseir.files import refuse_to_overwrite
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Selection

_PASSES = "Rewrites"


def rewrite(
    *,
    pad_hoist: Annotated[
        bool,
        typer.Option("--pad-hoist", help="Move pads to the inputs, and turn cats into adds.", rich_help_panel=_PASSES),
    ] = False,
    fix_rfactor: Annotated[
        bool,
        typer.Option("--fix-rfactor", help="Repair shared axes and stray rf flags.", rich_help_panel=_PASSES),
    ] = False,
    insert_sets: Annotated[
        bool,
        typer.Option("--insert-sets", help="Separate outputs that alias by accident.", rich_help_panel=_PASSES),
    ] = False,
    remove_sets: Annotated[
        bool, typer.Option("--remove-sets", help="Take out the sets that nothing needs.", rich_help_panel=_PASSES)
    ] = False,
    format: Annotated[options.FormatChoice, typer.Option(help="What to write.")] = "script",
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each rule that fired, and what stopped each pad.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Compare before and after on torch. Exit 1 if they differ.")
    ] = False,
    on: Annotated[
        options.PlaceChoice | None,
        typer.Option(
            help="Verify with nvFuser too: `compile` counts segments before and after, `gpu` also times them."
        ),
    ] = None,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    nvfuser: options.Nvfuser = None,
    probing: Probing,
    selection: Selection,
) -> None:
    """Rewrite a fusion into one that gives the same results, and write it as a script, IR text or JSON.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir rewrite --pad-hoist > hoisted.py
    """
    from fuseir.workflows import rewrite as workflow

    asked = {"pad-hoist": pad_hoist, "fix-rfactor": fix_rfactor, "insert-sets": insert_sets, "remove-sets": remove_sets}
    rules = [name for name, wanted in asked.items() if wanted]
    if not rules:
        raise FuseirError("bad-usage", f"choose a rewrite: {', '.join(f'--{name}' for name in asked)}")
    format = "json" if as_json else format
    refuse_to_overwrite(output, selection.file, selection.inputs)
    fusion, said = workflow.rewrite(
        selection,
        rules,
        probing,
        Terminal(),
        verify=verify,
        on=on,
        nvfuser=nvfuser,
        explain=explain,
        say_assumptions=format != "script",
    )
    if first_error(said):
        raise typer.Exit(1)
    writing.write_fusion(fusion, selection.source, format, output, probing.api, nvfuser, said)
