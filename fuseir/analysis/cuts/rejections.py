"""Picks, from the dozen rejections of a merge, those that matter, and puts them in plain words."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuseir.analysis.cuts.parts import Flow, Part, Rejection, names_of
from fuseir.explanations import Basis, Reason
from fuseir.ir import Op
from fuseir.ops import has_trait
from fuseir.ops.brief import op_name
from fuseir.ops.traits import Trait
from fuseir.words import clipped, in_prose


class Meaning(NamedTuple):
    kind: str
    pattern: str
    words: str
    """With a field, such as `{reductions}`, for the ops that it is about."""


MEANINGS = (
    Meaning(
        "torch-op",
        r"Matmul ops are not|Has unsupported ops|SdpaOps are not|Non-exact gather|no support for mma",
        "nvFuser hands {library} to torch, and fuses nothing with it",
    ),
    Meaning(
        "input-needed",
        r"input of \w+ must be fusion input",
        "{reader} reads {operand} at other positions than it writes, so {operand} must be in memory first",
    ),
    Meaning(
        "output-needed",
        r"must be fusion output|block scales is not a fusion output|global buffer requirement",
        "one of the ops reads or writes global memory by itself, so its tensor must cross a cut",
    ),
    Meaning(
        "resize-and-reduction",
        r"^No support for reduction ops",
        "only the resize scheduler could fuse {resizes}, and it does not take {reductions}",
    ),
    Meaning("resize-and-index", r"resize-based ops and index ops", "no kernel holds both {resizes} and {indexers}"),
    Meaning(
        "resized-broadcast",
        r"Resize (to|of) a broadcast ID",
        "the resize scheduler takes no pad or slice to or from a size of 1, or of an axis that meets a broadcast: "
        "see {resizes}",
    ),
    Meaning(
        "resized-outputs",
        r"Resize between reference and output",
        "one kernel would write {outputs}, whose sizes differ by a pad or a slice",
    ),
    Meaning(
        "resize-and-transpose",
        r"Transpose-like patterns",
        "the kernel's tensors would have different innermost axes, and the resize scheduler, which {resizes} would "
        "need, does not transpose",
    ),
    Meaning("sub-byte", r"sub-byte data types", "the scheduler takes no dtype of less than a byte"),
    Meaning(
        "no-reference",
        r"cannot find reference tensor|No reference found",
        "one kernel would write {outputs}, and no output spans all the axes that it would loop over",
    ),
    Meaning(
        "extra-axis",
        r"Output contains ID that's not scheduled",
        "one kernel would write {outputs}, with an axis that the loops of {reductions} do not cover",
    ),
    Meaning(
        "two-sizes",
        r"broadcasting to multiple sizes",
        "an axis of size 1 would be broadcast to sizes that are not known to be equal: see {broadcasts}",
    ),
    Meaning(
        "unlike-reductions",
        r"(?i)Un-?mapped (multi-)?reduction|inconsistent reduction",
        "{reductions} do not reduce the same axes of the same shape",
    ),
    Meaning(
        "inner-and-outer",
        r"to use combined reduction",
        "{reductions} reduce both inner and outer axes, in another pattern than a normalization's gradient",
    ),
    Meaning(
        "after-reduction",
        r"unsupported post reduction",
        "the result of {reductions} is broadcast to an axis that is not the one which was reduced",
    ),
    Meaning(
        "gather-before-reduction",
        r"gather-like ops before",
        "an axis of {indexers} is gone before {reductions}, whose loops the kernel follows",
    ),
    Meaning(
        "reshape-and-reduction",
        r"View may interfere",
        "axes that are reduced and axes that are kept would be mixed by {reshapes}: see {reductions}",
    ),
    Meaning(
        "conflicting-reshapes",
        r"view being reversible|incompatible reshapes|conflicting reshape",
        "{reshapes} would split or merge the same axes in ways that one set of loops can't follow",
    ),
    Meaning("cyclic-reshapes", r"cyclic reshapes", "{reshapes} lead from an axis back to itself"),
    Meaning(
        "self-mapping",
        r"Iter domain graph check failed",
        "two axes of one tensor would share a loop, as in `x + x.T`: see {movers}",
    ),
    Meaning("unconnected", r"Connected fusion graph check", "the ops fall into parts that share no tensor"),
    Meaning(
        "too-large",
        r"(?i)not enough (registers|shared memory)|over half GPU|register (spills|usage)|exceeds the",
        "the input of {collective} is needed whole, and is too large to keep on the chip",
    ),
    Meaning(
        "too-slow",
        r"(?i)not enough (blocks|vectorized|threads|used SMs)|no valid launch|non-Welford|not evenly divided",
        "one kernel that keeps the input of {reductions} on the chip would leave the GPU idle at these sizes",
    ),
    Meaning("no-input", r"not supported with no input", "{reductions} would be in a kernel with no input"),
    Meaning("resharding", r"is resharding", "data moves between GPUs here"),
    Meaning("scatter", r"(?i)scatter", "nvFuser fuses only the plainest form of {library}"),
    Meaning(
        "symbolic-size", r"Symbolic dimension", "nvFuser fuses {library} only along an axis whose size is a constant"
    ),
    Meaning("block-quantize", r"Block Quantization", "the kernel could not be laid out as block quantization needs"),
)
_OTHER = Meaning("other", "", "no scheduler takes the two as one kernel")
_NOT_ITS_KIND = re.compile(
    r"^(?:No (?:reduction op|resize op|matmul patterns|specific op|constrained op)|needs a reduction|no reduction tv"
    r"|no support for reduction|need persistent buffers|no persistent buffer|Disabled|Not enabled)"
    r"|doesn't match with reduction type|fusion is disabled by default"
)
"""A scheduler that says one of these was never the one for these ops."""
_SPECIALISTS = ("matmul", "cutlass", "greedy", "communication")
"""Each is the only scheduler for some ops, so once it has one side, the others' answers say nothing."""
_INDEXERS = {"select", "index_select", "gather", "take_along_axis", "scatter"}
_TENSOR = re.compile(r"\b(T\d+)_[glst]\S*?\[(?:[^\[\]]|\[\d+\])*(?:\]|$)(?: \w+_pos\( \d+ \))*")
_LONGEST_QUOTE, _MOST_NAMED = 160, 4


