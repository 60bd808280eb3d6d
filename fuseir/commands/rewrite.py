from pathlib import Path

import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import FuseirError, first_error, note, warning
from fuseir.emit.formats import FORMATS
from fuseir.report.terminal import Terminal
from fuseir.tunings import Tuning
from fuseir.workflows.options import TUNING_SECONDS, Budget, Probing, Selection

_RULES, _TUNING = "Rewrites", "Tuning"
_TUNE = (
    "Search the rules and nvFuser's options for the fastest form that is right. "
    "It runs on the GPU, or with none on the CPU, where it can only estimate."
)
_SECONDS = f"How long to search. The default is {TUNING_SECONDS}."
_JOBS = (
    "How many candidates to compile at once. The default is one for each core, up to 16, or each thread of a cluster."
)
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
    tune: bool = option("--tune", _TUNE, False, _TUNING),
    seconds: float | None = option("--seconds N", _SECONDS, None, _TUNING),
    jobs: int | None = option("--jobs -j", _JOBS, None, _TUNING, min=1),
    scheduler: options.Scheduler = None,
    fresh: bool = option("--fresh", "Forget the results of earlier runs.", False, _TUNING),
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
    probing = probing._replace(on=on, nvfuser=nvfuser, sanitize=sanitize)
    if tune:
        if flags or rules or explain:
            raise FuseirError("bad-usage", "--tune chooses the rewrites itself, and its table shows them")
        budget = Budget(TUNING_SECONDS if seconds is None else seconds, jobs, fresh)
        return _tune(selection, probing, budget, scheduler, format, as_json, output)
    if seconds is not None or jobs is not None or scheduler is not None or fresh:
        raise FuseirError("bad-usage", "--seconds, --jobs, --scheduler and --fresh go with --tune")
    if not flags and not rules:
        raise FuseirError(
            "bad-usage", f"choose a rewrite: {', '.join(f'--{name}' for name in asked)}, --rule NAME, --tune"
        )
    format = "json" if as_json else format
    with Terminal() as terminal:
        is_program = FORMATS[format].is_program
        (fusion, source, tensors), said = workflow.rewrite(
            selection, flags, probing, terminal, verify, explain, not is_program, rules or ()
        )
    if first_error(said):
        raise typer.Exit(1)
    values = {"tensors": tensors, "tensors_file": selection.inputs if selection.segment is None else None}
    writing.write_fusion(fusion, source, format, output, api=probing.api, release=nvfuser, diagnostics=said, **values)
    terminal.say(said[-1:], source)


def _tune(
    selection: Selection,
    probing: Probing,
    budget: Budget,
    scheduler: str | None,
    format: str,
    as_json: bool,
    output: Path | None,
) -> None:
    from fuseir.report.tune import tuning_json, tuning_line, tuning_table
    from fuseir.workflows.placement import scheduled
    from fuseir.workflows.tune.options import OPTIONS
    from fuseir.workflows.tune.tuning import tune, usual_jobs

    def deliver(found: Tuning) -> None:
        choices = {"api": found.api, "release": found.label, "tensors": found.inputs}
        file = selection.inputs if selection.segment is None else None
        text = writing.fusion_text(found.fusion, selection.source, format, output, tensors_file=file, **choices)
        if output is not None:
            writing.write(text, output)
        added = {} if format == "script" else {"format": format, "text": text}
        writing.write_report(as_json, tuning_json(found) | added, text if output is None else "")
        steps = found.candidates[found.chosen].steps
        if format == "ir" and (lost := [step for step in steps if step in OPTIONS]):
            terminal.tell(warning("options-dropped", f"IR text can't hold options: run it with {' '.join(lost)}"))
        terminal.notify(tuning_table(found).rstrip("\n"))
        terminal.say([note("rewritten" if steps else "unchanged", tuning_line(found))], selection.source)

    with Terminal() as terminal, scheduled(probing, scheduler, budget.jobs, terminal, usual_jobs()) as (probing, jobs):
        deliver(found := tune(selection, probing, budget._replace(jobs=jobs), terminal, output, deliver))
    if found.candidates[found.chosen].outcome != "ok":
        raise typer.Exit(1)
