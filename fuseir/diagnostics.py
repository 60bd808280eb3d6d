"""What fuseir has to say about an input, as values."""

from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Diagnostic(NamedTuple):
    """One finding. `code` is stable; docs/diagnostics.md lists them all."""

    code: str
    severity: Severity
    message: str
    line: int | None = None
    values: tuple[str, ...] = ()
    """The names of the values that it is about."""
    related: tuple[int, ...] = ()
    """Other lines that are involved."""

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "values": list(self.values), "related": list(self.related)}


def _finding(severity: Severity, code: str, message: str, line: int | None = None, *values: str) -> Diagnostic:
    return Diagnostic(code, severity, message, line, values)


error, warning, note = partial(_finding, "error"), partial(_finding, "warning"), partial(_finding, "note")


def unavailable(diagnostics: Iterable[Diagnostic], message: str) -> "FuseirError":
    """The error for a run whose outcome is `unavailable`: its own obstacle, or else its message."""
    obstacle = first_error(diagnostics)
    return FuseirError.of(obstacle) if obstacle else FuseirError("unavailable", message)


def first_error(diagnostics: Iterable[Diagnostic]) -> Diagnostic | None:
    return next((found for found in diagnostics if found.severity == "error"), None)


class FuseirError(Exception):
    """Input or usage that fuseir cannot work with. The command line prints it and exits 2."""

    def __init__(self, code: str, message: str, line: int | None = None, source: str | None = None) -> None:
        super().__init__(code, message, line, source)
        self.diagnostic = error(code, message, line)
        self.source = source

    @classmethod
    def of(cls, found: Diagnostic, source: str | None = None) -> "FuseirError":
        return cls(found.code, found.message, found.line, source)

    def __str__(self) -> str:
        line, message = self.diagnostic.line, self.diagnostic.message
        return f"line {line}: {message}" if line else message

    def at(self, line: int | None) -> "FuseirError":
        """The same error, placed at `line` unless it has a place already."""
        found = self.diagnostic
        return FuseirError(found.code, found.message, found.line or line, self.source)
