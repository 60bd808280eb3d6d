"""What each of nvFuser's passes did to a fusion, and the first step of a compilation that got it wrong."""

from fuseir.analysis.passes.changes import passes_in, step
from fuseir.analysis.passes.faults import Fault, first_fault
from fuseir.analysis.passes.layouts import layouts_at

__all__ = ["Fault", "first_fault", "layouts_at", "passes_in", "step"]
