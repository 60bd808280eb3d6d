"""Orders commits by how much they touch of what is known about a change in behaviour."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from fuseir.records import Suspect
from fuseir.releases.clone import Commit

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MOST_REASONS = 3
_PLAIN_SIZE = 4
"""A commit with more files than this touches what it touches partly by chance."""


class Clue(NamedTuple):
    """One thing that the commit which is sought is likely to touch."""

    kind: Literal["file", "place", "code", "message", "subject"]
    """It changes this file or its header; a path with these words; lines with them; or it has them in its message."""
    text: str
    weight: float
    reason: str
    """What is said of a commit that has it."""


def words(text: str) -> str:
    """Lower-case words between spaces, so that `MovePadPass`, `move_pad.cpp` and `moves pads` all hold `move pad`."""
    return f" {' '.join(word.lower().removesuffix('s') or word for word in _WORD.findall(text))} "


class _Indexed:
    def __init__(self, commit: Commit) -> None:
        self.commit = commit
        self.subject, self.message = words(commit.subject), words(f"{commit.subject} {commit.body}")
        self.places = "/".join(map(words, commit.files))

    @cached_property
    def code(self) -> str:
        return words(self.commit.lines or "")

    def has(self, clue: Clue, wanted: str) -> bool:
        if clue.kind == "file":
            stem = f"/{clue.text.rpartition('.')[0]}"
            return any(f"/{path.rpartition('.')[0]}".endswith(stem) for path in self.commit.files)
        return wanted in getattr(self, "places" if clue.kind == "place" else clue.kind)


def _strongest(clues: Iterable[Clue]) -> list[Clue]:
    """Each thing once, with the greatest weight that it was given."""
    by_weight = sorted(clues, key=lambda clue: clue.weight)
    return list({(clue.kind, words(clue.text)): clue for clue in by_weight if words(clue.text).strip()}.values())


def rank(commits: Sequence[Commit], clues: Iterable[Clue]) -> tuple[Suspect, ...]:
    """The likeliest first, and last those that change nothing that is built. A clue counts less the more have it."""
    built = [_Indexed(commit) for commit in commits if commit.files]
    found: dict[str, dict[str, float]] = {commit.hash: {} for commit in commits}
    for clue in _strongest(clues):
        wanted = words(clue.text)
        having = [one.commit for one in built if one.has(clue, wanted)]
        for commit in having:
            rarity = math.log(1 + len(built) / len(having)) / math.log(1 + len(built))
            # A message says what a commit is about, however large that is.
            size = 1 if clue.kind in ("message", "subject") else max(1, len(commit.files) / _PLAIN_SIZE)
            scores = found[commit.hash]
            scores[clue.reason] = scores.get(clue.reason, 0) + clue.weight * rarity / math.sqrt(size)

    def suspect(commit: Commit) -> Suspect:
        scores = found[commit.hash]
        reasons = sorted(scores, key=lambda reason: -scores[reason])[:_MOST_REASONS]
        reasons += [] if commit.files else ["changes nothing that is built"]
        return Suspect(commit.hash, commit.date, commit.subject, round(sum(scores.values()), 2), tuple(reasons))

    in_order = sorted(commits, key=lambda commit: (-sum(found[commit.hash].values()), not commit.files))
    return tuple(map(suspect, in_order))
