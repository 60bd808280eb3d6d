"""What the fusions so far have shown, so that the next ones go where they have not been.

A fusion depends on the outcomes of a fixed set of earlier ones, and never on which of them finished first.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from fuseir.ir import Fusion
from fuseir.ir.graph import producers
from fuseir.probe.outcome import segment_texts
from fuseir.workflows.fuzz.generate import op_class, pair

_LEAST_ROUND, _GROWTH = 32, 8
_STAGE = re.compile(r"^Fusion (?:before PreSegmenter|after pass: (\w+)):?$", re.MULTILINE)
_SHAPING = re.compile(r"= (pad|slice|cat|reshape|view|expand|squeeze|broadcast|reduction|Set\.Permute|Welford) ?\(")


def features(fusion: Fusion, dump: str) -> list[str]:
    """What a fusion has, and what nvFuser did with it by its dump. Each starts with a word for its kind."""
    made_by = producers(fusion.ops)
    ops = [op for op in fusion.ops if op.results]
    found = [
        pair(op_class(made_by[x.name]) if x.name in made_by else "input", op_class(op))
        for op in ops
        for x in op.tensors
    ]
    passes = sorted(set(_passes_that_fired(dump)))
    segments = segment_texts(dump)
    schedulers = sorted({name for name, _ in segments})
    found += [f"pass {name}" for name in passes] + [f"scheduler {name}" for name in schedulers]
    found += [f"both {a} {b}" for a, b in combinations([*passes, *schedulers], 2)]
    for name, text in segments:
        found += [f"scheduled {name} {a} {b}" for a, b in combinations(sorted({"", *_SHAPING.findall(text)}), 2)]
    return sorted(set(found))


def _passes_that_fired(dump: str) -> Iterator[str]:
    parts = _STAGE.split(dump)
    stages = [
        (name, text.partition("} // %kernel_math")[0]) for name, text in zip(parts[1::2], parts[2::2], strict=True)
    ]
    return (name for (_, before), (name, after) in pairwise(stages) if name and after != before)


def coverage(seen: Iterable[str]) -> dict[str, int]:
    kinds = Counter(feature.partition(" ")[0] for feature in seen)
    return {"schedulers": kinds["scheduler"], "passes": kinds["pass"], "pairs": kinds["pair"]}


class Parent(NamedTuple):
    """A fusion that passed, and in which nvFuser did something new."""

    script: str
    new: tuple[str, ...]


class Knowledge(NamedTuple):
    seen: Counter[str]
    parents: tuple[Parent, ...] = ()

    def weights(self) -> list[float]:
        """A parent is worth less as what it showed becomes common."""
        return [sum(1 / self.seen[feature] for feature in parent.new) for parent in self.parents]


class Steering:
    """Takes in results in any order, and gives each fusion the knowledge that is its due.

    Fusions come in rounds, which grow so that many workers stay busy. One knows the rounds before the last.
    """

    def __init__(self) -> None:
        self._ends = [0, 0]
        """How many fusions each state of knowledge covers."""
        self._states = [Knowledge(Counter()), Knowledge(Counter())]
        self._waiting: dict[int, tuple[Sequence[str], str | None]] = {}
        self._seen: Counter[str] = Counter()
        self._parents: list[Parent] = []
        self._taken = 0

    def may_be_parent(self, found: Sequence[str]) -> bool:
        """Whether a fusion with these features can turn out to be the first with one of them."""
        return any(feature not in self._seen and not feature.startswith("pair") for feature in found)

    def add(self, number: int, found: Sequence[str], script: str | None) -> None:
        """Note a fusion's features. `script` is given if it passed, and `may_be_parent` said yes."""
        self._waiting[number] = found, script
        while self._taken in self._waiting:
            found, script = self._waiting.pop(self._taken)
            new = tuple(one for one in found if one not in self._seen and not one.startswith("pair"))
            self._parents += [Parent(script, new)] if script and new else []
            self._seen.update(found)
            self._taken += 1
            if self._taken == _end_of_round(self._ends[-1]):
                self._ends = [self._ends[-1], self._taken]
                self._states = [self._states[-1], Knowledge(self._seen.copy(), tuple(self._parents))]

    def knowledge_for(self, number: int) -> Knowledge | None:
        """None until the results that it depends on are in. It is for a fusion that has not been added."""
        end = _end_of_round(self._ends[-1])
        return self._states[0] if number < end else self._states[1] if number < _end_of_round(end) else None


def _end_of_round(start: int) -> int:
    return start + max(_LEAST_ROUND, start // _GROWTH)
