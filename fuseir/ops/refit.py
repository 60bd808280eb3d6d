"""Adjusts the arguments that hold sizes, so that an op stays valid when its operand shrinks."""

import math
from collections.abc import Sequence

from fuseir.ir import ONE, Args, Op, integer
from fuseir.ir.arithmetic import constant
from fuseir.ops.inference import Mismatch
from fuseir.ops.spec import Resizing


def axis_groups(before: Sequence[int], after: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """Pair the axes of a reshape's operand and result that hold the same elements, less those of size 1."""
    if not all((*before, *after)):
        return []
    left, right = ([dim for dim, size in enumerate(shape) if size != 1][::-1] for shape in (before, after))
    groups = []
    while left and right:
        xs, ys = [left.pop()], [right.pop()]
        while gap := math.prod(before[dim] for dim in xs) - math.prod(after[dim] for dim in ys):
            if not (right if gap > 0 else left):
                return []
            (ys if gap > 0 else xs).append((right if gap > 0 else left).pop())
        groups.append((xs, ys))
    return groups


def refit_expand(op: Op, args: Args, resizing: Resizing) -> Args:
    """Refit an expand's shape, keeping the size of each axis that is no longer a broadcast."""
    if len(args["shape"]) != args["x"].rank:
        return args
    number, pairs = resizing.number_now, zip(args["x"].shape, args["shape"], strict=True)
    return {**args, "shape": tuple(size if number(own) in (1, number(size)) else own for own, size in pairs)}


def refit_reshape(op: Op, args: Args, resizing: Resizing) -> Args:
    """Refit a reshape by changing one size: at best a large, split or merged one that the edit left alone."""
    shape = args["shape"]
    sizes, total = list(map(resizing.number_now, shape)), math.prod(map(resizing.number_now, args["x"].shape))
    if math.prod(sizes) == total:
        return args
    before, after = resizing.shape_before(op.args["x"].name), resizing.shape_before(op.out.name)
    kept = {ys[0] for xs, ys in axis_groups(before, after) if len(xs) == len(ys) == 1}
    changed = {dim for dim, size in enumerate(sizes) if len(sizes) == len(after) and size != after[dim]}
    for dim in sorted(range(len(sizes)), key=lambda dim: (dim in changed, dim in kept, -sizes[dim])):
        others = math.prod(sizes[:dim] + sizes[dim + 1 :])
        if others and total % others == 0:
            return {**args, "shape": (*shape[:dim], integer(total // others), *shape[dim + 1 :])}
    raise Mismatch("no shape fits")


def refit_slice(op: Op, args: Args, resizing: Resizing) -> Args:
    """Refit a slice by scaling its constant bounds along with each axis whose size has changed."""
    x, before = args["x"], resizing.shape_before(op.args["x"].name)
    if len(args["ranges"]) != x.rank:
        raise Mismatch("there is not one range for each axis")
    ranges = []
    for dim, (start, stop, step) in enumerate(args["ranges"]):
        first, last, new = constant(start), constant(stop), resizing.number_now(x.shape[dim])
        old = before[dim] if len(before) == x.rank else new
        if first is not None and last is not None and (new != old or last > new):
            old = max(old, last, 1)
            if last > first:
                low = min(-(-first * new // old), max(new - 1, 0))
                high = min(max(last * new // old, low + 1), new)
            else:
                low = high = min(-(-first * new // old), new)
                step = ONE
            start, stop = integer(low), integer(high)
        ranges.append((start, stop, step))
    return {**args, "ranges": tuple(ranges)}
