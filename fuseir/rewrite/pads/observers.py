"""Which later op would notice that a value went through `+ 0`.

That add turns -0.0 into 0.0, and on a GPU it also replaces the sign and the payload of a NaN.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuseir.ir import Op, ScalarValue, dtypes
from fuseir.ops import SPECS, has_trait
from fuseir.ops.traits import Trait
from fuseir.ops.zeros import forgets_sign, reads_sign


class Observer(NamedTuple):
    op: Op
    sees_nan: bool
    """It sees the bits of a NaN too, so adding -0.0 is no cure."""


def observers(ops: Sequence[Op], known: Callable[[ScalarValue], Any]) -> dict[str, Observer]:
    """For each inexact tensor, an op that can see it, if there is one. `ops` has producers first."""
    found: dict[str, Observer] = {}
    for op in reversed(ops):
        later = [found[value.name] for value in op.outputs if value.name in found]
        for tensor in op.tensors:
            if dtypes.category(tensor.dtype) in (dtypes.BOOL, dtypes.INTEGER):
                continue
            seen = [observer for observer in later if observer.sees_nan]
            if op.kind not in SPECS or has_trait(op, Trait.READS_BITS):
                seen = [Observer(op, True)]
            elif not seen and reads_sign(op, tensor, known):
                seen = [Observer(op, False)]
            elif not seen and later and not forgets_sign(op, known):
                seen = later
            if seen and (tensor.name not in found or seen[0].sees_nan):
                found[tensor.name] = seen[0]
    return found
