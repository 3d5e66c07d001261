"""What the detector's parts remember, in a form that can be put away for one series and taken up again."""

from collections.abc import Iterator

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints


class Component:
    """Its memory is its public arrays, whose last axis is the series, and the parts among its attributes."""

    def _memory(self) -> Iterator[np.ndarray]:
        for name, held in vars(self).items():
            if isinstance(held, Component) and not name.startswith("_"):
                yield from held._memory()
            elif isinstance(held, np.ndarray) and not name.startswith("_"):
                yield held

    def export(self, columns: Ints) -> Floats:
        """A row of numbers for each of these series."""
        return np.hstack([held[..., columns].reshape(-1, len(columns)).T for held in self._memory()], dtype=float)

    def restore(self, columns: Ints, numbers: Floats) -> None:
        start = 0
        for held in self._memory():
            size = held.size // held.shape[-1]
            held[..., columns] = numbers[:, start : start + size].T.reshape(*held.shape[:-1], len(columns))
            start += size


class Mean(Component):
    """A weighted mean that forgets, pulled towards a prior while it has seen little."""

    def __init__(self, shape: int | tuple[int, ...], memory: float, prior: float, prior_weight: float) -> None:
        self.total, self.weight = np.zeros(shape), np.zeros(shape)
        self.memory, self.prior, self.prior_weight = memory, prior, prior_weight

    def value(self, row: int | slice = slice(None)) -> Floats:
        return (self.total[row] + self.prior * self.prior_weight) / (self.weight[row] + self.prior_weight)

    def add(self, value: Floats, weight: Floats | Flags, row: int | slice = slice(None)) -> None:
        kept = 1 - weight / self.memory
        self.total[row] = self.total[row] * kept + weight * value
        self.weight[row] = self.weight[row] * kept + weight

    def forget(self, column: int) -> None:
        self.total[..., column] = self.weight[..., column] = 0


class Ring(Component):
    """The last so many values of each series."""

    def __init__(self, length: int, count: int, blank: float = np.nan) -> None:
        self.values, self.next = np.full((length, count), blank, float), 0

    def push(self, values: Floats) -> None:
        self.values[self.next] = values
        self.next = (self.next + 1) % len(self.values)

    def back(self, steps: int | Ints, column: int | slice = slice(None)) -> Floats:
        """The value that was pushed last is one step back."""
        found: Floats = self.values[(self.next - steps) % len(self.values), column]
        return found

    def _memory(self) -> Iterator[np.ndarray]:
        if self.next:
            self.values, self.next = np.roll(self.values, -self.next, axis=0), 0
        yield self.values
