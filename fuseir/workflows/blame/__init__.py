"""What is to blame for an error, a crash or a wrong result."""

from fuseir.workflows.blame.failures import failure_in
from fuseir.workflows.blame.logs import blame_log
from fuseir.workflows.blame.runs import blame

__all__ = ["blame", "blame_log", "failure_in"]
