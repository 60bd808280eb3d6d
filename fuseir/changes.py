"""What a comparison finds, as values."""

from typing import Any, Literal, NamedTuple

from fuseir.diagnostics import Diagnostic


class Place(NamedTuple):
    """An input, op, output or segment, in the words and numbers of its own fusion."""

    name: str
    text: str
    line: int | None = None


class Detail(NamedTuple):
    what: str
    before: str
    after: str
    assumed: bool = False
    """One of the two is a guess."""


class Change(NamedTuple):
    subject: Literal["input", "op", "output", "segment"]
    before: Place | None
    after: Place | None
    details: tuple[Detail, ...] = ()

    @property
    def kind(self) -> str:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "subject": self.subject,
            "before": self.before and self.before._asdict(),
            "after": self.after and self.after._asdict(),
            "details": [detail._asdict() for detail in self.details],
        }


class Difference(NamedTuple):
    """How two fusions differ in structure."""

    changes: tuple[Change, ...]
    inherited: tuple[Change, ...]
    """Differences that follow from one of `changes`, such as the sizes downstream of a wider pad."""
    diagnostics: tuple[Diagnostic, ...]
    """The guesses that took part, and what could not be compared."""
    before: str = "A"
    after: str = "B"
    """The names of the two fusions."""

    @property
    def same(self) -> bool:
        return not self.changes and not self.inherited

    def to_json(self) -> dict[str, Any]:
        return {
            "same": self.same,
            "changes": [change.to_json() for change in self.changes],
            "inherited": [change.to_json() for change in self.inherited],
            "diagnostics": [found.to_json() for found in self.diagnostics],
            "before": self.before,
            "after": self.after,
        }
