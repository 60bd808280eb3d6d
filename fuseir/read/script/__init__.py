"""Reads repro scripts with `ast`. Nothing in a script is ever executed."""

from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.ir import Fusion
from fuseir.read.script.extract import extract_code
from fuseir.read.script.reader import ScriptReader


def read_scripts(text: str, first_line: int = 1, diagnostics: list[Diagnostic] | None = None) -> list[Fusion]:
    """The fusions that the code in `text` defines. With `diagnostics`, a failure goes there as a warning."""
    try:
        return ScriptReader(text).read(extract_code(text, first_line))
    except RecursionError:
        failure = FuseirError("too-large", "the script nests too deeply")
    except FuseirError as raised:
        failure = raised
    if diagnostics is None:
        raise failure
    found = failure.diagnostic
    diagnostics.append(warning("unread-script", f"skipped a script in the log: {found.message}", found.line))
    return []
