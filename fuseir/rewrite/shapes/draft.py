"""Applies local patterns all over a fusion."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from fuseir.editor import Editor
from fuseir.ir import Fusion, Op, Tensor
from fuseir.ir.graph import defined, live_ops, producers
from fuseir.ops import essential_args, has_trait
from fuseir.ops.inference import Mismatch
from fuseir.ops.traits import Trait
from fuseir.rewrite.rule import Step
from fuseir.rewrite.shapes.cats import JOIN, add_cat, as_join

ARITHMETIC = "arithmetic"
"""Stands among a pattern's kinds for every pointwise op that computes something, casts too."""
_WORK_PER_OP = 60
_PURE = (Trait.POINTWISE, Trait.VIEW, Trait.RESIZES, Trait.REDUCES)


class Pattern(NamedTuple):
    find: Callable[["Draft", Op], Tensor | None]
    """Builds a tensor that equals the op's result, or gives None."""
    kinds: tuple[str, ...]
    rule: str
    message: str
    """What it did, with `{}` for the op."""


def pattern(rule: str, message: str, *kinds: str) -> Callable[[Callable[["Draft", Op], Any]], Pattern]:
    return lambda find: Pattern(find, kinds, rule, message)


class TooMuchWork(Exception):
    """The patterns would multiply the fusion's ops."""


def kind_of(op: Op) -> str:
    return ARITHMETIC if has_trait(op, Trait.ARITHMETIC) else op.kind


def _summary(op: Op) -> str:
    return op._replace(kind="cat").summary if op.kind == JOIN else op.summary


def _key(op: Op) -> object:
    """What two ops have in common if one can stand for the other. None for an op that must not be shared."""
    is_pure = op.kind in (JOIN, "iota") or any(has_trait(op, trait) for trait in _PURE)
    if not is_pure or len(op.outputs) != 1 or has_trait(op, Trait.ENDS_SEGMENT):
        return None
    named = op.map_operands(
        lambda value: (
            value._replace(axes=(), logical=None, memory="", suffix="") if isinstance(value, Tensor) else value
        )
    )
    return op.kind, op.out.dtype, tuple(essential_args(named).items())


