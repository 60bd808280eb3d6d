"""Disjoint sets, for the tensors, axes and sizes that belong together."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class UnionFind(Generic[Item]):
    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def root(self, item: Item) -> Item:
        """The one item that stands for all of its set."""
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)
            item = self._parents[item]
        return item

    def join(self, items: Iterable[Item]) -> None:
        """Merge the sets of these items into that of the first."""
        roots = list(map(self.root, items))
        self._parents.update((root, roots[0]) for root in roots[1:])

    def sets(self, items: Iterable[Item]) -> dict[Item, list[Item]]:
        """These items by their root, in the order given."""
        found: dict[Item, list[Item]] = {}
        for item in items:
            found.setdefault(self.root(item), []).append(item)
        return found
