"""One whole bisection: from the user's options to its record."""

import os
from pathlib import Path

from fuseir.diagnostics import FuseirError, note
from fuseir.probe.devices.gpu import has_gpu
from fuseir.probe.journal import Journal
from fuseir.probe.programs import file_state, programs_in
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.records import Bisection, Boundary
from fuseir.releases.clone import Clone, open_clone
from fuseir.releases.install import download_megabytes, size_text
from fuseir.releases.release import require_linux
from fuseir.releases.spec import Choice, choose, choose_range, left_out
from fuseir.workflows.bisect import commits, stepping
from fuseir.workflows.bisect.behaviour import Question, judge
from fuseir.workflows.bisect.prober import Prober
from fuseir.workflows.coverage import require_reference, say_by_chance
from fuseir.workflows.loading import load
from fuseir.workflows.options import Listener, Probing, Searching, Selection, located_in
from fuseir.workflows.placement import TO_CHECK_VALUES, as_asked, device_of, is_cpu, probes_run_here, with_values
from fuseir.workflows.replay import as_filed, other_hardware
from fuseir.workflows.room import require_room


def bisect(
    selection: Selection,
    versions: str,
    probing: Probing,
    searching: Searching,
    listener: Listener,
    regress: str = "error",
    threshold: float = 10,
    everything: bool = False,
    diff: bool = False,
    source: str | os.PathLike[str] | None = None,
) -> Bisection:
    """Find the releases among `versions` at which a fusion's behaviour, or a command's, changed.

    With `source`, a clone of nvFuser, it also ranks the commits of each change.
    """
    _, command, jobs, fresh = searching
    if diff and command is not None:
        raise FuseirError("bad-usage", "--diff needs a fusion, and --command has none")
    clone = None if source is None else open_clone(source)
    probing, question, trial = _set_up(selection, probing, searching, listener, regress, threshold)
    device, limits = device_of(probing), probing.limits()
    compare = regress == "mismatch" and device.has_values
    choices, without_wheel = _choices(versions, listener)
    unlisted = left_out(choices, listener.tell) if "," in versions else []
    builds = [choice for choice in (choices[0], choices[-1]) if not isinstance(choice, Path)]
    # Said now, so that the user can fetch them while the search runs.
    if clone and (lack := commits.missing(clone, {build.name: build.commit for build in builds})):
        listener.tell(lack)
    if regress == "slower" and jobs > 1:
        listener.tell(note("one-job", "times are measured one release at a time, whatever --jobs says"))
        jobs = 1
    files = [selection.inputs] if selection.inputs else []
    files += [] if command is None else [Path(selection.file), *programs_in(command)]
    journal = Journal.of("bisect", Path(selection.file).absolute(), command, device, fresh=fresh, say=listener.tell)
    with Probes(probing.executor, journal, listener.notify, listener.in_passing) as probes:
        probes.require(device)
        megabytes = download_megabytes(choice for choice in choices if not isinstance(choice, Path))
        download = f"; only those that are probed are installed, at most {size_text(megabytes)} to download"
        listener.notify(f"{len(choices)} releases{download if megabytes and not probes.cluster else ''}")
        prober = Prober(probes, device, limits, trial, command, regress, list(map(file_state, files)), listener)
        history = prober.search(choices, question, jobs, everything)
        if command is not None or device.is_hardware:
            journal.discard()
        is_direct = trial is not None and (trial.api or trial.fusion.api) == "direct"
        found = history.record(without_wheel, is_direct, unlisted)._replace(on=str(probing.on), compared=compare)
        if diff:
            pairs = zip(found.changes, history.changes, strict=True)
            found = found._replace(
                changes=tuple(prober.with_diff(one, choices[a], choices[b]) for one, (a, b) in pairs)
            )
        if clone:
            sides = ([(choices[at], history.probes[at].outcome) for at in pair] for pair in history.changes)
            ranked = zip(found.changes, sides, strict=True)
            found = found._replace(changes=tuple(commits.with_suspects(*one, clone, prober, jobs) for one in ranked))
    if clone:
        found = _with_git_bisect(found, clone, selection, probing, question, command, listener)
    if trial and device.is_hardware and found.tested:
        listener.say(other_hardware(trial.fusion, found.device), selection.source)
    is_rewritten = trial and trial.fusion.stage == "script" and regress == "error"
    if is_rewritten and not any(probe.outcome.failed for probe in history.probes.values()):
        message = "each probe ran the fusion as fuseir writes it; --command 'python FILE' runs the script itself"
        listener.tell(note("rewritten-script", message))
    return found


