"""Read, check, rewrite and run nvFuser fusions. Only the names in `__all__` are public: see docs/python.md."""

from fuseir.analysis.reference.evaluation import Evaluation
from fuseir.api import FuseirWarning, check, emit, evaluate, guard, read, read_all, rewrite
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Fusion
from fuseir.version import __version__

__all__ = [
    "Diagnostic",
    "Evaluation",
    "FuseirError",
    "FuseirWarning",
    "Fusion",
    "__version__",
    "check",
    "emit",
    "evaluate",
    "guard",
    "read",
    "read_all",
    "rewrite",
]
