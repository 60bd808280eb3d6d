"""All that a campaign knows, kept in step with its folder's journal."""

from collections import Counter
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.fuzzings import Counted, Finding
from fuseir.workflows.fuzz.causes import Form
from fuseir.workflows.fuzz.folder import Folder
from fuseir.workflows.fuzz.ledger import Ledger, Suspect
from fuseir.workflows.fuzz.steering import Steering
from fuseir.workflows.fuzz.trying import Tried


class Tally:
    """A folder may hold several `stream`s of fusions, as from several seeds. They share its findings."""

    def __init__(self, folder: Folder, stream: str) -> None:
        self.folder, self._stream = folder, stream
        self.steering, self.ledger = Steering(), Ledger()
        self.outcomes: Counter[str] = Counter()
        self.reasons: dict[str, Counter[str]] = {"unsupported": Counter(), "unavailable": Counter()}
        self.features: set[str] = set()
        self.numbers: set[int] = set()
        """Those of this stream's fusions that have been tried."""
        try:
            self._resume()
        except (KeyError, TypeError, ValueError):
            message = f"{folder.journal.path} is not as fuseir wrote it; name another folder with -o"
            raise FuseirError("other-campaign", message) from None

    def _resume(self) -> None:
        verdicts, waiting = dict(self.folder.entries("verdict")), list[Suspect]()
        for name, entry in self.folder.entries("fusion"):
            self._count(name, tried := Tried.from_json(entry))
            for suspect in tried.suspects:
                verdict = verdicts.get(suspect.name)
                if verdict and (verdict["finding"] is None or self._is_filed(verdict["finding"])):
                    self.ledger.settle(suspect, verdict["finding"], verdict["form"] and Form.from_json(verdict["form"]))
                else:
                    waiting.append(suspect)
        for suspect in waiting:
            self.ledger.add(suspect)

    def _is_filed(self, name: str) -> bool:
        return self.folder.journal.get(f"finding {name}") is not None

    def name_of(self, number: int) -> str:
        return f"{self._stream}_{number}"

    def _count(self, name: str, tried: Tried) -> None:
        self.outcomes[tried.outcome] += 1
        self.reasons["unavailable" if tried.outcome == "unavailable" else "unsupported"].update(tried.reasons)
        self.features.update(tried.features)
        stream, _, number = name.rpartition("_")
        if stream == self._stream:
            self.numbers.add(int(number))
            self.steering.add(int(number), tried.features, tried.script)

    def add(self, number: int, tried: Tried) -> None:
        if not self.steering.may_be_parent(tried.features):
            tried = tried._replace(script=None)
        self.folder.journal.put(f"fusion {self.name_of(number)}", tried.to_json())
        self._count(self.name_of(number), tried)
        for suspect in tried.suspects:
            self.ledger.add(suspect)

    def settle(self, suspect: Suspect, finding: str | None, reduced: Form | None) -> None:
        verdict: dict[str, Any] = {"finding": finding, "form": reduced}
        self.folder.journal.put(f"verdict {suspect.name}", verdict)
        self.ledger.settle(suspect, finding, reduced)

    @property
    def tried(self) -> int:
        return sum(self.outcomes.values())

    def findings(self) -> tuple[Finding, ...]:
        """Wrong results first, since they are the worst."""
        causes = ((name, cause) for name, cause in self.ledger.causes.items() if self._is_filed(name))
        found = [self.folder.finding(name, cause.count + len(cause.alike), len(cause.alike)) for name, cause in causes]
        order = ("mismatch", "crash", "timeout", "error")
        return tuple(sorted(found, key=lambda one: (order.index(one.outcome), -one.count, one.signature)))


def counted(counts: Counter[str]) -> tuple[Counted, ...]:
    return tuple(Counted(*pair) for pair in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))
