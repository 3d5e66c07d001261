"""The building blocks of the series detector's state, which can be saved and restored one series at a time."""

from collections.abc import Iterator

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints


class Component:
    """A part of the state. What is saved is its public arrays, whose last axis is the series, and its public parts.

    An attribute that starts with an underscore is a setting, and is never learned.
    """

    def _memory(self) -> Iterator[np.ndarray]:
        for name, held in vars(self).items():
            if name.startswith("_"):
                continue
            if isinstance(held, Component):
                yield from held._memory()
            elif isinstance(held, np.ndarray):
                yield held

    def export(self, columns: Ints) -> Floats:
        """Return a row of numbers for each of these series."""
        return np.hstack([held[..., columns].reshape(-1, len(columns)).T for held in self._memory()], dtype=float)

    def restore(self, columns: Ints, numbers: Floats) -> None:
        """Take up the rows that `export` gave."""
        start = 0
        for held in self._memory():
            size = held.size // held.shape[-1]
            held[..., columns] = numbers[:, start : start + size].T.reshape(*held.shape[:-1], len(columns))
            start += size


class Mean(Component):
    """An exponentially weighted moving average, pulled towards a prior while it has seen little."""

    def __init__(self, shape: int | tuple[int, ...], memory: float, prior: float, prior_weight: float) -> None:
        self.total = np.zeros(shape)
        self.weight = np.zeros(shape)
        self._periods = memory
        self._prior = prior
        self._prior_weight = prior_weight

    def value(self, row: int | slice = slice(None)) -> Floats:
        return (self.total[row] + self._prior * self._prior_weight) / (self.weight[row] + self._prior_weight)

    def add(self, value: Floats, weight: Floats | Flags, row: int | slice = slice(None)) -> None:
        weight = weight.astype(float, copy=False)  # Flags would be converted for each use.
        kept = 1 - weight / self._periods
        totals, weights = self.total[row], self.weight[row]
        totals *= kept
        totals += weight * value
        weights *= kept
        weights += weight

    def forget(self, column: int) -> None:
        self.total[..., column] = self.weight[..., column] = 0


class Ring(Component):
    """A ring buffer of the latest values of each series."""

    def __init__(self, length: int, count: int, blank: float = np.nan) -> None:
        self.values = np.full((length, count), blank, float)
        self.next = 0

    def push(self, values: Floats) -> None:
        self.values[self.next] = values
        self.next = (self.next + 1) % len(self.values)

    def back(self, steps: int | Ints, column: int | slice = slice(None)) -> Floats:
        """Return the values so many steps back. The one that was pushed last is one step back."""
        return np.asarray(self.values[(self.next - steps) % len(self.values), column])

    def _memory(self) -> Iterator[np.ndarray]:
        if self.next:
            self.values = np.roll(self.values, -self.next, axis=0)
            self.next = 0
        yield self.values
