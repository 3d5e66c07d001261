"""Walks the graph of which dataset feeds which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter


def reachable(start: str, neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    """Return everything that can be reached from a node, nearest first."""
    visited = {start}
    queue = [start]
    for node in queue:
        fresh = [other for other in sorted(neighbours(node)) if other not in visited]
        visited.update(fresh)
        queue += fresh
    return queue[1:]


class Lineage:
    def __init__(self, parents: Mapping[str, Iterable[str]]) -> None:
        self.parents = {name: sorted(above) for name, above in parents.items()}
        self._order: list[str] | None = None
        self.children: dict[str, list[str]] = defaultdict(list)
        for name, above in self.parents.items():
            for parent in above:
                self.children[parent].append(name)

    def ancestors(self, name: str) -> list[str]:
        return reachable(name, lambda node: self.parents.get(node, ()))

    def descendants(self, name: str) -> list[str]:
        return reachable(name, lambda node: self.children.get(node, ()))

    def order(self) -> list[str]:
        """Return every dataset after those that feed it."""
        if self._order is None:
            self._order = list(TopologicalSorter(self.parents).static_order())
        return self._order

    def cycle(self) -> list[str]:
        """Return datasets that feed each other in a circle, if there are any."""
        try:
            self.order()
        except CycleError as error:
            return list(error.args[1])
        return []
