"""How far a compilation came, by the headers in its dumps."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuseir.analysis.passes.stages import ALL_PASSES
from fuseir.explanations import Stage
from fuseir.probe.outcome import SEGMENTS_END

SEGMENT_DUMPS = "fusion_ir_presched,fusion_ir,cuda_kernel"
"""Each segment before and after its scheduler, and its kernel. They are in order only if one thread compiles."""
_AFTER_PASS = re.compile(r"Fusion after pass: (\w+)")
_HEADER = re.compile(
    r"(?P<concretize>Fusion before concretization:)|(?P<concretized>Concretized Fusion:)"
    rf"|(?P<segment>Fusion after pass: {ALL_PASSES}|after pre-segmenter optimization passes:)"
    rf"|(?P<in_passes>Fusion before {ALL_PASSES}|Fusion after pass: )|(?P<segmented>Segmented_Fusion\{{)"
)
_STEP = re.compile(
    r"^Outputs:\n(?P<outputs>(?:.+\n)*)\n(?=%kernel)|^%kernel_math (?P<schedule>\{)|^%kernel (?P<lower>\{)"
    r"|^=+ (?P<kernel>Codegen output) for kernel",
    re.MULTILINE,
)
_WITHOUT_KERNEL = re.compile(r"^g\{\((?:expr_eval|communication)\)", re.MULTILINE)


class Reached(NamedTuple):
    stage: Stage | None = None
    evidence: str = ""
    is_exact: bool = False
    """The dumps leave no doubt, so they count for more than a stack, in which most frames may have no name."""
    passes: tuple[str, ...] = ()
    """Those that printed, if it failed in the next."""
    outputs: frozenset[str] = frozenset()
    """Those of the segment that was being compiled."""


def passes_printed(dump: str) -> tuple[str, ...]:
    """The passes of the last compilation in a dump, in the order in which they ended."""
    return tuple(_AFTER_PASS.findall(dump.rpartition(f"Fusion before {ALL_PASSES}")[2]))


def pass_after(printed: Sequence[str], order: Sequence[str]) -> str | None:
    """The pass that follows those printed, in a compilation that went further. A nested one ends first."""
    follows = len(order) > len(printed) and tuple(order[: len(printed)]) == tuple(printed)
    return order[len(printed)] if follows else None


def reached_in_log(log: str) -> Reached:
    """What any log shows, whichever dumps were asked for: that the passes began and did not end."""
    headers = [found.lastgroup for found in _HEADER.finditer(log)]
    if headers[-1:] != ["in_passes"]:
        return Reached()
    printed = passes_printed(log)
    said = f"The last pass to print its result is {printed[-1]}." if printed else "The first pass printed no result."
    return Reached("pass", said, True, printed)


def reached_in_probe(dump: str, has_segment_dumps: bool) -> Reached:
    """What the dump of a probe shows, in which every stage up to the segments is printed."""
    last = [None, *(found.lastgroup for found in _HEADER.finditer(dump))][-1]
    if last == "in_passes":
        return reached_in_log(dump)
    if last == "segment":
        return Reached("segment", "nvFuser printed the result of its passes, and no segments.", True)
    if last == "concretized":
        return Reached("pass", "nvFuser printed the concretized fusion, and not the result of its passes.")
    if last != "segmented":
        return Reached("concretize", "It fails once it is executed, before nvFuser prints anything of its passes.")
    return _among_segments(dump.rpartition("Segmented_Fusion{")[2]) if has_segment_dumps else Reached()


def _among_segments(dump: str) -> Reached:
    listed, _, rest = dump.partition(SEGMENTS_END)
    steps = list(_STEP.finditer(rest))
    if not steps:
        return Reached("schedule", "nvFuser printed its segments, and failed as it planned them, before compiling any.")
    kinds = [step.lastgroup for step in steps]
    listings = [step["outputs"] for step in steps if step["outputs"]]
    outputs = frozenset(re.findall(r"^ +(T\d+)_", listings[-1] if listings else "", re.MULTILINE))
    segments = len(re.findall(r"^g\{\(", listed, re.MULTILINE))
    has_begun_all = max(kinds.count("schedule"), kinds.count("lower")) == segments
    if has_begun_all and kinds.count("kernel") == segments - len(_WITHOUT_KERNEL.findall(listed)):
        return Reached("kernel", "nvFuser generated every kernel before it failed.")
    if kinds[-1] == "kernel":
        return Reached("kernel", "nvFuser generated the segment's kernel, and came no further.", outputs=outputs)
    if kinds[-1] == "lower":
        return Reached("lower", "nvFuser printed the scheduled segment, and no kernel.", outputs=outputs)
    return Reached("schedule", "nvFuser printed the segment, and not its scheduled form.", outputs=outputs)
