import signal
from typing import NamedTuple

import pytest
import real
from typer.testing import CliRunner

from fuseir.cli import app


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def fuseir():
    """Runs the command line in this process. An exception that escapes it fails the test."""

    def run(*args, stdin=None):
        result = CliRunner().invoke(app, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(autouse=True, scope="session")
def _shared_runners():
    with real.RUNNERS:
        yield


@pytest.fixture(autouse=True, scope="session")
def _interruptible_children():
    """A background job ignores Ctrl-C, and would pass that on to the processes that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
