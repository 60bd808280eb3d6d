import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, running, writing
from fuseir.commands.bisect import On
from fuseir.diagnostics import FuseirError, note, warning
from fuseir.files import write_atomically

if TYPE_CHECKING:
    from fuseir.ir import Fusion
    from fuseir.ops.target import Target
    from fuseir.releases.release import Release
    from fuseir.report.reduce import Files
    from fuseir.workflows.reduce.ablate import Ablation
    from fuseir.workflows.reduce.case import Case
    from fuseir.workflows.reduce.confirm import Confirmed
    from fuseir.workflows.reduce.probes import Ledger
    from fuseir.workflows.reduce.reduction import Reduction


def reduce(
    *,
    on: Annotated[
        On | None, typer.Option(help="Where to run. The default is `compile`. Wrong results need `gpu`.")
    ] = None,
    match: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Of several failures, keep the one that matches.")
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(
            metavar="LINE",
            help="Your own test. It gets a script's path in place of {}, or last. "
            "A smaller script is kept if the test ends as it does for FILE.",
        ),
    ] = None,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also find the nvFuser options that make the failure go away.")
    ] = False,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, help="How many probes to run at once.")] = 1,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget the results of earlier runs.")] = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write the Markdown report here, not beside the script.")
    ] = None,
    nvfuser: running.Nvfuser = None,
    api: options.Api = options.ApiChoice.auto,
    probing: running.Probing,
    selection: options.Selection,
) -> None:
    """Shrink a failing fusion to the smallest script that fails the same way.

    Example: fuseir reduce repro.py --nvfuser 0.2.22 -o small.py
    """
    from concurrent.futures import ThreadPoolExecutor

    from fuseir.probe.device import Device, choose_device, require_device
    from fuseir.probe.runner import Runner
    from fuseir.workflows.reduce import ways
    from fuseir.workflows.reduce.ablate import ablate as try_options
    from fuseir.workflows.reduce.confirm import first_cases
    from fuseir.workflows.reduce.reduction import Reducer

    pattern, limits = running.pattern(match), probing.limits()
    if command is not None and not command.strip():
        raise FuseirError("bad-usage", "--command is empty")
    by_itself = command is not None and not (nvfuser or on or probing.gpu)
    if by_itself and ablate:
        raise FuseirError("bad-usage", "--ablate takes its options from a release: name one with --nvfuser")
    device = Device("gpu") if by_itself else choose_device((on or On.compile).value, probing.gpu)
    writing.refuse_to_overwrite(output, selection.file, selection.inputs)
    loaded = loading.load(selection)
    prepared, _ = loading.prepare(loaded.fusion, loaded.source)
    if not by_itself:
        require_device(device)
    release = ways.no_release() if by_itself else running.release(nvfuser)
    with errors.located_in(loaded.source):
        cases = first_cases(loaded.fusion._replace(examples=prepared.examples), _targets(api, prepared, release))
    ledger = ways.open_ledger(cases[0], release, device, command, selection.inputs, fresh)
    if ledger.journal.damaged_lines:
        running.tell(warning("journal-damaged", f"part of {ledger.journal.path} is unreadable; those probes run again"))
    files = _files(output, report, ledger, [selection.file, selection.inputs], loaded.tensors is not None)
    watcher = _Watcher(files, ledger)

    with contextlib.ExitStack() as stack:
        executor = stack.enter_context(ThreadPoolExecutor(jobs))
        probers, quick = ways.probers_for(
            lambda device: stack.enter_context(Runner(release, device, limits)),
            device,
            ledger,
            command,
            cases[0],
            loaded.tensors,
        )
        stack.callback(executor.shutdown, wait=False, cancel_futures=True)
        where = "with the command" if by_itself else f"in nvFuser {release.name} ({device})"
        try:
            found = Reducer(executor, jobs, pattern, watcher.confirmed, watcher.show).reduce(
                cases, probers, where, quick
            )
            watcher.save(found.best)
            ablations = None
            if ablate:
                ablations = try_options(
                    found.best, found.prober, found.failure, found.tries, executor, lambda: watcher.show(found.best)
                )
        except KeyboardInterrupt:
            watcher.interrupted()
            raise typer.Exit(130) from None
        finally:
            watcher.progress.end_line()
    _finish(found, ablations, files, output, as_json)
    # What a program or a GPU does can change unseen, so only an interrupted run of those is resumed.
    if command is not None or device.kind == "gpu" or found.is_flaky:
        ledger.journal.path.unlink(missing_ok=True)


