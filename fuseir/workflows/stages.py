"""Has nvFuser print its IR at each stage, reads that back, and ties its tensors to the lines of the user's file."""

import contextlib
import io
from collections.abc import Sequence
from datetime import date

from fuseir.analysis.diff.graph import Graph
from fuseir.analysis.diff.matching import match
from fuseir.analysis.sizes import Sized
from fuseir.analysis.traffic import Traffic, traffic
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion
from fuseir.probe.job import Job
from fuseir.read import iter_fusions
from fuseir.releases.release import Release

_PASS_LOGS_SINCE = date(2023, 11, 10)
"""An earlier release aborts on an option that it does not know."""


def with_stage_dumps(job: Job, release: Release) -> Job:
    """The job, with the IR of each stage up to the segments in its outcome's `dump`."""
    keeping = job._replace(keep=tuple(dict.fromkeys((*job.keep, "output"))))
    return with_pass_log(keeping.with_options({"NVFUSER_DUMP": "fusion_ir_concretized,fusion_ir_preseg"}), release)


def with_pass_log(job: Job, release: Release) -> Job:
    return job.with_options({"NVFUSER_DUMP": "pre_segmenter_logging"}) if release.date >= _PASS_LOGS_SINCE else job


def with_segmenter_log(job: Job) -> Job:
    return job.with_options({"NVFUSER_DUMP": "segmenter_logging"})


def compilations_in(dump: str) -> list[list[Fusion]]:
    """The stages of each compilation that one probe printed. Each ends with its segments, unless it failed before."""
    found: list[list[Fusion]] = [[]]
    with contextlib.suppress(FuseirError):
        for fusion in iter_fusions(io.BytesIO(dump.encode())):
            # The statements that the segmenter and the passes quote are no stages.
            if fusion.stage != "math":
                found[-1].append(fusion)
            if fusion.stage == "segmented":
                found.append([])
    return [stages for stages in found if stages]


def source_lines(source: Fusion, stages: Sequence[Fusion]) -> dict[str, int]:
    """For each tensor of nvFuser's, by its name, the line of the op in `source` that it stands for, if there is one."""
    lines: dict[str, int] = {}
    # A tensor keeps its name from stage to stage, and the first is the most like the source.
    for stage in (*stages[-1:], *stages[:1]):
        with contextlib.suppress(FuseirError):
            ours, theirs = Graph(source, only_live=True), Graph(stage, only_live=True)
            for x, y in match(ours, theirs).items():
                own, printed = ours.ops[x], theirs.ops[y]
                if own.line and own.args and own.kind == printed.kind:
                    lines |= {value.name: own.line for value in printed.outputs}
    return lines


def traffic_in(dump: str, given: Sized) -> Traffic:
    """The launches of the first compilation that a probe of this fusion printed."""
    compiled = compilations_in(dump)
    return traffic(compiled[0][-1] if compiled else None, given)
