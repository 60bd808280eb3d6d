"""Decides which candidate to try next, from what the earlier ones cost. It runs nothing, and knows steps by name."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

Steps = tuple[str, ...]

NOISE = 0.02
"""A step that gains less has not paid."""
_GREED = 3.0
"""How much less a candidate is worth building on, the further it is behind the best."""
_IDLE = 0.25
"""What is left of a candidate's worth for each of its steps since the last that paid."""
_TRIED_ELSEWHERE = 0.3
"""What is left of a step's promise once it has been tried on another candidate, and has not paid."""
_LEAST_WORTH = 0.004
MOST_PROMISE = 0.15
MOST_STEPS = 8


class Space(Protocol):
    def moves(self, steps: Steps) -> Iterable[tuple[str, float]]:
        """The steps that may follow, each with the gain that it promises, at most `MOST_PROMISE`."""

    def build(self, steps: Steps) -> bool:
        """Make a candidate from the one that lacks the last step. False if there is none, or it is not new."""


@dataclass
class _Node:
    steps: Steps
    level: float | None
    """The logarithm of its cost. None for an original that fails."""
    idle: int = 0
    untried: dict[str, float] | None = None


class Search:
    """Best first. A step that has paid on one candidate is soon tried on the best, which is how they combine."""

    def __init__(self, space: Space, cost: float | None) -> None:
        self._space = space
        self._nodes: dict[Steps, _Node] = {(): _Node((), _level(cost))}
        self._gains: dict[str, list[float]] = defaultdict(list)
        self._proposed: set[frozenset[str]] = set()
        self._begun: set[str] = set()

    def propose(self) -> Steps | None:
        """The most promising candidate that has not been proposed. None if there is none until more are recorded."""
        while choice := self._best_move():
            node, step = choice
            assert node.untried is not None
            del node.untried[step]
            steps = (*node.steps, step)
            # The same steps in another order seldom give anything else.
            is_reordered = step not in node.steps and frozenset(steps) in self._proposed
            if not is_reordered and self._space.build(steps):
                self._proposed.add(frozenset(steps))
                self._begun.add(step)
                return steps
        return None

    def has(self, steps: Steps) -> bool:
        """Whether this candidate is one to build on."""
        return steps in self._nodes

    def record(self, steps: Steps, cost: float | None) -> None:
        """Hear what a candidate costs, or with None that it can't win. The one before it must have been recorded."""
        parent, level = self._nodes[steps[:-1]], _level(cost)
        self._proposed.add(frozenset(steps))
        self._begun.add(steps[-1])
        if level is None:
            # If the fusion failed before the step too, that says nothing of the step.
            self._gains[steps[-1]] += [] if parent.level is None else [-1.0]
            return
        # To undo a step that did harm is no gain.
        earlier = (self._nodes[steps[:length]].level for length in range(len(steps)))
        gain = min((one for one in earlier if one is not None), default=level + 2 * NOISE) - level
        self._gains[steps[-1]].append(gain)
        self._nodes[steps] = _Node(steps, level, parent.idle + 1 if gain <= NOISE else 0)

    def _best_move(self) -> tuple[_Node, str] | None:
        least = min((node.level for node in self._nodes.values() if node.level is not None), default=0.0)

        def weight(node: _Node) -> float:
            return _IDLE**node.idle * math.exp(-_GREED * (0.0 if node.level is None else node.level - least))

        most = max([MOST_PROMISE, *(self._expected(step, 0.0) for step in self._gains)])
        best, worth = None, _LEAST_WORTH
        for node in sorted(self._nodes.values(), key=weight, reverse=True):
            # Listing a candidate's moves takes time, so it waits until one of them could be the best.
            if weight(node) * most <= worth:
                break
            if node.untried is None:
                node.untried = dict(self._space.moves(node.steps)) if len(node.steps) < MOST_STEPS else {}
            for step, promise in node.untried.items():
                if (own := weight(node) * self._expected(step, promise)) > worth:
                    best, worth = (node, step), own
        return best

    def _expected(self, step: str, promise: float) -> float:
        if step not in self._begun:
            return promise
        gains = self._gains.get(step, [])
        paid = [gain for gain in gains if gain > NOISE]
        harm = math.exp(_GREED * min(0.0, max(gains, default=0.0)))
        hope = MOST_PROMISE + max(paid) if paid else promise * _TRIED_ELSEWHERE * harm
        return hope / (1 + len(gains) - len(paid) - bool(gains and not paid))


def _level(cost: float | None) -> float | None:
    # A fusion of views alone costs nothing.
    return None if cost is None else math.log(max(cost, 1e-3))
