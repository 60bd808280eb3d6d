"""Rebuilds a segmented fusion from the segmenter's log, for a log that lacks the dump of its segments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from fuseir.analysis.cuts.parts import Attempt, may_be_added
from fuseir.diagnostics import FuseirError, first_error, warning
from fuseir.ir import Edge, Fusion, Op, Output, Segment
from fuseir.ir.graph import in_order, number, producers, users, without_lines
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.read import read_text
from fuseir.read.attempts import first_worker
from fuseir.read.lines import Numbered

_START = re.compile(r"\*\*\*Runtime\*\*\*: (?:Try to schedule fusion un-seg|Has segment hints)")
_ANY = re.compile(r"\*\*(?:Runtime|Segmenter|Accepted|rejected)\*\*")
_LONGEST_ENTRY = 100_000
"""In lines. What follows the last entry, such as days of training, is not kept."""


def segmenter_logs(lines: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    """The lines of each compilation of the first worker that has a segmenter's log."""
    held: list[Numbered] = []
    worker, end = None, 0
    for at, line in lines:
        is_marked = "**" in line and _ANY.search(line)
        if is_marked and _START.search(line) and (not held or first_worker([line]) == worker):
            yield from [held[:end]] if held else []
            held, worker = [(at, line)], first_worker([line])
        elif held and len(held) - end < _LONGEST_ENTRY:
            held.append((at, line))
        end = len(held) if is_marked else end
    yield from [held[:end]] if held else []


def rebuilt(attempts: Sequence[Attempt], before: Fusion | None) -> Fusion | None:
    """The fusion with its segments, or None if the log is not whole. `before` is the stage just before the log."""
    if len(attempts) == 1 and attempts[0].accepted_by and before is not None:
        outputs, names = (output.value for output in before.outputs), (op.out.name for op in before.ops)
        whole = Segment(0, attempts[0].accepted_by, before.inputs, tuple(outputs), tuple(names))
        return before._replace(stage="segmented", segments=(whole,))
    try:
        parts = _final_parts(attempts)
        fusion = _joined(parts, before)
        if not _is_complete(fusion, attempts[: len(attempts) - len(parts)]):
            return None
    except (FuseirError, CycleError):
        return None
    message = (
        "the log has no dump of the segments: took them from the segmenter's last decisions, as if it is not cut off. "
        "NVFUSER_DUMP=segmenter_logging,segmented_fusion leaves no doubt"
    )
    return without_lines(fusion)._replace(diagnostics=(warning("rebuilt-segments", message),))


def _part(attempt: Attempt) -> Fusion:
    part = read_text(attempt.statements)[0]
    if failure := first_error(part.diagnostics):
        raise FuseirError.of(failure)
    return part


def _final_parts(attempts: Sequence[Attempt]) -> list[tuple[str, Fusion]]:
    """The scheduler and the ops of each segment. Having merged all that it can, the segmenter asks about each again."""
    parts: list[tuple[str, Fusion]] = []
    taken: set[str] = set()
    for attempt in reversed(attempts):
        if not (attempt.accepted_by and attempt.tensors) or attempt.tensors <= taken:
            break
        part = _part(attempt)
        if any(op.out.name in taken for op in part.ops if _is_own(op)):
            break
        parts.append((attempt.accepted_by, part))
        taken |= attempt.tensors
    return parts[::-1]


def _is_complete(fusion: Fusion, merges: Sequence[Attempt]) -> bool:
    """Whether the segments hold the very ops that were tried before. Those of a log that was cut off do not."""
    made = producers(fusion.ops)
    merged = [attempt.tensors for attempt in merges if attempt.tensors and attempt.accepted_by]
    own = ({name for name in one.ops if made[name].results and not may_be_added(made[name])} for one in fusion.segments)
    if len(fusion.segments) < 2 or not all(len(ops) < 2 or any(ops <= part for part in merged) for ops in own):
        return False
    others = (attempt for attempt in merges if attempt.tensors and not attempt.tensors <= made.keys())
    missing = (op for attempt in others for op in _part(attempt).ops if op.results and op.out.name not in made)
    return all(map(may_be_added, missing))


def _is_own(op: Op) -> bool:
    """Whether a tensor op is in one segment only. The segmenter repeats cheap ones."""
    return bool(op.results and op.tensors) and not (has_trait(op, Trait.RECOMPUTED) or may_be_added(op))


def _joined(parts: Sequence[tuple[str, Fusion]], before: Fusion | None) -> Fusion:
    makers = {value.name: at for at, (_, part) in enumerate(parts) for op in part.ops for value in op.results}
    feeding = {at: [makers[x.name] for x in part.inputs if x.name in makers] for at, (_, part) in enumerate(parts)}
    parts = [parts[at] for at in TopologicalSorter(feeding).static_order()]
    ops, _ = in_order(list({op.out.name: op for _, part in parts for op in part.ops}.values()))
    made, used = producers(ops), users(ops)
    given = {value.name: value for _, part in parts for value in part.inputs if value.name not in made}
    inputs = tuple(given[name] for name in sorted(given, key=number))
    outputs = tuple(Output(op.out) for op in ops if op.results and not any(x.name in used for x in op.outputs))
    if before is not None and {x.name for x in before.inputs}.issuperset(given):
        inputs, outputs = before.inputs, before.outputs
    needed = {value.name for value in (*(x for _, part in parts for x in part.inputs), *(x.value for x in outputs))}
    segments = []
    for at, (scheduler, part) in enumerate(parts):
        gives = tuple(value for op in part.ops for value in op.results if value.name in needed)
        segments.append(Segment(at, scheduler, part.inputs, gives, tuple(op.out.name for op in part.ops)))
    givers = {value.name: one.id for one in segments for value in one.outputs}
    edges = tuple(Edge(givers[x.name], one.id, x.name) for one in segments for x in one.inputs if x.name in givers)
    return Fusion(inputs, outputs, tuple(ops), "segmented", segments=tuple(segments), edges=edges)
