"""One whole reduction: from the user's options to its record, with the best script so far always on disk."""

from pathlib import Path
from typing import Any, NamedTuple

from fuseir.analysis.check.acceptance import require_accepted
from fuseir.analysis.reference.inputs import saved
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import FuseirError, note, warning
from fuseir.emit.executions import omissions
from fuseir.emit.targets import targets_for
from fuseir.files import write_atomically
from fuseir.probe.devices.modelled import modelled_gpu
from fuseir.probe.journal import Journal, digest
from fuseir.probe.pool import shell_release
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.service import Probes
from fuseir.probe.trial import departures
from fuseir.records import Ablation, Files, Progress, Reduction
from fuseir.words import count
from fuseir.workflows.coverage import say_by_chance
from fuseir.workflows.loading import Loaded, load
from fuseir.workflows.options import Listener, Probing, Searching, Selection, located_in, open_release
from fuseir.workflows.placement import OBSTACLES, as_asked, device_of, is_cpu, with_values
from fuseir.workflows.reduce.blaming import blame_reduced, try_options
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.confirm import Confirmed, Passed, first_cases
from fuseir.workflows.reduce.files import choose_files
from fuseir.workflows.reduce.probes import Prober
from fuseir.workflows.reduce.reducer import FLAKY_TRIES, Reduced, Reducer
from fuseir.workflows.reduce.showing import with_check
from fuseir.workflows.reduce.values import Values
from fuseir.workflows.replay import as_filed
from fuseir.workflows.room import require_room


def reduce(
    selection: Selection,
    probing: Probing,
    searching: Searching,
    listener: Listener,
    ablate: bool = False,
    output: Path | None = None,
    report: Path | None = None,
) -> Reduction:
    """Shrink a failing fusion. Its script goes to `output`, or to the cache. The caller writes the `report`.

    With no device named, one that passes on the compile-only device is tried where its values are computed.
    """
    probing, command = as_asked(probing), searching.command
    # Bad options are refused before the file is read.
    searching.pattern(), probing.limits()
    if command is not None and not command.strip():
        raise FuseirError("bad-usage", "--command is empty")
    by_itself = command is not None and not (probing.nvfuser or probing.on or probing.gpu)
    if by_itself and ablate:
        raise FuseirError("bad-usage", "--ablate takes its options from a release: name one with --nvfuser")
    first = probing._replace(on="gpu" if by_itself else probing.on or "compile")
    device_of(first)
    loaded = load(selection, listener)
    task = _Task(selection, loaded, loaded.prepared(listener), searching, by_itself, ablate, output, report)
    try:
        return _reduce_on(first, task, listener)
    except Passed as passed:
        if probing.on is not None or command is not None:
            raise
        second = with_values(probing, "it compiles, so a failure can only be in its values", listener)
        try:
            return _reduce_on(second, task, listener, is_second=True)
        except FuseirError as failure:
            if failure.diagnostic.code not in OBSTACLES:
                raise
            compiled = passed.diagnostic.message.partition(". ")[0]
            message = f"{compiled}, and its values could not be checked: {failure.diagnostic.message}"
            raise FuseirError("no-failure", message) from None


class _Task(NamedTuple):
    """What is to be reduced and how, on whichever device."""

    selection: Selection
    loaded: Loaded
    given: Sized
    searching: Searching
    by_itself: bool
    """The command brings its own nvFuser and device."""
    ablate: bool
    output: Path | None
    report: Path | None


def _reduce_on(probing: Probing, task: _Task, listener: Listener, is_second: bool = False) -> Reduction:
    selection, loaded, given, searching, by_itself, ablate, output, report = task
    (_, command, jobs, fresh), pattern, limits = searching, searching.pattern(), probing.limits()
    # What the header and the calls mean for a probe has been said for the first device.
    news = Listener() if is_second else listener
    device, examples = device_of(probing), given.sizes.examples
    with Probes(probing.executor, notify=listener.notify, progress=listener.in_passing) as probes:
        if not by_itself:
            probes.require(device)
            if is_cpu(device):
                with located_in(loaded.source):
                    require_room(given, probing, compare=command is None)
            probing = as_filed(probing, loaded.fusion, loaded.source, news)
            device = device_of(probing)
        release = shell_release() if by_itself else open_release(probing.nvfuser, listener, probes)
        with located_in(loaded.source):
            require_accepted(loaded.fusion, release.apis)
            # The script's header says where it fails, so that `run` replays it there.
            model = modelled_gpu(device)
            fusion = loaded.fusion._replace(examples=examples, release=None if by_itself else release.label, gpu=model)
            cases = first_cases(fusion, targets_for(fusion, probing.api, release))
        news.say(departures(cases[0].calls, cases[0].target, device), loaded.source)
        if device.has_values and command is None:
            say_by_chance(cases[0].fusion, loaded.source, listener)
        used = [*filter(None, [selection.inputs]), *(programs_in(command) if command else [])]
        states = digest(list(map(file_state, used)), Path.cwd() if command else None)
        journal = Journal.of("reduce", cases[0].key, release.name, device, command, fresh=fresh, say=listener.tell)
        probes.journal, sources = journal, [selection.file, selection.inputs]
        files = choose_files(output, report, journal.path.with_suffix(".py"), sources, loaded.tensors is not None)
        plain = Prober(probes, release, probes.job(release, device, limits, states)._replace(command=command), states)
        watcher = _Watcher(files.script, provenance(probing, command), probes, listener)
        where = "with the command" if by_itself else f"in nvFuser {release.name} ({device})"
        try:
            with probes.threads(jobs) as threads:
                reducer = Reducer(threads, jobs, pattern, watcher.confirmed, watcher.show)
                found = reducer.reduce(cases, _probers(plain, cases[0], loaded.tensors), where, _quick(plain))
                watcher.save(best := found.best)
                ablations = try_options(found, threads, lambda: watcher.show(best)) if ablate else None
                blamed = blame_reduced(found, ablations, jobs, listener)
                if shown := with_check(found):
                    found = found._replace(outcome=shown.outcome)
                    watcher.write(shown.script)
                probes.close()
        except KeyboardInterrupt:
            watcher.interrupted()
            raise
    result = record_of(found, ablations, files, listener)._replace(
        script=watcher.script,
        on=None if by_itself else probing.on,
        sanitize=probing.sanitize,
        checks_itself=shown is not None,
        blame=blamed,
    )
    if command is not None or device.is_hardware or found.is_flaky:
        journal.discard()
    return result


