"""Where a reduction keeps its script, its report and its inputs."""

from collections.abc import Sequence
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.files import is_rewritable, refuse_to_overwrite, require_writable
from fuseir.records import Files

HEADING = "## Reduced nvFuser repro"
"""How a report starts. A file that starts in another way is the user's own."""
_DEFINITION = b"\ndef nvfuser_fusion(fd: FusionDefinition) -> None:\n"
"""A line of every script that fuseir writes."""


def choose_files(
    output: Path | None, report: Path | None, default: Path, sources: Sequence[str | Path | None], has_values: bool
) -> Files:
    """Name the files, and refuse now if one could not be written or is the user's."""
    script = output if output and is_rewritable(output) else default
    require_writable(script)
    beside = _report_beside(script)
    files = Files(script, report or beside, script.with_name(f"{script.stem}.inputs.pt") if has_values else None)
    for path in filter(None, files):
        refuse_to_overwrite(path, *sources)
        if str(path) != "-":
            require_writable(path)
    if files.report.resolve() == script.resolve():
        raise FuseirError("bad-usage", "--report and -o name the same file")
    if report is None:
        _require_earlier_report(beside)
    if script is output and files.inputs and files.inputs.exists() and not files.report.exists():
        raise FuseirError("would-overwrite", f"{files.inputs} is not from an earlier run; choose another name with -o")
    return files


def files_beside(output: Path | None, report: Path | None) -> tuple[Path | None, Path | None]:
    """Name the script and the report, where `output` is taken by another format. With no file, they go to the cache."""
    if output is None or not is_rewritable(output):
        return None, report
    # pytest would take a script whose name starts with `test_` for a test.
    script = output.with_name(f"{output.stem.removeprefix('test_')}.repro.py")
    if report is None:
        _require_earlier_report(report := _report_beside(output))
    if report.resolve() == output.resolve():
        raise FuseirError("bad-usage", "--report and -o name the same file")
    # An interrupted run leaves its script and no report, and must be able to go on.
    if script.is_file() and not report.exists() and _DEFINITION not in script.read_bytes():
        raise FuseirError("would-overwrite", f"{script} is not from an earlier run; choose another name with -o")
    return script, report


def _report_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.report.md")


def _require_earlier_report(path: Path) -> None:
    if path.is_file() and not path.read_bytes().startswith(HEADING.encode()):
        raise FuseirError("would-overwrite", f"{path} is not an earlier report; name another file with --report")