def reads_elsewhere(op: Op) -> bool:
    """Whether most schedulers want the op's first operand to be an input of the kernel."""
    return has_trait(op, Trait.RESIZES) or op.kind in _INDEXERS


def is_for_torch(op: Op) -> bool:
    """Whether the common schedulers refuse the op wherever it stands. They take an exact lookup in an input."""
    return has_trait(op, Trait.RUN_BY_TORCH) and op.kind != "take_along_axis"


def _with(*traits: Trait) -> Callable[[Op], bool]:
    return lambda op: any(has_trait(op, trait) for trait in traits)


_SUBJECTS: dict[str, tuple[Callable[[Op], bool], str]] = {
    "library": (is_for_torch, "an op"),
    "reductions": (_with(Trait.REDUCES), "a reduction"),
    "collective": (_with(Trait.REDUCES, Trait.RUN_BY_TORCH), "an op"),
    "resizes": (_with(Trait.RESIZES), "a pad or a slice"),
    "reshapes": (_with(Trait.RESHAPES), "a reshape"),
    "broadcasts": (_with(Trait.ADDS_AXES, Trait.EXPANDS), "the inputs"),
    "indexers": (lambda op: op.kind in _INDEXERS, "an indexing op"),
    "movers": (lambda op: not (has_trait(op, Trait.POINTWISE) or has_trait(op, Trait.REDUCES)), "the inputs"),
}
"""For each field of a meaning: which ops it names, and what it says if there is none."""


