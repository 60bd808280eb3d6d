"""What each of nvFuser's passes did to a fusion, and the first step of a compilation that got it wrong."""

from fuseir.analysis.passes.changes import passes_in
from fuseir.analysis.passes.faults import Fault, first_fault

__all__ = ["Fault", "first_fault", "passes_in"]