def _with_git_bisect(
    found: Bisection,
    clone: Clone,
    selection: Selection,
    probing: Probing,
    question: Question,
    command: str | None,
    listener: Listener,
) -> Bisection:
    def line(change: Boundary) -> str | None:
        has_commits = change.commits and change.before.commit != change.after.commit
        return stepping.git_bisect_line(change, clone, selection, probing, question, command) if has_commits else None

    changes = tuple(change._replace(git_bisect=line(change)) for change in found.changes)
    if command is None and any(change.git_bisect for change in changes) and (wanted := stepping.unsaved(selection)):
        listener.tell(note("save-first", f"the `git bisect` line reads files, so first save {wanted}"))
    return found._replace(changes=changes)


def place_build(
    selection: Selection,
    build: str,
    states: tuple[str, str],
    probing: Probing,
    searching: Searching,
    listener: Listener,
    regress: str,
    source: str | None,
) -> stepping.Verdict:
    """One step of `git bisect`: whether a build is in the old or the new of two states."""
    clone = None if source is None else open_clone(source)
    probing, question, trial = _set_up(selection, probing, searching, listener, regress, 0)
    stepping.require_states(question, *states)
    choice, device = choose(build, listener.tell), device_of(probing)
    with Probes(probing.executor, None, listener.notify, listener.in_passing) as probes:
        if clone:
            commits.require_built_from_head(clone, probes.obtain(choice))
        probes.require(device)
        prober = Prober(probes, device, probing.limits(), trial, searching.command, regress, [], listener)
        outcome = prober.probe(choice).outcome
    behaviour = judge(question, {0: outcome}, 0)[0]
    listener.notify(", ".join(filter(None, [f"{build}: {behaviour.value}", behaviour.detail])))
    return stepping.verdict(question, outcome, behaviour, *states)


def require_conclusion(found: Bisection) -> None:
    """Raise unless enough releases were tested for a lack of changes to mean anything."""
    if len(found.tested) < 2:
        raise FuseirError("untestable", f"only {len(found.tested)} of the releases could be tested")


def _placed(probing: Probing, regress: str, listener: Listener) -> Probing:
    """The options with the device that the question needs."""
    if regress == "mismatch":
        return with_values(probing, "--regress mismatch needs values", listener)
    probing = probing._replace(on=as_asked(probing).on or ("gpu" if regress == "slower" else "compile"))
    if regress == "slower":
        why = "only a GPU has times, and how long a kernel takes on the CPU says nothing of them"
        if not device_of(probing).is_hardware:
            raise FuseirError("bad-usage", f"--regress slower needs `--on gpu`: {why}")
        if probes_run_here(probing) and not has_gpu():
            raise FuseirError("no-gpu", f"--regress slower needs a GPU, and this machine has none: {why}")
    return probing


def _question(regress: str, threshold: float, searching: Searching) -> Question:
    for flag, value in (("--match", searching.match), ("--command", searching.command)):
        if value is not None and regress != "error":
            raise FuseirError("bad-usage", f"{flag} goes with `--regress error` only")
        if value is not None and not value.strip():
            raise FuseirError("bad-usage", f"{flag} is empty")
    if not 0 <= threshold < float("inf"):
        raise FuseirError("bad-usage", "--threshold must be 0 or more")
    return Question(regress, searching.pattern(), threshold / 100, by_exit_code=searching.command is not None)


def _choices(versions: str, listener: Listener) -> tuple[list[Choice], list[str]]:
    """What can be installed, and the names of the builds that have no wheel."""
    chosen = choose_range(versions, listener.tell)
    installable = [choice for choice in chosen if isinstance(choice, Path) or choice.pythons]
    if len(installable) < 2:
        raise FuseirError("bad-release", f"a bisection needs two releases, and {versions!r} holds {len(installable)}")
    return installable, [choice.name for choice in chosen if choice not in installable]


def _set_up(
    selection: Selection, probing: Probing, searching: Searching, listener: Listener, regress: str, threshold: float
) -> tuple[Probing, Question, Trial | None]:
    """Settle the device and the question, and load the fusion unless there is a command."""
    probing = _placed(probing, regress, listener)
    compare = regress == "mismatch" and device_of(probing).has_values
    question, limits = _question(regress, threshold, searching), probing.limits()
    require_linux()
    trial = load(selection, listener).trial(probing.api, listener) if searching.command is None else None
    if trial:
        probing = as_filed(probing, trial.fusion, selection.source, listener, release=False)
        with located_in(selection.file):
            if is_cpu(device_of(probing)):
                require_room(trial.given, probing, compare)
            if compare:
                require_reference(trial, limits, listener)
                say_by_chance(trial.fusion, selection.source, listener)
    if regress == "mismatch" and not compare:
        message = f"only the outputs' shapes and dtypes are compared, and not their values: {TO_CHECK_VALUES}"
        listener.tell(note("shapes-only", message))
    return probing, question, trial