def _targets(api: options.ApiChoice, fusion: "Fusion", release: "Release") -> list["Target"]:
    """The best first."""
    from fuseir.ops.target import Target

    wanted = fusion.api if api is options.ApiChoice.auto else api.value
    if not release.apis:
        return [loading.target_for(options.ApiChoice(wanted or "auto"), fusion)]
    apis = [release.api(wanted), *(map(release.api, ("legacy", "direct")) if api is options.ApiChoice.auto else ())]
    return [Target(name, release.date) for name in dict.fromkeys(apis)]


def _is_file(path: Path | None) -> bool:
    """Whether it can be written again and again, which standard output, a pipe or a device can't."""
    return path is not None and str(path) != "-" and (path.is_file() or path.is_dir() or not path.exists())


def _files(
    output: Path | None, report: Path | None, ledger: "Ledger", sources: list[str | Path | None], has_values: bool
) -> "Files":
    from fuseir.report.reduce import HEADING, Files

    script = output if output and _is_file(output) else ledger.journal.path.with_suffix(".py")
    if script.is_dir():
        raise FuseirError("cannot-write", f"cannot write {script}: it is a folder")
    beside = script.with_name(f"{script.stem}.report.md")
    files = Files(script, report or beside, script.with_name(f"{script.stem}.inputs.pt"))
    for path in files if has_values else files[:2]:
        writing.refuse_to_overwrite(path, *sources)
        if not path.parent.is_dir():
            raise FuseirError("cannot-write", f"cannot write {path}: there is no folder {path.parent}")
    if files.report.resolve() == script.resolve():
        raise FuseirError("bad-usage", "--report and -o name the same file")
    if report is None and beside.is_file() and not beside.read_bytes().startswith(HEADING.encode()):
        raise FuseirError("would-overwrite", f"{beside} is not an earlier report; name another file with --report")
    if has_values and files.inputs.exists() and not files.report.exists():
        raise FuseirError("would-overwrite", f"{files.inputs} is not from an earlier run; choose another name with -o")
    return files


class _Watcher:
    """Shows the progress, and keeps the best script on disk."""

    def __init__(self, files: "Files", ledger: "Ledger") -> None:
        from fuseir.report.reduce import Progress

        self.progress = Progress()
        self._files, self._ledger = files, ledger
        self._saved: Case | None = None

    def confirmed(self, found: "Confirmed") -> None:
        self.progress.end_line()
        failure = found.failure
        if found.prober.command is not None:
            running.progress(f"keeping scripts for which the command exits {failure.exit_code}")
        if failure.signature is not None:
            running.progress(f"keeping this {found.outcome.kind}: {failure.signature}")
        if others := [other for other in found.outcome.signatures if other != failure.signature]:
            running.tell(note("other-failures", f"it also fails with {'; '.join(others)}. --match picks a failure"))
        running.progress(f"the best script so far is always in {self._files.script}")

    def show(self, best: "Case") -> None:
        # A replay of the journal passes through scripts that are larger than the one on disk.
        if self._ledger.counts["run"]:
            self.save(best)
        self.progress.show(best.size.calls, self._ledger.probes, self._ledger.counts["resumed"])

    def save(self, best: "Case") -> None:
        if best is not self._saved:
            write_atomically(self._files.script, best.script)
            self._saved = best

    def interrupted(self) -> None:
        self.progress.end_line()
        kept = f"{self._files.script} has {self._saved.size.calls} ops; " if self._saved else ""
        running.tell(note("interrupted", f"interrupted; {kept}run the same command to go on from here"))


def _finish(
    found: "Reduction", ablations: list["Ablation"] | None, files: "Files", output: Path | None, as_json: bool
) -> None:
    from fuseir.report.reduce import flakiness, reduction_json, reduction_markdown, setting, summary

    if found.prober.values is not None:
        write_atomically(files.inputs, found.prober.values.saved(found.best))
        running.tell(warning("needs-values", f"the script fails only with the input values in {files.inputs}"))
    writing.write(reduction_markdown(found, ablations, files), files.report)
    if found.is_flaky:
        running.tell(warning("flaky", flakiness(found)))
    if skipped := found.prober.ledger.counts["unavailable"]:
        running.tell(note("untested", f"{skipped} of the probes could not be run, so a smaller script may exist"))
    if ablations is not None:
        cures = ", ".join(setting(ablation) for ablation in ablations if ablation.effect == "gone")
        running.progress(f"options that make the failure go away: {cures or 'none'}")
    running.progress(f"reduced {summary(found)}; the report is in {files.report}")
    if not _is_file(output) and not (as_json and output is None):
        writing.write(found.best.script, output)
    if as_json:
        writing.write_json(reduction_json(found, ablations, files))