def provenance(probing: Probing, command: str | None) -> str:
    """A comment for a script that was reduced on the CPU, since its header names only the GPU."""
    if not is_cpu(device := device_of(probing)):
        return ""
    again = f" To see it there: fuseir run THIS_FILE --on cpu{' --sanitize' * probing.sanitize}"
    return f"\n# Found with no GPU, on fuseir's {device}.{again if command is None else ''}\n"


def _probers(plain: Prober, case: Case, tensors: list[Any] | None) -> list[Prober]:
    """The ways to run a case, the one that needs least first."""
    if plain.job.command is not None or not plain.job.device.has_values:
        return [plain]
    probers = [plain, plain._replace(compare=True)]
    values = None if tensors is None else Values(case, tensors)
    return probers + [prober._replace(values=values) for prober in probers if values]


def _quick(plain: Prober) -> Prober | None:
    device = plain.job.device.quick() if plain.job.command is None else None
    return plain._replace(job=plain.job._replace(device=device)) if device else None


class _Watcher:
    """Tells of the progress, and keeps the best script on disk."""

    def __init__(self, path: Path, footer: str, probes: Probes, listener: Listener) -> None:
        self._path, self._footer, self._probes, self._listener = path, footer, probes, listener
        self._saved: Case | None = None
        self.script = ""
        """What is on disk."""

    def confirmed(self, found: Confirmed) -> None:
        failure, listener = found.failure, self._listener
        if found.prober.job.command is not None:
            listener.notify(f"keeping scripts for which the command exits {failure.exit_code}")
        if failure.signature is not None:
            listener.notify(f"keeping this {found.outcome.kind}: {failure.signature}")
        if others := [other for other in found.outcome.signatures if other != failure.signature]:
            listener.tell(note("other-failures", f"it also fails with {'; '.join(others)}. --match picks a failure"))
        listener.notify(f"the best script so far is always in {self._path}")

    def show(self, best: Case) -> None:
        # A replay of the journal passes through scripts that are larger than the one on disk.
        if self._probes.counts["run"]:
            self.save(best)
        ops, probes, resumed = best.size.calls, self._probes.total, self._probes.counts["resumed"]
        message = f"{count(ops, 'op')} left, {count(probes, 'probe')} used"
        self._listener.progress(
            Progress(f"{message} ({resumed} from the journal)" if resumed else message, probes, ops)
        )

    def save(self, best: Case) -> None:
        if best is not self._saved:
            self.write(best.script)
            self._saved = best

    def write(self, script: str) -> None:
        self.script = script + self._footer
        write_atomically(self._path, self.script)

    def interrupted(self) -> None:
        kept = f"{self._path} has {self._saved.size.calls} ops; " if self._saved else ""
        self._listener.tell(note("interrupted", f"interrupted; {kept}run the same command to go on from here"))


def flakiness(failed_runs: int, runs: int) -> str:
    return (
        f"The failure is flaky: the result failed in {failed_runs} of {runs} further runs. "
        f"Each candidate got {FLAKY_TRIES} tries, and a smaller script may still exist."
    )


def record_of(found: Reduced, ablations: tuple[Ablation, ...] | None, files: Files, listener: Listener) -> Reduction:
    best, probes, release, values = found.best, found.prober.probes, found.prober.release, found.prober.values
    if values and files.inputs:
        write_atomically(files.inputs, saved(values.inputs_of(best)))
        listener.tell(warning("needs-values", f"the script fails only with the input values in {files.inputs}"))
    if best.settings:
        listener.say(omissions(best.calls, best.target, False))
    if found.is_flaky:
        listener.tell(warning("flaky", flakiness(found.failed_runs, found.runs)))
    if skipped := probes.counts["unavailable"]:
        listener.tell(note("untested", f"{skipped} of the probes could not be run, so a smaller script may exist"))
    if ablations is not None:
        cures = ", ".join(str(ablation) for ablation in ablations if ablation.effect == "gone")
        listener.notify(f"options that make the failure go away: {cures or 'none'}")
    return Reduction(
        script=best.script,
        outcome=found.outcome.kind,
        signature=found.failure.signature,
        message=found.outcome.message,
        exit_code=found.failure.exit_code,
        ops_before=found.start.size.calls,
        ops=best.size.calls,
        probes=probes.total,
        resumed=probes.counts["resumed"],
        unavailable=skipped,
        flaky=found.is_flaky,
        runs=found.runs,
        failed_runs=found.failed_runs,
        nvfuser=release.name if release.version else None,
        commit=release.commit,
        api=best.target.api,
        device=found.outcome.device if release.version else None,
        ablation=ablations,
        files=files if values else files._replace(inputs=None),
        fusion=best.fusion,
        label=release.label if release.stamp else f"{release.name} ({release.label})",
        compared=found.prober.compare,
        environment=tuple(best.settings.items()),
    )
