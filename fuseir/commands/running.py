"""The options of the commands that run real nvFuser."""

import re
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from fuseir.commands import loading, options
from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.report.terminal import say

if TYPE_CHECKING:
    from fuseir.probe.runner import Limits
    from fuseir.probe.trial import Trial
    from fuseir.releases.release import Release

_PANEL = "Running nvFuser"

Nvfuser = Annotated[
    str | None,
    typer.Option(
        metavar="RELEASE|PYTHON",
        help="A version, a dated build, a date, `latest`, or the path of a Python. Installed if need be. "
        "The default is this Python's nvFuser, or else `latest`.",
        rich_help_panel=_PANEL,
    ),
]
GpuModel = Annotated[
    str | None,
    typer.Option(
        "--gpu",
        metavar="MODEL",
        help="The GPU that `--on compile` models: H100 (the default), A100 or L40S.",
        rich_help_panel=_PANEL,
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="The time limit of one probe.", rich_help_panel=_PANEL)]
Memory = Annotated[
    float, typer.Option(metavar="GB", help="The limit on one probe's host memory.", rich_help_panel=_PANEL)
]


class Probing(NamedTuple):
    gpu: GpuModel = None
    timeout: Timeout = 600.0
    memory: Memory = 16.0

    def limits(self) -> "Limits":
        from fuseir.probe.runner import Limits

        if not (self.timeout > 0 and self.memory > 0):
            raise FuseirError("bad-usage", "--timeout and --memory must be above 0")
        return Limits(self.timeout, self.memory)


def pattern(match: str | None) -> re.Pattern[str] | None:
    try:
        return None if match is None else re.compile(match)
    except re.error as failure:
        raise FuseirError("bad-usage", f"--match is not a regular expression: {failure}") from None


def tell(diagnostic: Diagnostic) -> None:
    say([diagnostic])


def progress(line: str) -> None:
    from fuseir.report.releases import show_progress

    show_progress(line)


def release(spelling: str | None) -> "Release":
    """The release for `--nvfuser`, installed if need be."""
    from fuseir.releases.spec import open_release

    return open_release(spelling, tell, progress)


def trial(loaded: loading.Loaded, api: options.ApiChoice) -> "Trial":
    """The loaded fusion, ready to run under any release. Says what had to be assumed."""
    from fuseir.probe.trial import Trial

    fusion, sizes = loading.prepare(loaded.fusion, loaded.source)
    return Trial(fusion, sizes, None if api is options.ApiChoice.auto else api.value, loaded.tensors)
