"""Edits of the graph: they drop inputs, outputs, ops and operands, and leave no dead code behind."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from fuseir.editor import Editor
from fuseir.ir import Fusion, Op, Output, Scalar, Tensor, dtypes
from fuseir.ir.graph import live_ops, size_names
from fuseir.rewrite.extract import extract
from fuseir.unionfind import UnionFind
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.rebuild import rebuild

_FARTHEST_BYPASS = 4


def _names_read(fusion: Fusion) -> set[str]:
    read = {name for op in live_ops(fusion) for name in op.uses}
    return read | {name for out in fusion.outputs for name in (out.value.name, out.into) if name}


def _needed(fusion: Fusion, offered: Sequence[Tensor | Scalar]) -> set[str]:
    """The names of the offered values that the fusion reads, or else takes a size from."""
    read = _names_read(fusion)
    needed = {value.name for value in offered if value.name in read}
    missing = read.difference(*(size_names(value) for value in offered if value.name in needed))
    for value in offered:
        if missing & size_names(value):
            needed.add(value.name)
            missing -= size_names(value)
    return needed


def _trimmed(case: Case, edited: Fusion, cut: Sequence[Tensor | Scalar] = (), old: Case | None = None) -> Fusion:
    """Drop the inputs that an edit leaves unused. Those that were unused before may be what the failure needs."""
    before = (old or case).fusion
    spare = {value.name for value in before.inputs} - _needed(before, before.inputs)
    offered = [*edited.inputs, *cut]
    kept = _needed(edited, [*cut, *edited.inputs]) | spare
    return extract(edited, case.sizes, [value for value in offered if value.name in kept], edited.outputs)


def _after_rebuild(case: Case, rebuilt: Fusion) -> Fusion:
    new = Case(rebuilt, case.target)
    return _trimmed(new, new.fusion, old=case)


def spare_inputs(case: Case) -> list[str]:
    """Tensors that no op reads, and scalars, which can become constants."""
    read = _names_read(case.fusion)
    return [value.name for value in case.fusion.inputs if isinstance(value, Scalar) or value.name not in read]


def without_inputs(names: Collection[str], case: Case) -> Fusion:
    inputs = [value for value in case.fusion.inputs if value.name not in names]
    return extract(case.fusion, case.sizes, inputs, case.fusion.outputs)


OutputId = tuple[str, str | None, int]
"""An output's value, its target, and how many equal outputs come before it."""


def output_ids(fusion: Fusion) -> list[OutputId]:
    seen: dict[tuple[str, str | None], int] = {}
    ids = []
    for value, into, _ in fusion.outputs:
        seen[value.name, into] = seen.get((value.name, into), -1) + 1
        ids.append((value.name, into, seen[value.name, into]))
    return ids


def without_outputs(ids: Collection[OutputId], case: Case) -> Fusion | None:
    fusion = case.fusion
    outputs = tuple(out for out, own in zip(fusion.outputs, output_ids(fusion), strict=True) if own not in ids)
    return _trimmed(case, fusion._replace(outputs=outputs)) if len(outputs) < len(fusion.outputs) else None


def connected_parts(case: Case) -> list[list[OutputId]]:
    """The outputs of each part that shares no tensor with the others, the smallest part first."""
    connected = UnionFind[str]()
    for op in case.fusion.ops:
        connected.join(value.name for value in (*op.outputs, *op.tensors))
    for value, into, _ in case.fusion.outputs:
        connected.join((value.name, into or value.name))
    values = connected.sets(case.values)
    parts: dict[str, list[OutputId]] = {}
    for output in output_ids(case.fusion):
        parts.setdefault(connected.root(output[0]), []).append(output)
    return [parts[root] for root in sorted(parts, key=lambda root: len(values[root]))]


def without_ops(names: Collection[str], case: Case, expose_all: bool = False) -> Fusion | None:
    """Cut ops out. What they made becomes an input, and what only they read becomes an output.

    With `expose_all`, all that they read does.
    """
    gone = [step for name, step in case.steps.items() if name in names]
    if not gone:
        return None
    made = {value.name: value for op, _ in gone for value in op.outputs}
    outputs = [out for out in case.fusion.outputs if out.value.name not in made or out.into]
    accounted = {*made, *case.examples, *(out.value.name for out in outputs)}
    if not expose_all:
        accounted |= {x.name for name, (_, reads) in case.steps.items() if name not in names for x in reads}
    exposed = {x.name: x for _, reads in gone for x in reads if x.name not in accounted}
    editor = Editor(case.fusion)
    editor.outputs = [*outputs, *map(Output, exposed.values())]
    for op, _ in gone:
        editor.erase(op)
    return _trimmed(case, editor.edited(), list(made.values()))


def stand_ins(name: str, case: Case) -> list[str]:
    """What could take an op's place: its operands, latest first, and else the nearest ancestor of its own type."""
    op, reads = case.steps[name]
    if len(op.outputs) > 1:
        return []
    alike = [x for x in reads if x.rank == op.out.rank and dtypes.category(x.dtype) == dtypes.category(op.out.dtype)]
    order = {x.name: (case.type_of(x) != case.type_of(op.out), -case.positions.get(x.name, -1)) for x in alike}
    found = sorted(order, key=lambda name: order[name])
    for _ in range(_FARTHEST_BYPASS):
        if same := [x.name for x in reads if case.type_of(x) == case.type_of(op.out)]:
            return list(dict.fromkeys([*found, same[0]]))
        reads = list({y.name: y for x in reads if x.name in case.steps for y in case.steps[x.name][1]}.values())
    return found


def bypassing_all(names: Iterable[str], case: Case) -> Fusion | None:
    """Let each of these ops give way to a stand-in of its own type, if it has one."""
    routes = {}
    for name in names:
        if name in case.steps:
            own = case.type_of(case.steps[name][0].out)
            alike = (other for other in stand_ins(name, case) if case.type_of(case.tensor(other)) == own)
            if other := next(alike, None):
                routes[name] = other
    return _rerouted(routes, case) if routes else None


def bypassing(name: str, choice: int, case: Case) -> Fusion | None:
    """Make an op's users read one of its stand-ins."""
    others = stand_ins(name, case) if name in case.steps else []
    if choice >= len(others):
        return None
    other = case.tensor(others[choice])
    if case.type_of(other) == case.type_of(case.tensor(name)):
        return _rerouted({name: other.name}, case)
    return _after_rebuild(case, rebuild(case, edit_op=lambda op, args: other if op.out.name == name else args))


def _rerouted(routes: Mapping[str, str], case: Case) -> Fusion:
    editor = Editor(case.fusion)
    for name, (op, _) in case.steps.items():
        if name in routes:
            editor.erase(op)
            editor.reroute(op.out, case.tensor(routes[name]))
    return _trimmed(case, editor.edited())


def optional_operands(case: Case) -> list[tuple[str, int]]:
    """Each operand of a cat of three or more, last first, and a bias, by op and position."""
    return [
        (name, at)
        for name, (op, reads) in case.steps.items()
        if len(reads) > 2
        for at in (reversed(range(len(reads))) if "xs" in op.args else [2] if op.kind == "linear" else [])
    ]


def without_operand(name: str, at: int, case: Case) -> Fusion | None:
    if (name, at) not in optional_operands(case):
        return None

    def edit(op: Op, args: dict[str, Any]) -> dict[str, Any]:
        if op.out.name == name and "xs" in args:
            args["xs"] = args["xs"][:at] + args["xs"][at + 1 :]
        elif op.out.name == name:
            del args["bias"]
        return args

    return _after_rebuild(case, rebuild(case, edit_op=edit))
