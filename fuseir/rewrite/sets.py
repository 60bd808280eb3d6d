"""Puts a copy where an output needs one, and takes out the sets that nothing needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from fuseir.analysis.check.aliasing import Hazard, racing_writes, repeated_targets, shared_returns, shared_writes
from fuseir.analysis.check.storage import Storage, is_plain_set
from fuseir.analysis.validate import well_formed
from fuseir.ir import Const, Fusion, Op, Tensor, Value
from fuseir.ir.graph import in_order, live_ops, map_values, settled
from fuseir.ops import has_trait
from fuseir.ops.builder import Builder
from fuseir.ops.traits import Trait
from fuseir.rewrite.result import Rewritten, Step

_ROUNDS = 4
"""A repair of one race can add a read that another write must wait for. That settles within a few rounds."""


def _storage(fusion: Fusion) -> Storage:
    return Storage(fusion, live_ops(fusion))


def _substituted(op: Op, table: dict[str, Tensor]) -> Op:
    def change(value: Value) -> Value:
        return table.get(value.name, value) if isinstance(value, Tensor) else value

    return op.map_operands(change) if any(tensor.name in table for tensor in op.tensors) else op


class _Repairs:
    """Collects the repairs for one list of hazards."""

    def __init__(self, storage: Storage, steps: list[Step]) -> None:
        self.storage, self.steps = storage, steps
        self.builder = Builder(storage.fusion)
        self.outputs = list(storage.fusion.outputs)
        self.snapshots: dict[str, Tensor] = {}

    def _copy(self, value: Value) -> Tensor:
        """nvFuser sees through any set. It computes a `where`, which unlike `* 1` is exact for every dtype."""
        copied: Tensor = self.builder.add("where", a=Const(True, "bool"), b=value, c=value)
        return copied

    def _start(self, hazard: Hazard) -> Tensor:
        value = self.outputs[hazard.output].value
        assert isinstance(value, Tensor)
        self.builder.line = hazard.diagnostic.line
        return value

    def _finish(self, hazard: Hazard, rule: str, action: str, value: Tensor | None = None) -> None:
        if value is not None:
            self.outputs[hazard.output] = self.outputs[hazard.output]._replace(value=value)
        self.steps.append(Step(rule, f"{action}, because {hazard.diagnostic.message}", hazard.diagnostic.line))

    def copy_return(self, hazard: Hazard) -> None:
        value = self._start(hazard)
        copied = self._copy(value)
        self._finish(hazard, "copy-output", f"returned {copied.name}, a copy of {value.name}", copied)

    def set_write(self, hazard: Hazard) -> None:
        value = self._start(hazard)
        if hazard.diagnostic.code == "lost-write" and not has_trait(self.storage.made_by[value.name], Trait.OWN_KERNEL):
            # nvFuser would fuse a plain set with a scan or a sort, and then fail to schedule the write.
            self.isolate(hazard)
            return
        written = self.builder.add("set", x=value)
        self._finish(hazard, "set-write", f"wrote {written.name} = set({value.name})", written)

    def snapshot(self, hazard: Hazard) -> None:
        self._start(hazard)
        target = self.storage.inputs[str(self.outputs[hazard.output].into)]
        if target.name not in self.snapshots:
            saved = self.snapshots[target.name] = self.builder.add("segment_set", x=self._copy(target))
            self._finish(hazard, "snapshot-input", f"read {target.name} once, into {saved.name}")

    def isolate(self, hazard: Hazard) -> None:
        value = self._start(hazard)
        source = self._copy(value) if self.storage.base(value.name) in self.storage.inputs else value
        written = self.builder.add("set", x=self.builder.add("segment_set", x=source))
        self._finish(hazard, "isolate-write", f"wrote {value.name} in a kernel of its own, as {written.name}", written)

    def result(self) -> Storage:
        fusion = self.storage.fusion
        ops = [_substituted(op, self.snapshots) for op in fusion.ops] if self.snapshots else list(fusion.ops)
        outputs = (
            output._replace(value=self.snapshots.get(output.value.name, output.value)) for output in self.outputs
        )
        ordered, _ = in_order([*ops, *self.builder.ops])
        return _storage(fusion._replace(ops=tuple(ordered), outputs=tuple(outputs)))


Repair = Callable[[_Repairs, Hazard], None]


def _repaired(storage: Storage, hazards: Iterable[Hazard], repair: Repair, steps: list[Step]) -> Storage:
    found = list(hazards)
    if not found:
        return storage
    repairs = _Repairs(storage, steps)
    for hazard in found:
        repair(repairs, hazard)
    return repairs.result()


def _without_races(storage: Storage, steps: list[Step]) -> Storage:
    for _ in range(_ROUNDS):
        races = list(racing_writes(storage))
        if not races:
            break
        # A snapshot often makes the write depend on the read, and then the write needs nothing more.
        if late := [hazard for hazard in races if hazard.race and hazard.race.reads_late]:
            storage = _repaired(storage, late, _Repairs.snapshot, steps)
            races = list(racing_writes(storage))
        storage = _repaired(storage, races, _Repairs.isolate, steps)
    return storage


def insert_sets(fusion: Fusion) -> Rewritten:
    """Give each output that aliases by accident, and each write that races, the cheapest repair that works."""
    steps: list[Step] = []
    storage = _storage(well_formed(fusion))
    storage = _repaired(storage, shared_returns(storage), _Repairs.copy_return, steps)
    storage = _without_races(storage, steps)
    # Isolating a write gives it a tensor of its own, so plain sets come last. Each is one more read, though.
    if hazards := list(shared_writes(storage)):
        storage = _without_races(_repaired(storage, hazards, _Repairs.set_write, steps), steps)
    result = settled(storage.fusion) if steps else fusion
    for found, _, _ in repeated_targets(storage):
        steps.append(Step("set-write", f"{found.message}; no set can settle which one is meant", found.line, False))
    return Rewritten(result, tuple(steps))


class _Needs:
    """Decides, producers first, which sets have a job."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        outputs = storage.fusion.outputs
        self.listed = Counter(output.value.name for output in outputs)
        self.outputs = {output.value.name: output for output in outputs}
        self.returned = storage.behind_returns()
        self.cast = {x.name for op in storage.ops if op.kind == "cast" for x in op.tensors}

    def reason(self, name: str, source: Tensor) -> str | None:
        """Why the set that makes `name` from `source` must stay."""
        output, storage = self.outputs.get(name), self.storage
        if name in self.cast and source.name in storage.widened:
            return f"nvFuser could drop the casts around it, and hand back {storage.widened[source.name].name} itself"
        if output is None:
            return None
        made = storage.made_by.get(source.name)
        if made is None:
            return f"it keeps the input {source.name} from being an output itself"
        if self.listed[source.name] or self.listed[name] > 1:
            return f"{source.name} would be listed twice among the outputs"
        if output.stride_order or "stride_order" in made.args:
            return "it bears on the output's stride order"
        if output.into is None:
            return None
        if source.name in self.returned:
            return f"the output {self.returned[source.name]} would share storage with {output.into}"
        if has_trait(made, Trait.ENDS_SEGMENT):
            return f"it puts the write into {output.into} in a kernel of its own"
        if not has_trait(made, Trait.POINTWISE) and made.kind != "reduction":
            return f"nvFuser may make {source.name} with no kernel that could write into {output.into}"
        return None


def remove_sets(fusion: Fusion) -> Rewritten:
    """Take out each plain set that keeps nothing apart. A segment_set is a request for a kernel boundary, and stays."""
    ordered = well_formed(fusion)
    needs = _Needs(_storage(ordered))
    replaced: dict[str, Tensor] = {}
    steps = []
    for op in filter(is_plain_set, needs.storage.ops):
        (operand,) = op.tensors
        name, source = op.out.name, replaced.get(operand.name, operand)
        if why := needs.reason(name, source):
            steps.append(Step("remove-set", f"kept {name} = set({source.name}): {why}", op.line, False))
        else:
            replaced[name] = source
            needs.listed[source.name] += needs.listed.pop(name, 0)
            steps.append(Step("remove-set", f"removed {name} = set({source.name})", op.line))
    if not replaced:
        return Rewritten(fusion, tuple(steps))
    kept = ordered._replace(
        ops=tuple(op for op in ordered.ops if op.out.name not in replaced),
        domains={name: block for name, block in ordered.domains.items() if name not in replaced},
    )
    result = map_values(kept, lambda value: replaced.get(value.name, value) if isinstance(value, Tensor) else value)
    return Rewritten(settled(result), tuple(steps))
