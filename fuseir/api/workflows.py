"""The public functions that can run nvFuser. Their options are those of the commands of the same names."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from fuseir.api.calls import RELEASES, WHICH, Caller, Execute, Inputs, Source, as_meant, public, selection_of
from fuseir.changes import Difference
from fuseir.diagnostics import FuseirError, first_error
from fuseir.explanations import Explanation
from fuseir.ir import Fusion
from fuseir.records import Bisection, Progress, Reduction, Run
from fuseir.tunings import Tuning
from fuseir.workflows.options import CUT_PROBES, TUNING_SECONDS, Budget, Probing, Question, Searching, Selection


@public(fusion=WHICH)
def run(
    source: Source,
    inputs: Inputs | None = None,
    *,
    on: str | None = None,
    nvfuser: str | None = None,
    cuda: bool = False,
    fusion: int | str | None = None,
    execute: Execute = False,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Run:
    """Evaluate a fusion with torch, or have real nvFuser compile it, run it on the CPU or run it on a GPU."""
    from fuseir.workflows.run import run

    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    found = run(selection_of(source, inputs, fusion=fusion, execute=execute), probing, caller, cuda)
    return found._replace(diagnostics=caller.also(found.diagnostics))


@public(fusion=WHICH)
def explain(
    source: Source,
    inputs: Inputs | None = None,
    *,
    on: str | None = None,
    nvfuser: str | None = None,
    cuts: bool = False,
    passes: bool = False,
    blame: bool = False,
    probes: int = CUT_PROBES,
    fusion: int | str | None = None,
    execute: Execute = False,
    jobs: int = 1,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Explanation:
    """Say why a fusion is cut where it is, what each pass did to it, and what is to blame if it fails."""
    from fuseir.workflows.explain import explain

    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    selection = selection_of(source, inputs, fusion=fusion, execute=execute)
    found = explain(selection, probing, caller, Question(cuts, passes, blame, probes), jobs)
    return found._replace(diagnostics=caller.also(found.diagnostics))


@public()
def rewrite(
    fusion: Fusion,
    *,
    pad_hoist: bool = False,
    fix_rfactor: bool = False,
    insert_sets: bool = False,
    remove_sets: bool = False,
    rules: Sequence[str] = (),
    verify: bool = False,
    inputs: Inputs | None = None,
    on: str | None = None,
    nvfuser: str | None = None,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Fusion:
    """A fusion that computes the same, after the rules that are asked for. Raises if it fails to `verify`."""
    from fuseir.workflows.rewrite import rewrite

    asked = {"pad-hoist": pad_hoist, "fix-rfactor": fix_rfactor, "insert-sets": insert_sets, "remove-sets": remove_sets}
    flags, chosen = [name for name in asked if asked[name]], [rules] if isinstance(rules, str) else rules
    probing = as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    caller = Caller(progress)
    result, said = rewrite(selection_of(fusion, inputs), flags, probing, caller, verify, rules=chosen)
    if failure := first_error(said):
        raise FuseirError.of(failure)
    caller.say(said[-1:])
    return result.fusion


@public(fusion=WHICH)
def tune(
    source: Source,
    inputs: Inputs | None = None,
    *,
    seconds: float = TUNING_SECONDS,
    on: str | None = None,
    nvfuser: str | None = None,
    fusion: int | str | None = None,
    execute: Execute = False,
    jobs: int | None = None,
    fresh: bool = False,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Tuning:
    """Search for a faster form of a fusion that is still right, as `rewrite --tune` does."""
    from fuseir.workflows.tune.tuning import tune

    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    selection = selection_of(source, inputs, fusion=fusion, execute=execute)
    found = tune(selection, probing, Budget(seconds, jobs, fresh), caller)
    return found._replace(diagnostics=caller.also(found.diagnostics))


@public(nvfuser=RELEASES, fusion=WHICH)
def diff(
    a: Source,
    b: Source | None = None,
    *,
    nvfuser: Sequence[str] | None = None,
    on: str | None = None,
    fusion: int | str | None = None,
    execute: Execute = False,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Difference:
    """Compare two fusions by structure. With no `b`: two stages of a log, or what two releases make of `a`."""
    from fuseir.workflows.diff import diff

    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, None, sanitize))
    first = selection_of(a, None, "A", fusion, execute)
    second = None if b is None else selection_of(b, None, "B", fusion, execute)
    releases = [nvfuser] if isinstance(nvfuser, str | os.PathLike) else nvfuser or ()
    return diff(first, second, probing, caller, list(map(os.fspath, releases)))._replace(diagnostics=caller.said)


@public(fusion=WHICH)
def bisect(
    source: Source | None = None,
    versions: str | Sequence[str] = "",
    *,
    inputs: Inputs | None = None,
    on: str | None = None,
    regress: str = "error",
    match: str | None = None,
    threshold: float = 10,
    command: str | None = None,
    everything: bool = False,
    diff: bool = False,
    clone: str | os.PathLike[str] | None = None,
    fusion: int | str | None = None,
    execute: Execute = False,
    jobs: int = 1,
    fresh: bool = False,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Bisection:
    """Find the nvFuser releases at which a fusion's behaviour, or a command's, changed. `clone` is `--source`."""
    from fuseir.workflows.bisect.bisection import bisect, require_conclusion

    if source is None and command is None:
        raise FuseirError("bad-usage", "give a fusion to bisect, or a command")
    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, None, sanitize))
    selection = Selection() if source is None else selection_of(source, inputs, fusion=fusion, execute=execute)
    listed = os.fspath(versions) if isinstance(versions, str | os.PathLike) else ",".join(map(os.fspath, versions))
    searching = Searching(match, command, jobs, fresh)
    found = bisect(selection, listed, probing, searching, caller, regress, threshold, everything, diff, clone)
    require_conclusion(found)
    return found._replace(diagnostics=caller.also(found.diagnostics))


@public(fusion=WHICH)
def reduce(
    source: Source,
    inputs: Inputs | None = None,
    *,
    on: str | None = None,
    nvfuser: str | None = None,
    match: str | None = None,
    command: str | None = None,
    ablate: bool = False,
    fusion: int | str | None = None,
    execute: Execute = False,
    jobs: int = 1,
    fresh: bool = False,
    api: str = "auto",
    gpu: str | None = None,
    sanitize: bool = False,
    timeout: float = 600,
    memory: float = 16,
    executor: Executor | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Reduction:
    """Shrink a failing fusion to the smallest script that fails the same way."""
    from fuseir.workflows.reduce.reduction import reduce

    caller, probing = Caller(progress), as_meant(Probing(api, gpu, timeout, memory, executor, on, nvfuser, sanitize))
    selection = selection_of(source, inputs, fusion=fusion, execute=execute)
    found = reduce(selection, probing, Searching(match, command, jobs, fresh), caller, ablate)
    return found._replace(diagnostics=caller.also(found.diagnostics))
