"""Read, check, rewrite and run nvFuser fusions. Only the names in `__all__` are public: see docs/python.md."""

# Four functions have the names of subpackages. Python binds a subpackage to its name when it first loads it, so each
# must be loaded before the functions are bound. The API's own imports load `read` and `emit`.
import fuseir.check
import fuseir.rewrite  # noqa: F401
from fuseir.api.calls import FuseirWarning
from fuseir.api.fusions import check, emit, evaluate, guard, read, read_all
from fuseir.api.fuzzing import fuzz
from fuseir.api.sweeping import sweep
from fuseir.api.workflows import bisect, diff, explain, reduce, rewrite, run, tune
from fuseir.changes import Difference
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.explanations import Explanation
from fuseir.fuzzings import Fuzzing
from fuseir.ir import Fusion
from fuseir.records import Bisection, Evaluation, Progress, Reduction, Run
from fuseir.sweeps import Sweep
from fuseir.tunings import Tuning
from fuseir.version import __version__

__all__ = [
    "Bisection",
    "Diagnostic",
    "Difference",
    "Evaluation",
    "Explanation",
    "FuseirError",
    "FuseirWarning",
    "Fusion",
    "Fuzzing",
    "Progress",
    "Reduction",
    "Run",
    "Sweep",
    "Tuning",
    "__version__",
    "bisect",
    "check",
    "diff",
    "emit",
    "evaluate",
    "explain",
    "fuzz",
    "guard",
    "read",
    "read_all",
    "reduce",
    "rewrite",
    "run",
    "sweep",
    "tune",
]
