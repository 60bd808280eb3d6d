"""Keeps what a dump does not print, and chance, out of a comparison of two stages."""

from collections.abc import Container
from functools import reduce
from operator import or_
from typing import Any

from fuseir.analysis.sizes import Sized
from fuseir.ir import Const, Expr, Fusion, Op, Scalar
from fuseir.ir.arithmetic import constant
from fuseir.ops import SPECS, has_trait
from fuseir.ops.resize import zero_of
from fuseir.ops.spec import torch
from fuseir.ops.traits import Trait

_MOVES_DATA = ("shape", "set", "resize")


def _pads(fusion: Fusion) -> dict[str, Op]:
    return {op.out.name: op for op in fusion.ops if op.kind == "pad" and "fill" in op.args}


def with_fills_of(before: Fusion, after: Fusion) -> Fusion:
    """A later stage whose pads have the fills that follow from an earlier one.

    A pad that kept its name kept its fill. A pass fills a new pad as one of the old ones, or with zero for a `cat`, so
    that fill is known only where all of them are zero.
    """
    old = _pads(before)
    joined = {x.name for op in after.ops if op.kind == "cat" for x in op.tensors}
    are_zero = all(not op.assumed and constant(op.args["fill"]) == 0 for op in old.values())

    def resolved(op: Op) -> Op:
        if op.kind != "pad" or op.out.name in joined:
            return op
        if same := old.get(op.out.name):
            return op._replace(args={**op.args, "fill": same.args["fill"]}, assumed=same.assumed)
        only_cuts = all((width := constant(one)) is not None and width <= 0 for one in op.args["widths"])
        return op.knowing(fill=zero_of(op.out.dtype))._replace(assumed=() if are_zero or only_cuts else ("fill",))

    return after._replace(ops=tuple(map(resolved, after.ops)))


def kept_pads(before: Fusion, after: Fusion) -> set[str]:
    """The pads that a pass left in place. Any fill serves for them, since both stages have the same."""
    return _pads(before).keys() & _pads(after).keys()


def _numbers(arg: Any, given: Sized) -> Any:
    if type(arg) is tuple:
        return tuple(_numbers(item, given) for item in arg)
    return given.sizes.value_of(arg) if isinstance(arg, Const | Scalar | Expr) else arg


def _is_by_chance(op: Op) -> bool:
    drops_out = "dropout_p" in op.args and constant(op.args["dropout_p"]) != 0
    return has_trait(op, Trait.RANDOM) or drops_out or op.args.get("sorted") is False


def open_elements(given: Sized, harmless: Container[str]) -> dict[str, Any]:
    """For each tensor that a guess or chance reaches, a mask of the elements that it may decide.

    `harmless` names the ops whose guesses do not count.
    """
    masks: dict[str, Any] = {}
    for op in given.fusion.ops:
        guessed = set() if op.out.name in harmless else set(op.assumed)
        is_loose = _is_by_chance(op) or bool(guessed - {"fill"})
        if not op.results or not (is_loose or guessed or any(x.name in masks for x in op.tensors)):
            continue
        operands = [masks.get(x.name, torch.tensor(False).expand(given.sizes.shape_of(x))) for x in op.tensors]
        reference = SPECS[op.kind].reference
        if not is_loose and (has_trait(op, Trait.POINTWISE) or op.kind == "cat"):
            mask = reduce(or_, operands)
        elif not is_loose and SPECS[op.kind].family in _MOVES_DATA and op.kind != "view_as_scalar":
            args = {name: _numbers(arg, given) for name, arg in op.args.items()}
            as_mask = op._replace(outputs=(op.out._replace(dtype="bool"),))
            assert callable(reference)
            mask = reference(args | {"x": operands[0], "fill": bool(guessed)}, as_mask)
        else:
            mask = torch.tensor(is_loose or any(one.any() for one in operands))
        masks |= {x.name: mask.expand(given.sizes.shape_of(x)) for x in op.results}
    return masks
