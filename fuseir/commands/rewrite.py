from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, running, writing
from fuseir.commands.emit import write_script
from fuseir.commands.run import On
from fuseir.diagnostics import Diagnostic, FuseirError, error, note, warning
from fuseir.report.terminal import say
from fuseir.words import count

if TYPE_CHECKING:
    from fuseir.ir import Fusion
    from fuseir.probe.device import Device
    from fuseir.probe.outcome import Outcome
    from fuseir.probe.runner import Limits

_PASSES = "Rewrites"


class Format(str, Enum):
    script = "script"
    ir = "ir"
    json = "json"


def _verify_values(loaded: loading.Loaded, after: "Fusion") -> Diagnostic:
    from fuseir.analysis.reference.compare import depends_on_chance
    from fuseir.analysis.reference.verify import verify

    verdict = verify(loaded.fusion, after, loaded.tensors)
    if verdict.difference:
        return error("values-changed", f"the rewrite changed a result: {verdict.difference}")
    chance = "; outputs that depend on chance were compared in shape only" * any(depends_on_chance(after))
    return note(
        "verified", f"torch gives the same values before and after, with: {', '.join(verdict.compared)}{chance}"
    )


def _summary(outcome: "Outcome") -> str:
    if outcome.failed:
        return f"{outcome.kind} ({outcome.signature})"
    schedulers = [segment.scheduler for segment in outcome.segments]
    listed = ", ".join(schedulers[:8]) + ", ..." * (len(schedulers) > 8)
    time = f" in {1000 * outcome.milliseconds[0]:.1f} µs" if outcome.milliseconds else ""
    return f"{count(len(schedulers), 'segment')} ({listed}){time}"


def _verify_segments(
    loaded: loading.Loaded,
    after: "Fusion",
    api: options.ApiChoice,
    nvfuser: str | None,
    device: "Device",
    limits: "Limits",
) -> Diagnostic:
    from fuseir.analysis.sizes import solve
    from fuseir.analysis.validate import usable
    from fuseir.probe.device import require_device
    from fuseir.probe.runner import Runner
    from fuseir.probe.trial import Trial

    require_device(device)
    release = running.release(nvfuser)
    outcomes = []
    examples = solve(usable(loaded.fusion)).examples
    with Runner(release, device, limits) as runner:
        for fusion in (usable(one._replace(examples=examples)) for one in (loaded.fusion, after)):
            trial = Trial(fusion, solve(fusion), None if api is options.ApiChoice.auto else api.value, loaded.tensors)
            outcomes.append(trial.run(runner, compare=device.kind == "gpu", timed=device.kind == "gpu").outcome)
            if outcomes[-1].kind == "unavailable":
                raise FuseirError("unavailable", outcomes[-1].message)
    old, new = outcomes
    level = note if not new.failed else warning if old.failed else error
    return level("segments", f"nvFuser {release.name} on {new.device}: {_summary(old)} before, {_summary(new)} after")


def _write(
    loaded: loading.Loaded,
    format: Format,
    api: options.ApiChoice,
    nvfuser: str | None,
    said: list[Diagnostic],
    output: Path | None,
) -> None:
    if format is Format.script:
        write_script(loaded.fusion, loaded.source, api, output, nvfuser)
    elif format is Format.json:
        from fuseir.emit.json import json_pieces

        writing.write(json_pieces([loaded.fusion], said), output)
    else:
        from fuseir.emit.text import emit_text, losses

        say(losses(loaded.fusion), loaded.source)
        writing.write(emit_text(loaded.fusion), output)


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
    format: Annotated[Format, typer.Option(help="What to write.")] = Format.script,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each rule that fired, and what stopped each pad.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Compare before and after on torch. Exit 1 if they differ.")
    ] = False,
    on: Annotated[
        On | None,
        typer.Option(
            help="Verify with nvFuser too: `compile` counts segments before and after, `gpu` also times them."
        ),
    ] = None,
    api: options.Api = options.ApiChoice.auto,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    nvfuser: running.Nvfuser = None,
    probing: running.Probing,
    selection: options.Selection,
) -> None:
    """Rewrite a fusion into one that gives the same results, and write it as a script, IR text or JSON.

    Example: NVFUSER_DUMP=segmented_fusion python model.py | fuseir rewrite --pad-hoist > hoisted.py
    """
    from fuseir.analysis.validate import assumptions, usable
    from fuseir.rewrite import driver

    chosen = {
        "pad-hoist": pad_hoist,
        "fix-rfactor": fix_rfactor,
        "insert-sets": insert_sets,
        "remove-sets": remove_sets,
    }
    passes = [name for name, wanted in chosen.items() if wanted]
    if not passes:
        raise FuseirError("bad-usage", f"choose a rewrite: {', '.join(f'--{name}' for name in chosen)}")
    if (nvfuser or probing.gpu) and on is On.torch:
        raise FuseirError("bad-usage", "--nvfuser and --gpu go with `--on compile` or `--on gpu`")
    on = on or (On.compile if nvfuser or probing.gpu else On.torch if verify else None)
    device = None
    if on in (On.compile, On.gpu):
        from fuseir.probe.device import choose_device

        device = choose_device(on.value, probing.gpu), probing.limits()
    format = Format.json if as_json else format
    writing.refuse_to_overwrite(output, selection.file, selection.inputs)
    loaded = loading.load(selection)
    said: list[Diagnostic] = []

    def tell(found: Diagnostic) -> None:
        said.append(found)
        say([found], loaded.source)
        if found.severity == "error":
            raise typer.Exit(1)

    with errors.located_in(selection.file):
        result = driver.rewrite(loaded.fusion, passes)
        for step in result.steps if explain else ():
            tell(note(step.rule, step.message, step.line))
        if not result.changed:
            tell(
                note("unchanged", "nothing was rewritten" + "; --explain says why" * bool(result.steps and not explain))
            )
        if on is not None and format is not Format.script:
            # The verdict rests on these, and only a script would say them.
            from fuseir.analysis.sizes import solve

            say([*assumptions(loaded.fusion), *solve(usable(loaded.fusion)).diagnostics], loaded.source)
        if on is not None:
            tell(_verify_values(loaded, result.fusion))
        if device is not None:
            tell(_verify_segments(loaded, result.fusion, api, nvfuser, *device))
    _write(loaded._replace(fusion=result.fusion), format, api, nvfuser, said, output)
