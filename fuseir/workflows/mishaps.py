"""For work on very many fusions: tells what costs only one of them from what must end it all."""

from concurrent.futures import CancelledError

from fuseir.diagnostics import Diagnostic, FuseirError, error
from fuseir.probe.runner import Closed

_ENDS_ALL = (
    *("bad-executor", "scheduler-lost", "worker-lost", "worker-version", "worker-memory", "worker-files"),
    *("cache-unwritable", "cannot-write", "no-compiler", "no-gpu", "no-mutant"),
)


def ends_all(failure: Exception) -> bool:
    """Whether every other fusion would meet it too."""
    return isinstance(failure, Closed | CancelledError) or as_diagnostic(failure).code in _ENDS_ALL


def as_diagnostic(failure: Exception) -> Diagnostic:
    """Even a fault of fuseir's own costs only the fusion that it is about."""
    if isinstance(failure, FuseirError):
        return failure.diagnostic
    return error("internal-error", f"fuseir failed on it: {type(failure).__name__}: {failure}")