def ops_in_prose(ops: Sequence[Op]) -> str:
    """Such as `the pads T4 and T5`."""
    kinds = {op_name(op) for op in ops}
    if len(kinds) > 1:
        return in_prose([f"the {op_name(op)} {op.out.name}" for op in ops], _MOST_NAMED)
    return f"the {kinds.pop()}{'s' if len(ops) > 1 else ''} {in_prose(names_of(ops), _MOST_NAMED)}"


class _Fields(dict[str, str]):
    """Fills the fields of a meaning from the ops of a part, and remembers the tensors that it has named."""

    def __init__(self, flow: Flow, part: Part, within: Part | None, quoted: Sequence[str]) -> None:
        self._flow, self._part, self._within, self._quoted = flow, part, within, quoted
        self.named: dict[str, None] = {}

    def __missing__(self, field: str) -> str:
        ops = self._flow.ops(self._part)
        if field == "outputs":
            names = self._preferred([tensor.name for tensor in self._flow.outputs(self._part, self._within)])
            self.named |= dict.fromkeys(names)
            return in_prose(names, _MOST_NAMED)
        if field in ("reader", "operand"):
            readers = [op for op in ops if reads_elsewhere(op) and self._flow.makes(self._part, op.tensors[0].name)]
            reader = next((op for op in readers if op.tensors[0].name in self._quoted), readers[0] if readers else None)
            if reader is None:
                return "an op" if field == "reader" else "its operand"
            self.named |= dict.fromkeys([reader.tensors[0].name, reader.out.name])
            return ops_in_prose([reader]) if field == "reader" else reader.tensors[0].name
        fits, none = _SUBJECTS[field]
        names = self._preferred(names_of(list(filter(fits, ops))))
        self.named |= dict.fromkeys(names)
        return ops_in_prose([self._flow.made_by[name] for name in names]) if names else none

    def _preferred(self, names: list[str]) -> list[str]:
        """Those that nvFuser has named, if it has named a pair."""
        quoted = [name for name in names if name in self._quoted]
        return quoted if len(quoted) > 1 else names


def meaning_of(said: str) -> Meaning:
    return next((meaning for meaning in MEANINGS if re.search(meaning.pattern, said)), _OTHER)


def worded(
    kind: str, flow: Flow, part: Part, basis: Basis, rejection: Rejection | None = None, within: Part | None = None
) -> Reason:
    """The reason of this kind, about the ops of a part. `within` is the larger part that it was cut out of."""
    meaning = next((known for known in MEANINGS if known.kind == kind), _OTHER)
    scheduler, said = rejection or (None, "")
    fields = _Fields(flow, part, within, _TENSOR.findall(said))
    text = meaning.words.format_map(fields)
    quote = clipped(_TENSOR.sub(r"\1", said).partition(" Resize: ")[0], _LONGEST_QUOTE)
    return Reason(kind, text, basis, scheduler, quote or None, tuple(fields.named))


def telling(rejections: Sequence[Rejection], ops: Sequence[Op], chosen: Sequence[str] = ()) -> dict[str, Rejection]:
    """By its kind, each rejection from a scheduler that takes ops like these. `chosen` are those of the two sides."""
    if special := [scheduler for scheduler in chosen if scheduler in _SPECIALISTS]:
        schedulers = special
    elif any(has_trait(op, Trait.REDUCES) for op in ops):
        schedulers = ["reduction", "inner_persistent", "outer_persistent", "inner_outer_persistent"]
    else:
        schedulers = ["pointwise"]
    if not special and any(has_trait(op, Trait.RESIZES) for op in ops):
        schedulers.append("resize")
    if any(has_trait(op, Trait.RUN_BY_TORCH) and not has_trait(op, Trait.OWN_KERNEL) for op in ops):
        schedulers.append("greedy")
    found: dict[str, Rejection] = {}
    for scheduler in schedulers:
        for rejection in rejections:
            if rejection.scheduler == scheduler and not _NOT_ITS_KIND.search(rejection.said):
                found.setdefault(meaning_of(rejection.said).kind, rejection)
    return found
