"""Tells failures apart by their cause, and a bug from what nvFuser does not claim to do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fuseir.analysis.check.checker import check
from fuseir.ir import Tensor, dtypes
from fuseir.ir.graph import tensors
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.probe.outcome import Outcome
from fuseir.probe.signature import errors_by_segment, signatures_of, unwrapped
from fuseir.workflows.reduce.case import Case

_REFUSAL = re.compile(
    r"(?:\bnot|n't) (?:(?:yet|currently) )?(?:support|implemented|allowed)|\bno support\b"
    r"|\bonly (?:\w+ ){0,6}?support|\bsupport(?:s|ed)? only|\bis unsupported|\battention requires",
    re.IGNORECASE,
)
_RULE_FOR_CALLS = re.compile(r"\b(?:must|should)\b")
_WRONG_UPDATES = ("write-race", "swap", "lost-write", "written-to-two", "strided-target")
"""The warnings of `check` that mean a wrong result in every release."""


def is_unsupported(outcome: Outcome, signature: str) -> bool:
    """Whether nvFuser says plainly that it does not do this."""
    parts = [text for _, text in errors_by_segment(outcome.message) if signatures_of(text)[0] == signature]
    said = unwrapped(parts[0] if parts else outcome.message).partition("Exception raised from")[0][:2000]
    if outcome.kind != "error" or signature.startswith("nvrtc"):
        return False
    # These words count only as a call is refused. Later, as in `Unsupported loop structure`, they blame nvFuser itself.
    refuses_call = "unsupported" in said.lower() or ("INTERNAL ASSERT" not in said and _RULE_FOR_CALLS.search(said))
    return bool(_REFUSAL.search(said) or (outcome.stage == "define" and refuses_call))


class Form(NamedTuple):
    """What a fusion is made of. That of a reduced one stands for the cause of its failure."""

    parts: tuple[str, ...]
    """The ops that are not pointwise, and its oddities. With no such op, the pointwise ones and their dtypes."""
    links: tuple[str, ...]
    """Which of those ops feeds which."""
    hazards: tuple[str, ...]
    """The codes with which `check` warns of it."""

    @classmethod
    def from_json(cls, data: list[list[str]]) -> "Form":
        return cls(*map(tuple, data))

    @property
    def cause(self) -> tuple[str, ...]:
        return self.hazards or self.parts

    def is_within(self, other: "Form") -> bool:
        return {*self.parts, *self.links} <= {*other.parts, *other.links}


def hazards_of(case: Case, release: str | None) -> tuple[str, ...]:
    codes = {one.code for one in check(case.as_written().fusion, release)}
    return tuple(sorted(code for code in codes if code.startswith("version-") or code in _WRONG_UPDATES))


def form_of(case: Case, release: str | None, is_reduced: bool) -> Form:
    """A fusion that is not reduced lists all that a reduced part of it may."""
    shaping, links, pointwise = set[str](), set[str](), set[str]()
    nearest: dict[str, set[str]] = {}
    for op, reads in case.steps.values():
        sources = set[str]().union(*(nearest.get(x.name, ()) for x in reads))
        if has_trait(op, Trait.POINTWISE):
            pointwise.update([op.kind, *(x.dtype for x in reads)] if op.results else [])
        elif not (has_trait(op, Trait.ADDS_AXES) or has_trait(op, Trait.EXPANDS)):
            links.update(f"{source} to {op.kind}" for source in sources)
            shaping.update(sources := {op.kind})
        nearest |= dict.fromkeys((x.name for x in op.outputs), sources)
    oddities = set(_oddities(case))
    parts = shaping | oddities | (set() if is_reduced and (shaping or oddities) else pointwise)
    return Form(tuple(sorted(parts)), tuple(sorted(links)), hazards_of(case, release))


def _oddities(case: Case) -> Iterator[str]:
    every: list[Tensor] = list(tensors(case.fusion))
    if any(0 in case.sizes.shape_of(x) for x in every):
        yield "size 0"
    if any(axis.is_expanded for x in every for axis in x.dims):
        yield "expanded"
    if any(dtypes.category(x.dtype) == dtypes.COMPLEX for x in every):
        yield "complex"
    if any(output.into for output in case.fusion.outputs):
        yield "in place"
    if len(case.calls) > 1:
        yield "second call"
