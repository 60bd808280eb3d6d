"""A blame, as lines for a terminal and as Markdown for a bug tracker."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from fuseir.explanations import Blame, Stage
from fuseir.report.markdown import code_block, code_span
from fuseir.report.terminal import plain
from fuseir.words import clipped

_STAGES: dict[Stage | None, str] = {
    "define": "the definition",
    "concretize": "concretization",
    "pass": "a pre-segmenter pass",
    "segment": "the segmenter",
    "schedule": "scheduling",
    "lower": "lowering",
    "kernel": "the kernel",
    None: "an unknown stage",
}
_MOST_LINES, _LEAST_FRAMES, _WIDTH = 12, 4, 116


def headline(blame: Blame, name: Callable[[str], str] = str) -> str:
    """Such as `lowering, segment 1 (pointwise), T15`. `name` marks up nvFuser's names."""
    parts = [f"the pass {name(blame.pass_name)}" if blame.pass_name else _STAGES[blame.stage]]
    if blame.segment is not None:
        parts.append(f"segment {blame.segment}" + (f" ({name(blame.scheduler)})" if blame.scheduler else ""))
    line = f"line {blame.line}" if blame.line else ""
    parts += [f"{name(blame.tensor)}{line and f' ({line})'}" if blame.tensor else line]
    return ", ".join(filter(None, parts))


def _facts(blame: Blame, name: Callable[[str], str]) -> list[str]:
    facts = [f"raised in {', '.join(map(name, blame.files))}"] if blame.files else []
    if blame.options is not None:
        cures = " or ".join(map(name, blame.options))
        facts.append(f"cured by {cures}" if cures else "no single option of nvFuser's cures it")
    return facts


def _named(stack: Sequence[str]) -> Iterator[str]:
    """The frames, with one line for each run of those that a stripped library gives only as offsets."""
    for library, run in groupby(stack, lambda frame: frame.rpartition("+0x")[0]):
        frames = list(run)
        yield from [f"[{len(frames)} frames with no name in {library}]"] if library and len(frames) > 1 else frames


def blame_lines(blame: Blame, whole_stack: bool = False) -> list[str]:
    """What is to blame, the cures, how it was found, and the native stack. At most 12 lines, unless asked for all."""
    head = [f"blame: {headline(blame)}", *(f"  {text}" for text in _facts(blame, str))]
    evidence, frames = list(blame.evidence), list(blame.stack)
    if not whole_stack:
        frames = [clipped(frame, _WIDTH) for frame in _named(frames)]
        room = _MOST_LINES - len(head) - bool(frames)
        evidence = _first(evidence, room - min(len(frames), _LEAST_FRAMES))
        frames = _first(frames, room - len(evidence))
    stack = ["  native stack, innermost first:", *(f"    {frame}" for frame in frames)] if frames else []
    return list(map(plain, (*head, *(f"  {text}" for text in evidence), *stack)))


def _first(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1} more"]


def blame_markdown(blame: Blame) -> list[str]:
    facts = [f"To blame: {headline(blame, code_span)}", *_facts(blame, code_span)]
    lines = [f"- {fact[0].upper()}{fact[1:]}" for fact in facts]
    lines += ["", code_block(plain("\n".join(blame.evidence)), "text")] if blame.evidence else []
    if blame.stack:
        lines += ["", "The native stack, innermost first:", "", code_block(plain("\n".join(blame.stack)), "text")]
    return lines
