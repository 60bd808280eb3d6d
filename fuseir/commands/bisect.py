from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, running, writing
from fuseir.diagnostics import FuseirError, note, warning

if TYPE_CHECKING:
    from fuseir.probe.device import Device
    from fuseir.probe.runner import Limits
    from fuseir.probe.trial import Trial
    from fuseir.releases.spec import Choice
    from fuseir.workflows.bisect.history import Bisection, Candidate, Probe
    from fuseir.workflows.bisect.probes import Prober
    from fuseir.workflows.bisect.verdicts import Question, Verdict


class On(str, Enum):
    compile = "compile"
    gpu = "gpu"


class Regress(str, Enum):
    error = "error"
    segments = "segments"
    mismatch = "mismatch"
    slower = "slower"


def bisect(
    *,
    context: typer.Context,
    versions: Annotated[str, typer.Option(metavar="A..B|A,B,C", help="A range or a list of releases.")],
    on: Annotated[
        On | None, typer.Option(help="Where to run. The default is `compile`, unless --regress needs a GPU.")
    ] = None,
    regress: Annotated[Regress, typer.Option(help="The behaviour whose changes to find.")] = Regress.error,
    match: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Count only failures that match, and skip the others.")
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(metavar="PERCENT", help="The least change of time that `--regress slower` counts."),
    ] = 10,
    command: Annotated[
        str | None,
        typer.Option(metavar="LINE", help="Run this in each release, in place of FILE. Exit 0 is good, 125 skips."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Try every release.")] = False,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, help="How many probes to run at once.")] = 1,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget the results of earlier runs.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show how the compiled fusion differs at each change.")] = False,
    as_json: options.AsJson = False,
    output: options.OutputPath = None,
    api: options.Api = options.ApiChoice.auto,
    probing: running.Probing,
    selection: options.Selection,
) -> None:
    """Find the nvFuser releases at which a fusion's behaviour changed.

    Example: fuseir bisect repro.py --versions 0.2.3..latest
    """
    from fuseir.probe.device import choose_device, require_device
    from fuseir.probe.journal import Journal
    from fuseir.report.bisect import Context, bisection_json, bisection_markdown
    from fuseir.workflows.bisect.probes import Prober

    writing.refuse_to_overwrite(output, selection.file, selection.inputs)
    needs_gpu = regress in (Regress.mismatch, Regress.slower)
    if needs_gpu and on is On.compile:
        raise FuseirError("bad-usage", f"--regress {regress.value} needs `--on gpu`: only a GPU has values and times")
    if diff and command is not None:
        raise FuseirError("bad-usage", "--diff needs a fusion, and --command has none")
    device = choose_device((on or (On.gpu if needs_gpu else On.compile)).value, probing.gpu)
    question, limits = _question(regress, match, threshold, command), probing.limits()
    subject = _trial(selection, api, regress) if command is None else command
    choices, without_wheel = _choices(versions)
    require_device(device)
    if regress is Regress.slower and jobs > 1:
        running.tell(note("one-job", "times are measured one release at a time, whatever --jobs says"))
        jobs = 1
    journal = Journal.of("bisect", Path(selection.file).absolute(), command, device, fresh=fresh)
    if journal.damaged_lines:
        running.tell(warning("journal-damaged", f"part of {journal.path} is unreadable; those probes run again"))
    _announce(choices)
    files = [Path(path) for path in (selection.inputs, None if command is None else selection.file) if path]
    prober = Prober(choices, subject, regress.value, device, limits, journal, running.progress, files)
    found = _search(choices, prober, question, jobs, everything)
    # What a program or a GPU does can change unseen, so only an interrupted run of those is resumed.
    if command is not None or device.kind == "gpu":
        journal.path.unlink(missing_ok=True)

    direct = not isinstance(subject, str) and (subject.api or subject.fusion.api) == "direct"
    again = _repeat_command(context, versions, [candidate.name for candidate in found.candidates])
    diffs = _diffs(found, choices, subject, device, limits) if diff and not isinstance(subject, str) else {}
    around = Context(again, without_wheel, direct, diffs)
    if as_json:
        writing.write_json(bisection_json(found, around), output)
    else:
        writing.write(bisection_markdown(found, around), output)
    is_rewritten = not isinstance(subject, str) and subject.fusion.stage == "script" and regress is Regress.error
    if is_rewritten and not any(probe.outcome.failed for probe in found.probes.values()):
        message = "each probe ran the fusion as fuseir writes it; --command 'python FILE' runs the script itself"
        running.tell(note("rewritten-script", message))
    if len(found.tested) < 2:
        raise FuseirError("untestable", f"only {len(found.tested)} of the releases could be tested")


