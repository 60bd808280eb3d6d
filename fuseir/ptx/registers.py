"""Gives PTX's thousands of registers the few places that they need at once, so that they stay in the CPU's cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fuseir.ptx.steps import Register, Step

LANES = 128
"""As in runtime/runtime.h."""
_NEVER_GO_ON = ("jump", "exit", "trap", "assertion", "unmodelled")


class Layout(NamedTuple):
    offsets: dict[Register, int]
    fixed_bytes: int
    total_bytes: int
    unset: list[Register]
    """Those that some thread may read before it writes them."""


class _Run(NamedTuple):
    """Steps with no branch between them. A set of registers is an integer, with a bit for each."""

    first: int
    last: int
    reads: int
    writes: int


def _members(registers: int) -> Iterator[Register]:
    while registers:
        yield Register(highest := registers.bit_length() - 1)
        registers ^= 1 << highest


def _runs(body: Sequence[Step], bits: dict[Register, int]) -> Iterator[_Run]:
    first = reads = writes = 0
    for at, step in enumerate(body):
        for register in step.inputs:
            reads |= bits.get(register, 0) & ~writes
        for register in step.outputs:
            writes |= bits.get(register, 0)
        if step.kind in ("branch", *_NEVER_GO_ON) or body[at + 1].kind == "label":
            yield _Run(first, at, reads, writes)
            first, reads, writes = at + 1, 0, 0


def _liveness(body: Sequence[Step], runs: Sequence[_Run]) -> tuple[list[int], list[int]]:
    """For each run, the registers whose values matter as it starts and as it ends."""
    labelled = {body[run.first].numbers[0]: at for at, run in enumerate(runs) if body[run.first].kind == "label"}
    before, after = [0] * len(runs), [0] * len(runs)
    has_changed = True
    while has_changed:
        has_changed = False
        for at, run in reversed(list(enumerate(runs))):
            step = body[run.last]
            after[at] = 0 if step.kind in _NEVER_GO_ON else before[at + 1]
            if step.kind in ("branch", "jump"):
                after[at] |= before[labelled[step.numbers[0]]]
            live = run.reads | (after[at] & ~run.writes)
            has_changed |= live != before[at]
            before[at] = live
    return before, after


def _first_among(places: Iterable[tuple[int, int]]) -> Iterator[tuple[Register, int]]:
    met = 0
    for at, registers in places:
        yield from ((register, at) for register in _members(registers & ~met))
        met |= registers


def _spans(body: Sequence[Step], fixed: Iterable[Register]) -> tuple[dict[Register, list[int]], list[Register]]:
    """The first and last step at which each register matters, and those that matter before the first."""
    spans: dict[Register, list[int]] = {}
    for at, step in enumerate(body):
        for register in (*step.inputs, *step.outputs):
            spans.setdefault(register, [at, at])[1] = at
    for register in fixed:
        spans.pop(register, None)
    names = list(spans)
    runs = list(_runs(body, {register: 1 << at for at, register in enumerate(names)}))
    before, after = _liveness(body, runs)
    for index, at in _first_among(zip((run.first for run in runs), before, strict=True)):
        spans[names[index]][0] = min(spans[names[index]][0], at)
    for index, at in _first_among(zip((run.last for run in reversed(runs)), reversed(after), strict=True)):
        spans[names[index]][1] = max(spans[names[index]][1], at)
    return spans, [names[index] for index in _members(before[0])]


def lay_out(prologue: Sequence[Step], body: Sequence[Step], is_wide: Sequence[bool]) -> Layout:
    """What the prologue computes keeps its place. Any other register gives its place up after its last use."""
    offsets: dict[Register, int] = {}
    total = 0
    free: dict[bool, list[int]] = {False: [], True: []}

    def place(register: Register) -> None:
        nonlocal total
        if free[is_wide[register]]:
            offsets[register] = free[is_wide[register]].pop()
        else:
            offsets[register] = total
            total += LANES * (8 if is_wide[register] else 4)

    for step in prologue:
        for register in step.outputs:
            place(register)
    fixed_bytes = total
    spans, unset = _spans(body, offsets)
    starting, ending = defaultdict(list), defaultdict(list)
    for register, (first, last) in spans.items():
        starting[first].append(register)
        ending[last].append(register)
    for at in range(len(body)):
        for register in starting.get(at, ()):
            place(register)
        for register in ending.get(at, ()):
            free[is_wide[register]].append(offsets[register])
    return Layout(offsets, fixed_bytes, total, unset)