class Draft:
    """A fusion while patterns change it. `ops` has producers first, and each plain cat as a join.

    No pattern replaces or looks through a `pinned` tensor's op, or one that holds a guess.
    """

    def __init__(self, fusion: Fusion, pinned: Collection[str] = ()) -> None:
        self.fusion, self.editor = fusion, Editor(fusion, prune=True)
        self.steps: list[Step] = []
        self.given = {value.name for value in defined(fusion)}
        self.given_ops = producers(fusion.ops)
        self._pinned = set(pinned)
        self.successors: dict[str, Tensor] = {}
        self._work_left = _WORK_PER_OP * (len(fusion.ops) + 20)
        live = live_ops(fusion)
        self._readers = Counter(name for op in live for name in op.uses) + Counter(
            out.value.name for out in fusion.outputs
        )
        self.ops = [self._entered(op) for op in live if op.results]
        self.scalars = [op for op in live if not op.results]
        """Kept apart, since a size that no op needs now may be needed by the next that is built."""
        self._pinned.update(x.name for op in self.scalars for x in op.tensors)
        self._made_by: dict[str, Op] = {}
        self.uses: Counter[str] = Counter()
        """How often each tensor is read or returned. While patterns run, it may count too many."""
        self._tidy()

    def _entered(self, op: Op) -> Op:
        if op.kind == "cat":
            owns_pads = all(self._readers[x.name] == 1 for x in op.tensors)
            if owns_pads and (join := as_join(op, self.given_ops)):
                return join
            self._pinned.update(x.name for x in op.tensors)
        if op.assumed:
            self._pinned.update(value.name for value in op.outputs)
        # A select names one of its operand's axes, which may get another number.
        return op._replace(args=essential_args(op)) if op.kind == "select" else op

    def _tidy(self) -> None:
        outputs = tuple(output._replace(value=self.current(output.value)) for output in self.fusion.outputs)
        live = live_ops(self.fusion._replace(ops=(*self.scalars, *self.ops), outputs=outputs))
        self.ops = [op for op in live if op.results]
        self._made_by = producers(self.ops)
        self.uses = Counter(x.name for op in self.ops for x in op.tensors)
        self.uses.update(output.value.name for output in outputs)
        self.returned = {output.value.name for output in outputs}
        self.viewed_outputs = set(self.returned)
        for op in reversed(self.ops):
            if op.out.name in self.viewed_outputs and has_trait(op, Trait.VIEW):
                self.viewed_outputs.add(op.args["x"].name)

    def current(self, value: Any) -> Any:
        """What now stands for a value."""
        while isinstance(value, Tensor) and value.name in self.successors:
            value = self.successors[value.name]
        return value

    def maker(self, x: Any, *kinds: str) -> Op | None:
        """The op that makes `x`, if patterns may look through it and it is of one of these kinds."""
        op = self._made_by.get(x.name) if isinstance(x, Tensor) and x.name not in self._pinned else None
        return op if op and (not kinds or op.kind in kinds or kind_of(op) in kinds) else None

    def is_input(self, x: Tensor) -> bool:
        return x.name not in self._made_by and not self.is_new(x)

    def is_new(self, x: Tensor) -> bool:
        return x.name not in self.given

    def add(self, kind: str, /, **args: Any) -> Tensor:
        made: Tensor = self.editor.add(kind, **args)
        return made

    def join(self, parts: Sequence[Tensor], dim: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        ops, first = self.editor.ops, len(self.editor.ops)
        joined: Tensor = add_cat(self.editor, parts, dim)
        ops[first:] = [op for op in ops[first:] if not op.results]
        ops.append(Op(JOIN, (joined,), {"parts": tuple(parts), "dim": dim}, self.editor.line))
        return joined

    def replay(self, op: Op, change: Callable[[Tensor], Tensor]) -> Tensor:
        """The same op on other tensors."""
        changed = {x.name: change(x) for x in dict.fromkeys(op.tensors)}
        args = essential_args(op.map_operands(lambda x: changed[x.name] if isinstance(x, Tensor) else x))
        made = self.add(op.kind, **args)
        if made.dtype != op.out.dtype:
            raise Mismatch("it would have another dtype")
        return made

    def copy(self, op: Op, operand: Tensor | None = None) -> Tensor:
        """The same op again, on its own operand or on another. Patterns leave it alone, and it is never shared."""
        made = self.replay(op, lambda x: operand or x)
        self._pinned.add(made.name)
        return made

    def run(self, *patterns: Pattern, shares: bool = False) -> bool:
        """Apply patterns until none fits, and say whether any did. With `shares`, equal ops become one."""
        rounds = 0
        while self._sweep(patterns, shares):
            rounds += 1
        return rounds > 0

    def _sweep(self, patterns: Sequence[Pattern], shares: bool) -> bool:
        """Visit each op, producers first. What a pattern builds is visited next, so one move leads to another."""
        pending, self.ops, changed = self.ops[::-1], [], False
        seen: dict[object, Tensor] = {}
        while pending:
            op = pending.pop().map_operands(self.current)
            found = None
            if isinstance(op.out, Tensor) and op.out.name not in self._pinned:
                key = _key(op)
                if key is not None and key in seen and (shares or self.is_new(op.out)):
                    found = self.current(seen[key])
                    self._record(op, "share-ops", f"dropped {{}}, which repeats {seen[key].name}")
                else:
                    seen.setdefault(key, op.out)
                    found = self._replacement(op, patterns)
            built, self.editor.ops = self.editor.ops, []
            self.scalars += [new for new in built if not new.results]
            if found is None:
                self.ops.append(op)
                self._made_by.update((value.name, op) for value in op.outputs)
                continue
            self._work_left -= len(built) + 1
            if self._work_left < 0:
                raise TooMuchWork
            changed, self.successors[op.out.name] = True, found
            self.uses[found.name] += self.uses[op.out.name]
            self.uses.subtract(x.name for x in op.tensors)
            self.uses.update(x.name for new in built for x in new.tensors)
            pending += [new for new in reversed(built) if new.results]
        self._tidy()
        return changed

    def _replacement(self, op: Op, patterns: Sequence[Pattern]) -> Tensor | None:
        self.editor.line, kinds = op.line, {op.kind, kind_of(op)}
        for each in patterns:
            if kinds.isdisjoint(each.kinds):
                continue
            try:
                found = each.find(self, op)
            except Mismatch:
                found = None
            if found is not None and self._can_stand_for(found, op.out):
                self._record(op, each.rule, each.message)
                return found
            self.editor.ops = [new for new in self.editor.ops if not new.results]
        return None

    def _can_stand_for(self, new: Tensor, old: Tensor) -> bool:
        """Whether they broadcast alike, on which the types of later ops and the strides of outputs depend."""
        return (new.dtype, new.rank) == (old.dtype, old.rank) and all(
            (a.kind, a.is_expanded) == (b.kind, b.is_expanded) or (a.kind, b.kind, self.is_new(old)) == ("i", "?", True)
            for a, b in zip(new.dims, old.dims, strict=True)
        )

    def _record(self, op: Op, rule: str, message: str) -> None:
        if not self.is_new(op.out):
            self.steps.append(Step(rule, message.format(_summary(op)), op.line))