def _question(regress: Regress, match: str | None, threshold: float, command: str | None) -> "Question":
    from fuseir.workflows.bisect.verdicts import Question

    for flag, value in (("--match", match), ("--command", command)):
        if value is not None and regress is not Regress.error:
            raise FuseirError("bad-usage", f"{flag} goes with `--regress error` only")
        if value is not None and not value.strip():
            raise FuseirError("bad-usage", f"{flag} is empty")
    if not 0 <= threshold < float("inf"):
        raise FuseirError("bad-usage", "--threshold must be 0 or more")
    return Question(regress.value, running.pattern(match), threshold / 100, by_exit_code=command is not None)


def _trial(selection: options.Selection, api: options.ApiChoice, regress: Regress) -> "Trial":
    loaded = loading.load(selection)
    trial = running.trial(loaded, api)
    if regress is Regress.mismatch:
        with errors.located_in(loaded.source):
            trial.reference()
    return trial


def _choices(versions: str) -> tuple[list["Choice"], list[str]]:
    """What can be installed, and the names of the builds that have no wheel."""
    from fuseir.releases.spec import choose_range

    chosen = choose_range(versions, running.tell)
    usable = [choice for choice in chosen if isinstance(choice, Path) or choice.pythons]
    if len(usable) < 2:
        raise FuseirError("bad-release", f"a bisection needs two releases, and {versions!r} holds {len(usable)}")
    return usable, [choice.name for choice in chosen if choice not in usable]


def _announce(choices: list["Choice"]) -> None:
    from fuseir.releases.install import download_megabytes, size_text

    megabytes = download_megabytes(choice for choice in choices if not isinstance(choice, Path))
    download = f"; only those that are probed are installed, at most {size_text(megabytes)} to download"
    running.progress(f"{len(choices)} releases{download if megabytes else ''}")


def _search(
    choices: list["Choice"], prober: "Prober", question: "Question", jobs: int, everything: bool
) -> "Bisection":
    from concurrent.futures import ThreadPoolExecutor

    from fuseir.report.bisect import result_text
    from fuseir.workflows.bisect.history import bisect as search
    from fuseir.workflows.bisect.probes import candidate

    def show(probed: "Candidate", probe: "Probe", verdict: "Verdict") -> None:
        detail = f", {verdict.detail}" if verdict.detail else ""
        running.progress(f"{probed.name}: {result_text(verdict)}{detail}{' (from the journal)' * probe.resumed}")

    with ThreadPoolExecutor(jobs) as executor:
        try:
            return search(list(map(candidate, choices)), prober, question, executor, jobs, everything, show)
        except KeyboardInterrupt:
            running.tell(note("interrupted", "interrupted; run the same command to go on from here"))
            raise typer.Exit(130) from None
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            prober.close()


def _diffs(
    found: "Bisection", choices: list["Choice"], trial: "Trial", device: "Device", limits: "Limits"
) -> dict[int, str]:
    from fuseir.releases.install import obtain
    from fuseir.report.diff import diff_text
    from fuseir.workflows.diff_releases import diff_printed, printed_by

    diffs = {}
    for change in found.changes:
        try:
            printed = [printed_by(obtain(choices[index]), trial, device, limits) for index in change]
            diffs[change[1]] = diff_text(*diff_printed(printed))
        except FuseirError as failure:
            running.tell(warning(failure.diagnostic.code, f"no diff: {failure.diagnostic.message}"))
    return diffs


def _repeat_command(context: typer.Context, versions: str, names: list[str]) -> str:
    """The user's command, with releases by their exact names and without what does not affect the result."""
    import shlex

    from fuseir.probe.journal import nvfuser_settings

    is_range = "," not in versions and len(names) > 2
    given = {**context.params, "versions": f"{names[0]}..{names[-1]}" if is_range else ",".join(names)}
    words = ["fuseir", "bisect", *([given["file"]] if given["file"] != "-" else [])]
    for parameter in context.command.params:
        value = given.get(parameter.name or "")
        plain, default = (getattr(v, "value", v) for v in (value, parameter.default))
        if parameter.name in ("file", "as_json", "output", "fresh", "jobs") or plain in (default, None):
            continue
        for item in plain if isinstance(plain, list | tuple) else [plain]:
            words += [parameter.opts[0]] if item is True else [parameter.opts[0], str(item)]
    settings = nvfuser_settings()
    options = [f"{name}={shlex.quote(settings[name])}" for name in settings if name.endswith("ABLE")]
    return " ".join([*options, shlex.join(words)])
