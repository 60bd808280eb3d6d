"""Counts failures by cause, and picks the next one that is worth reducing. It does no I/O."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fuseir.probe.signature import is_vague, same_failure
from fuseir.records import Kind
from fuseir.workflows.fuzz.causes import Form

_MOST_UNCONFIRMED = 3
"""After so many failures with one signature have not shown again, later ones are not tried."""


class Suspect(NamedTuple):
    """One failure of one fusion."""

    name: str
    kind: Kind
    signature: str
    script: str
    form: Form
    rule: str | None = None
    """Set if the failure is that this rule changes the script's results."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Suspect":
        return cls(**data)._replace(form=Form.from_json(data["form"]))

    @property
    def names_its_cause(self) -> bool:
        return self.rule is not None or not is_vague(self.signature)


@dataclass
class Cause:
    signature: str
    forms: list[Form] = field(default_factory=list)
    """Those of the reduced fusions that have it. Empty if the signature says it all."""
    count: int = 0
    alike: list[Suspect] = field(default_factory=list)
    """Failures that were not reduced, and may have it."""

    def is_of(self, signature: str, reduced: Form) -> bool:
        is_same = not self.forms or any(form.cause == reduced.cause for form in self.forms)
        return is_same and same_failure(signature, self.signature)


class Ledger:
    def __init__(self) -> None:
        self.causes: dict[str, Cause] = {}
        """By the name of the finding."""
        self.open: list[Suspect] = []
        """Failures that are like no finding."""
        self.unconfirmed: Counter[str] = Counter()
        self._under_way: list[Suspect] = []

    def add(self, suspect: Suspect) -> None:
        for cause in self.causes.values():
            if same_failure(suspect.signature, cause.signature):
                if suspect.names_its_cause:
                    cause.count += 1
                    return
                if any(_is_like(suspect.form, form) for form in cause.forms):
                    return cause.alike.append(suspect)
        if suspect.names_its_cause and self.unconfirmed[suspect.signature] >= _MOST_UNCONFIRMED:
            self.unconfirmed[suspect.signature] += 1
        else:
            self.open.append(suspect)

    def name_of(self, signature: str, reduced: Form) -> str | None:
        """The finding that a reduced fusion belongs to, if there is one."""
        return next((name for name, cause in self.causes.items() if cause.is_of(signature, reduced)), None)

    def has(self, signature: str) -> bool:
        return any(same_failure(signature, cause.signature) for cause in self.causes.values())

    def put_back(self, suspect: Suspect) -> None:
        self._under_way.remove(suspect)
        self.add(suspect)

    def take(self, unnamed: bool, alike: bool) -> Suspect | None:
        """The next to reduce: a new exception, then with `unnamed` any other open one, then with `alike` the rest."""
        busy = [one.signature for one in self._under_way if one.names_its_cause]
        named = [
            one for one in self.open if one.names_its_cause and not any(same_failure(one.signature, b) for b in busy)
        ]
        others = [one for one in self.open if not one.names_its_cause] if unnamed else []
        doubtful = [(one, cause.alike) for cause in self.causes.values() for one in cause.alike] if alike else []
        choices = [(one, self.open) for one in named or others] or doubtful
        if not choices:
            return None
        # A short script is quicker to reduce, and less likely to have two bugs.
        taken, home = min(choices, key=lambda pair: (bool(pair[0].form.hazards), len(pair[0].script)))
        home.remove(taken)
        self._under_way.append(taken)
        return taken

    def settle(self, suspect: Suspect, name: str | None, reduced: Form | None) -> None:
        """Note the finding that a failure turned out to be, or with no `name` that it did not show again."""
        self._under_way = [one for one in self._under_way if one.name != suspect.name]
        if name is None:
            self.unconfirmed[suspect.signature] += 1
        else:
            cause = self.causes.setdefault(name, Cause(suspect.signature))
            cause.count += 1
            if reduced and not suspect.names_its_cause and reduced not in cause.forms:
                cause.forms.append(reduced)
        waiting, self.open = self.open, []
        for one in waiting:
            self.add(one)


def _is_like(whole: Form, reduced: Form) -> bool:
    return set(reduced.hazards) <= set(whole.hazards) if reduced.hazards else reduced.is_within(whole)
