"""Makes a failure happen again, with nvFuser printing all that shows where."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fuseir.analysis.passes import Fault, first_fault
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion
from fuseir.ir.graph import without_lines
from fuseir.probe.job import Job
from fuseir.probe.outcome import Outcome
from fuseir.read.context import with_contexts
from fuseir.workflows.blame.bench import Bench
from fuseir.workflows.blame.progress import SEGMENT_DUMPS, Reached, reached_in_probe
from fuseir.workflows.stages import compilations_in, with_stage_dumps

_ONE_AT_A_TIME = {"NVFUSER_DISABLE": "parallel_compile", "NVFUSER_DUMP": SEGMENT_DUMPS}


class Rerun:
    """A run that has the failure, with its dumps."""

    def __init__(self, source: Fusion, outcome: Outcome, has_segment_dumps: bool) -> None:
        self.source, self.outcome, self.has_segment_dumps = source, outcome, has_segment_dumps

    @cached_property
    def stages(self) -> list[Fusion]:
        """Those of its last compilation up to the segments, with what only the source knows, such as pads' fills."""
        printed = [[one for one in stages if one.stage != "scheduled"] for stages in compilations_in(self.outcome.dump)]
        last: list[Fusion] = next(filter(None, reversed(printed)), [])
        return [without_lines(one) for one in with_contexts([*last, self.source._replace(stage="script")])[:-1]]

    @property
    def segmented(self) -> Fusion | None:
        return self.stages[-1] if self.stages and self.stages[-1].segments else None

    def fault(self, values: bool = False, inputs: Sequence[Any] | None = None) -> tuple[Fault | None, list[str]]:
        """The first fault in what nvFuser printed, and what could not be checked."""
        # A dump whose axes are broken gives a sound script, which is all that nvFuser saw.
        source = [] if first_fault([self.source]) else [self.source._replace(stage="script")]
        unchecked: list[str] = []
        return first_fault([*source, *self.stages], values=values, inputs=inputs, unchecked=unchecked), unchecked

    @property
    def reached(self) -> Reached:
        return reached_in_probe(self.outcome.dump, self.has_segment_dumps)


def rerun(bench: Bench, said: list[str]) -> Rerun | None:
    """The failure once more, on one thread if it shows there. None if it does not come again."""
    job = with_stage_dumps(bench.job, bench.release)
    job = job if bench.failure.kind in ("mismatch", "timeout") else _with_stack(bench, job, said)
    for is_serial in (True, False):
        outcome = bench.run(job.with_options(_ONE_AT_A_TIME) if is_serial else job, "running it again, with dumps")
        if bench.is_alike(outcome):
            return Rerun(bench.trial.fusion, outcome, is_serial)
    said.append(
        "It did not fail in the same way in two more runs with nvFuser's dumps on, so it depends on chance or on them."
    )
    return None


def _with_stack(bench: Bench, job: Job, said: list[str]) -> Job:
    from fuseir.probe.stacks import crash_handler

    try:
        # A worker builds its own.
        if bench.probes.cluster is None:
            crash_handler()
    except FuseirError as failure:
        said.append(f"A crash gives no native stack here: {failure.diagnostic.message}")
        return job
    return job._replace(keep=(*job.keep, "stack"))
