"""One fusion as the comparison sees it: inputs and tensor ops, with release spellings taken out."""

from collections.abc import Hashable
from typing import Any

from fuseir.analysis.diff import arguments
from fuseir.analysis.validate import defined_once, producers_first
from fuseir.ir import Const, Expr, Fusion, Op, Scalar
from fuseir.ir.graph import live_ops

INPUT = "input"
_NOT_IN_LABELS = {"shape", "flags", *arguments.SOMETIMES_SHOWN}


def _outline(arg: Any) -> Hashable:
    if type(arg) is tuple:
        return tuple(map(_outline, arg))
    if isinstance(arg, Const):
        return repr(arg.value)
    return None if isinstance(arg, tuple | Expr) else repr(arg)


def _label(op: Op) -> int:
    """A hash of an op by itself. It only guides the matching, so it may be coarse and a collision does no harm."""
    args = arguments.of(op)
    kept = sorted(args.keys() - _NOT_IN_LABELS)
    return hash((op.kind, *[_outline(args[name]) for name in kept]))


class Graph:
    """A fusion's tensor dataflow as numbered nodes: inputs first, as ops of kind `input`, then producers first."""

    def __init__(self, fusion: Fusion, only_live: bool) -> None:
        self.fusion = fusion
        ops = live_ops(fusion) if only_live else fusion.ops
        inputs = [Op(INPUT, (value,), {}, fusion.line) for value in fusion.inputs]
        defined_once(fusion, ops)
        self.statements = {op.out.name: op for op in ops if _is_scalar(op)}
        self.ops = inputs + producers_first([op for op in ops if not _is_scalar(op)])
        self.node = {value.name: at for at, op in enumerate(self.ops) for value in op.outputs}
        self.operands = [tuple([self.node[x.name] for x in op.tensors if x.name in self.node]) for op in self.ops]
        self.results = tuple(self.node[out.value.name] for out in fusion.outputs if out.value.name in self.node)
        self.users: list[list[int]] = [[] for _ in self.ops]
        for at, operands in enumerate(self.operands):
            for operand in operands:
                self.users[operand].append(at)
        self.labels = [hash((op.out.dtype, getattr(op.out, "rank", None))) for op in inputs]
        self.labels += map(_label, self.ops[len(inputs) :])
        self.kinds = [op.kind for op in self.ops]


def _is_scalar(op: Op) -> bool:
    return len(op.outputs) == 1 and isinstance(op.out, Scalar)
