"""What the user must be told before they rely on a script or a run of a fusion."""

from collections.abc import Callable, Sequence

from fuseir.analysis.check.axes import lost_faults
from fuseir.analysis.sizes import Sized, sized_with_dead_code
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion


def prepare(fusion: Fusion, say: Callable[[Sequence[Diagnostic]], None]) -> Sized:
    """Validate and size a fusion, and say what had to be assumed or picked."""
    given = sized_with_dead_code(fusion)
    say([*lost_faults(given.fusion), *assumptions(given.fusion), *given.sizes.diagnostics])
    return given
