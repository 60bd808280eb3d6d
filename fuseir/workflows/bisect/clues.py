"""Turns the evidence on both sides of a change into the files, names and words that its commit is likely to have."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from fuseir.explanations import Blame, Stage
from fuseir.ir import Fusion
from fuseir.ops import SPECS
from fuseir.workflows.bisect.evidence import Evidence
from fuseir.workflows.bisect.ranking import Clue

Search = Callable[[Sequence[str]], list[tuple[str, str]]]
"""Gives the path and the text of each line that one of some patterns matches, in the source of one side."""

_STRONG, _FAIR, _WEAK = 3.0, 1.5, 0.75
_PLACES: dict[Stage | None, tuple[str, ...]] = {
    "define": ("csrc/ops", "python_frontend", "python_direct"),
    "concretize": ("dynamic_transform",),
    "pass": ("preseg_passes", "csrc/optimization"),
    "segment": ("fusion_segmenter", "scheduler/registry"),
    "schedule": ("csrc/scheduler",),
    "lower": ("device_lower", "id_model", "csrc/index_compute"),
    "kernel": ("device_lower", "id_model", "csrc/index_compute", "csrc/codegen", "runtime"),
}
_COMMON_FAMILIES = ("unary", "binary", "cast", "set")
_MOST_FRAMES, _MOST_DEFINITIONS = 12, 2
_FUNCTION = re.compile(r"nvfuser::(?:[a-z_]\w*::)*((?:[A-Z]\w*::)?[A-Za-z_]\w*)$")
_SENTENCE = re.compile(r"[A-Za-z_']+(?: [A-Za-z_']+){2,5}")


def _topic(name: str, weight: float, what: str) -> Iterator[Clue]:
    """A part of nvFuser, wherever a commit names it."""
    yield Clue("place", name, weight, f"changes {what}")
    yield Clue("code", name, weight / 3, f"changes lines that name {what}")
    yield Clue("message", name, weight / 3, f"its message names {what}")
    yield Clue("subject", name, weight / 3, f"its message names {what}")


def _pass(name: str, weight: float, why: str) -> Iterator[Clue]:
    # The file of SegmentInplaceUpdatePass is segment_inplace_update.cpp.
    return _topic(name.removesuffix("Pass"), weight, f"{name}, {why}")


def _scheduler(name: str, weight: float, why: str) -> Iterator[Clue]:
    what = f"the {name} scheduler, {why}"
    yield Clue("place", f"scheduler {name}", weight, f"changes {what}")
    yield Clue("place", f"normalization {name.removesuffix('_persistent')}", weight, f"changes {what}")
    yield Clue("subject", name, weight / 2, f"its message names {what}")


def _said(texts: Sequence[str], weight: float, what: str, search: Search | None) -> Iterator[Clue]:
    """Words that nvFuser printed: a commit may add, remove or quote them, or change the file that has them."""
    sentences = [max(found, key=len) for found in map(_SENTENCE.findall, texts) if found]
    for sentence in sentences:
        yield Clue("code", sentence, weight, f"changes the text of {what}")
        yield Clue("message", sentence, weight, f"its message quotes {what}")
    for path, _ in search(sentences) if search else ():
        yield Clue("file", path, weight / 3, f"changes {path}, which gives {what}")


def _stack(frames: Sequence[str], search: Search) -> Iterator[Clue]:
    """The inner frames count most. The outer ones are on every stack."""
    names = list(dict.fromkeys(found[1] for found in map(_FUNCTION.search, frames) if found))[:_MOST_FRAMES]
    definitions = {name: rf"^([A-Za-z].*[ *&])?{name}\(" for name in names}
    lines = search(list(definitions.values()))
    for depth, name in enumerate(names):
        weight = _FAIR / (1 + depth / 3)
        paths = {path for path, line in lines if re.search(definitions[name], line)}
        for path in paths if len(paths) <= _MOST_DEFINITIONS else ():
            yield Clue("file", path, weight, f"changes {path}, which is on the stack")
        # A lone word, such as `run`, may be anything.
        if not name.islower():
            yield Clue("code", name, weight, f"changes or calls {name}, which is on the stack")
            yield Clue("message", name, weight / 2, f"its message names {name}, which is on the stack")


def _blamed(blame: Blame, signature: str | None, search: Search) -> Iterator[Clue]:
    named, _, text = (signature or "").partition(": ")
    for path in blame.files or [named] * ("." in named):
        yield Clue("file", path, _STRONG, f"changes {path}, which raises the error")
        yield Clue("message", path.rpartition("/")[2], _FAIR, f"its message names {path}, which raises the error")
    yield from _said([text], _STRONG, "the error", None)
    yield from _stack(blame.stack, search)
    if blame.pass_name:
        yield from _pass(blame.pass_name, 2 * _STRONG, "which is to blame")
    if blame.scheduler:
        yield from _scheduler(blame.scheduler, _FAIR, "whose segment is to blame")
    for option in blame.options or ():
        name = option.partition("=")[2].partition("(")[0]
        yield from _topic(name, _FAIR, f"what {option} switches, which cures it")
    for place in _PLACES.get(blame.stage, ()):
        yield Clue("place", place, _WEAK, f"changes the stage `{blame.stage}`, which is to blame")


def _differences(side: Evidence, other: Evidence, weight: float, search: Search) -> Iterator[Clue]:
    """What one side does to the fusion and the other does not. Only what both came to can be compared."""
    theirs = dict(other.passes)
    for name, changes in side.passes:
        if changes and (name, changes) not in other.passes and (name in theirs or other.schedulers):
            yield from _pass(name, weight, "which acts otherwise on the two sides")
        elif changes:
            yield from _pass(name, _WEAK, "which changes this fusion")
    if not (side.schedulers and other.schedulers):
        return
    for name in Counter(side.schedulers) - Counter(other.schedulers):
        yield from _scheduler(name, weight / 2, "which has more segments on one side")
    own = [text for text in side.rejections if _without_values(text) not in map(_without_values, other.rejections)]
    if sorted(side.schedulers) != sorted(other.schedulers):
        yield from _said(own, weight / math.sqrt(len(own) or 1), "a refusal that only one side has", search)
        for place in _PLACES["segment"]:
            yield Clue("place", place, _WEAK, "changes the segmenter")


def _without_values(text: str) -> list[str]:
    return _SENTENCE.findall(text)[:1]


def _ops(fusion: Fusion) -> Iterator[Clue]:
    """The fewer kinds of op a fusion has, the more each says."""
    kinds = {op.kind for op in fusion.ops if op.results and op.kind in SPECS}
    telling = {kind for kind in kinds if SPECS[kind].family not in _COMMON_FAMILIES} or kinds
    # nvFuser calls pad, slice and cat by one name.
    telling |= {"resize"} if any(SPECS[kind].family == "resize" for kind in kinds) else set()
    for kind in sorted(telling):
        yield from _topic(kind, _STRONG / math.sqrt(len(telling)), f"the op {kind}")


def clues(sides: Sequence[tuple[Evidence, Search]], fusion: Fusion | None) -> Iterator[Clue]:
    """All the clues to one change, from the sides before and after it."""
    (before, _), (after, _) = sides
    for (side, search), other in zip(sides, (after, before), strict=True):
        if side.signature:
            yield from _blamed(side.blame or Blame(), side.signature, search)
        # Where there is a failure to go by, other differences may have nothing to do with it.
        yield from _differences(side, other, _FAIR if before.signature or after.signature else _STRONG, search)
    if before.signature and not after.signature:
        yield from (Clue("message", word, _FAIR, "says that it is a fix") for word in ("fix", "fixes", "WAR"))
    if fusion is not None:
        yield from _ops(fusion)
