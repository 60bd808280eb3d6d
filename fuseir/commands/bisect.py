import typer

from fuseir.commands import options, writing
from fuseir.commands.options import option
from fuseir.diagnostics import FuseirError
from fuseir.report.terminal import Terminal
from fuseir.workflows.options import Probing, Searching, Selection
from fuseir.workflows.placement import scheduled

_WHERE = "Where to run. The default is `compile`; for `--regress slower` `gpu`; for `mismatch` `gpu`, or else `cpu`."
_COMMAND = "Run this in each release, in place of FILE. Exit 0 is good, 125 skips."
_SOURCE = "A clone of nvFuser, which is only read. Ranks the commits of each change, and gives a `git bisect run` line."
_OLD = "With --new, test the one build in --versions, for `git bisect`: exit 0 if it does this, and 125 if neither."


def bisect(
    *,
    context: typer.Context,
    versions: str = option("--versions A..B|A,B,C", "A range or a list of releases.", ...),
    on: options.DeviceChoice | None = option("--on", _WHERE),
    regress: options.RegressChoice = option("--regress", "The behaviour whose changes to find.", "error"),
    match: str | None = option("--match REGEX", "Count only failures that match, and skip the others."),
    threshold: float = option("--threshold PERCENT", "The least change of time that `--regress slower` counts.", 10),
    command: str | None = option("--command LINE", _COMMAND),
    everything: bool = option("--all", "Try every release.", False),
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    fresh: options.Fresh = False,
    diff: bool = option("--diff", "Show how the compiled fusion differs at each change.", False),
    source: str | None = option("--source PATH", _SOURCE),
    old: str | None = option("--old STATE", _OLD),
    new: str | None = option("--new STATE", "With --old: exit 1 if the build does this."),
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    sanitize: options.Sanitize = False,
    probing: Probing,
    selection: Selection,
) -> None:
    """Find the nvFuser releases at which a fusion's behaviour changed.

    Example: fuseir bisect repro.py --versions 0.2.3..latest
    """
    from fuseir.report.bisect import bisection_json, bisection_markdown
    from fuseir.workflows.bisect import bisection

    probing = probing._replace(on=on, sanitize=sanitize)
    if old is not None or new is not None:
        from fuseir.workflows.bisect.stepping import EXIT_STATUS

        if old is None or new is None or everything or diff:
            raise FuseirError("bad-usage", "--old and --new go together, and with neither --all nor --diff")
        with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
            searching = Searching(match, command, jobs, fresh)
            side = bisection.place_build(selection, versions, (old, new), probing, searching, terminal, regress, source)
        writing.write_report(as_json, {"verdict": side}, f"{side}\n", output)
        raise typer.Exit(EXIT_STATUS[side])
    with Terminal() as terminal, scheduled(probing, scheduler, jobs, terminal) as (probing, jobs):
        searching = Searching(match, command, jobs, fresh)
        found = bisection.bisect(
            selection, versions, probing, searching, terminal, regress, threshold, everything, diff, source
        )
    # What `mismatch` runs on by default depends on the machine.
    again = _repeat_command(context, versions, found.releases, found.on if regress == "mismatch" else on)
    writing.write_report(as_json, bisection_json(found, again), bisection_markdown(found, again), output)
    bisection.require_conclusion(found)


def _repeat_command(context: typer.Context, versions: str, names: tuple[str, ...], on: str | None) -> str:
    """The user's command, with releases by their exact names and without what does not affect the result."""
    import shlex

    from fuseir.probe.job import options_for_shell

    is_range = "," not in versions and len(names) > 2
    given = {**context.params, "versions": f"{names[0]}..{names[-1]}" if is_range else ",".join(names), "on": on}
    words = ["fuseir", "bisect", *([given["file"]] if given["file"] != "-" else [])]
    for parameter in context.command.params:
        value = given.get(parameter.name or "")
        plain, default = (getattr(v, "value", v) for v in (value, parameter.default))
        if parameter.name in ("file", "as_json", "output", "fresh", "jobs", "scheduler") or plain in (default, None):
            continue
        for item in plain if isinstance(plain, list | tuple) else [plain]:
            words += [parameter.opts[0]] if item is True else [parameter.opts[0], str(item)]
    return " ".join([*options_for_shell(), shlex.join(words)])
