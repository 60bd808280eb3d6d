"""Gives each tensor axes of its own, and clears the `rf` flags that no transform of it made."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from fuseir.analysis.check.axes import AxisFaults, axis_faults, own_axes
from fuseir.analysis.check.structure import Graph
from fuseir.analysis.validate import scheduling_of
from fuseir.editor import Editor
from fuseir.ir import Axis, Domains, Fusion
from fuseir.rewrite.rule import Candidate, Step
from fuseir.words import in_prose


def _first_free_number(editor: Editor) -> int:
    parts = (part for block in editor.domains.values() for transform in block.transforms for part in transform.parts)
    return max([editor.next_axis, *(part.number + 1 for part in parts if isinstance(part, Axis))])


def _replaced(axes: Any, table: dict[int, Axis]) -> Any:
    return axes and tuple(table.get(axis.number, axis) if isinstance(axis, Axis) else axis for axis in axes)


def _with_axes(block: Domains, table: dict[int, Axis]) -> Domains:
    transforms = tuple(one._replace(parts=_replaced(one.parts, table)) for one in block.transforms)
    root, logical, allocation, loop = (_replaced(axes, table) for axes in block[:4])
    return Domains(root, logical, allocation, loop, block.contiguity, transforms)


def _steps(faults: AxisFaults) -> list[Step]:
    name, line = faults.tensor.name, faults.op.line if faults.op else None
    steps = []
    if faults.borrowed:
        owners = in_prose(list(dict.fromkeys(faults.borrowed.values())))
        steps.append(Step("own-axes", f"gave {name} new axes in place of those that it shared with {owners}", line))
    if faults.stray:
        steps.append(Step("clear-rf", f"cleared the rf flag on {name}, since no transform of it made one", line))
    return steps


def fix_rfactor(fusion: Fusion) -> Iterator[Candidate]:
    """Repair shared axes and stray rf flags. Faults in dead statements alone leave a fusion as it is."""
    graph = Graph(fusion)
    faulty = axis_faults(graph, bool(scheduling_of(fusion)))
    if not any(faults.tensor.name in graph.live for faults in faulty):
        return
    editor = Editor(fusion)
    numbers, domains = count(_first_free_number(editor)), editor.domains
    for tensor, op, borrowed, stray in faulty:
        axes = list(old := own_axes(tensor))
        # The order of a permute's numbers is all that a dump shows of the permutation.
        order = op.args.get("dims") if op and op.kind == "permute" and borrowed else None
        for at in sorted(range(len(order)), key=order.__getitem__) if order and len(order) == len(axes) else borrowed:
            axes[at] = axes[at]._replace(number=next(numbers))
        for at in stray:
            axes[at] = axes[at]._replace(flags=axes[at].flags.removeprefix("rf"))
        table = {before.number: after for before, after in zip(old, axes, strict=True)}
        if tensor.logical is None:
            editor.redefine(tensor._replace(axes=tuple(axes)))
        else:
            logical = tuple(axes[: len(tensor.logical)])
            editor.redefine(tensor._replace(axes=_replaced(tensor.axes, table), logical=logical))
        if tensor.name in domains:
            domains[tensor.name] = _with_axes(domains[tensor.name], table)
    yield Candidate(editor, [step for faults in faulty for step in _steps(faults)])
