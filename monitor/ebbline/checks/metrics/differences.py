"""Finds the rows in which two tables differ, in any two engines, without moving either table.

Each side sums a hash of its rows over ranges of the key. Only ranges whose sums differ are split again, and only
the last, small ones are fetched.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from ebbline.checks.metrics.canonical import canonical, joined, normalize_fetched
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.dialect import HASH_SPACE, all_of
from ebbline.sources.table import Table

FIRST_SPLIT, SPLIT = 4096, 64  # the ranges into which all keys are split, and then each range that differs
SMALL_RANGE = 64  # rows, which are fetched rather than split again
MAX_RANGES = 400  # in one WHERE clause
MAX_ROWS = 1_000_000
KINDS = {
    "missing_here": "missing here",
    "missing_in_source": "missing in source",
    "differing": "differing",
    "repeated": "repeated",
}

Ranges = list[tuple[int, int]]  # of positions, with both ends included
RowsByKey = dict[tuple[str, str], Counter[tuple[str, ...]]]  # by slice and key, how often each row of values occurs


class Side(NamedTuple):
    """The rows of one table that are compared."""

    table: Table
    where: str
    key: tuple[str, ...]
    values: tuple[str, ...]  # columns or expressions
    now: datetime


@dataclass
class Differences:
    keys: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by slice and kind
    columns: Counter[str] = field(default_factory=Counter)  # the number of differing keys that differ in each

    def in_slice(self, slice_key: str) -> dict[str, list[str]]:
        """Return a slice's keys by their kind of difference, with numbers in their natural order."""
        kinds = [kind for kind in KINDS if (slice_key, kind) in self.keys]
        return {kind: sorted(self.keys[slice_key, kind], key=lambda key: (len(key), key)) for kind in kinds}


class _Reader:
    """One side's queries. A row's position is its key if that is a whole number, and otherwise a hash of it."""

    def __init__(self, side: Side, other: Side, by: tuple[str, ...]) -> None:
        self.side, self.by = side, by
        self.table = table = side.table
        for name in side.key:
            table.column(name)
        names = zip((*side.key, *side.values, *by), (*other.key, *other.values, *by), strict=True)
        self.pairs = [(table, name, other.table, twin) for name, twin in names]
        self.parts = [canonical(*pair, side.now) for pair in self.pairs]
        self.digest = table.sql("hash", joined(table, self.parts))
        leading = [s.table.column(s.key[0]) for s in (side, other)]
        self.is_ordered = all(column.kind == "integer" and not column.as_written for column in leading)
        key = joined(table, self.parts[: len(side.key)])
        self.position = table.quoted(side.key[0]) if self.is_ordered else table.sql("hash", key)

    def _query(self, selected: str, ranges: Ranges) -> str:
        within = " OR ".join(f"{self.position} BETWEEN {low} AND {high}" for low, high in ranges)
        return f"SELECT {selected} FROM {self.table.relation} WHERE {all_of(self.side.where, within)}"

    def ends(self) -> list[int]:
        """Return the lowest and the highest position, if there are rows."""
        if not self.is_ordered:
            return [0, HASH_SPACE]
        ends = self.table.engine.fetch(self._query(f"MIN({self.position}), MAX({self.position})", []))[0]
        return [int(end) for end in ends if end is not None]

    def sums(self, origin: int, width: int, ranges: Ranges) -> dict[int, tuple[int, int]]:
        """Return the number of rows and the sum of their hashes, for each bucket of `width` positions."""
        bucket = self.table.sql("divide", f"{self.position} - ({origin})", width)
        digest = self.table.sql("remainder", self.digest, 2**32)  # so that the sum of a billion rows fits 64 bits
        rows = self.table.engine.fetch(f"{self._query(f'{bucket}, COUNT(*), SUM({digest})', ranges)} GROUP BY {bucket}")
        return {int(index): (int(count), int(total)) for index, count, total in rows if index is not None}

    def rows(self, ranges: Ranges) -> RowsByKey:
        size = len(self.side.key)
        query = self._query(", ".join([*self.parts, *map(self.table.key, self.by)]), ranges)
        rows: RowsByKey = defaultdict(Counter)
        for row in self.table.engine.fetch(query, MAX_ROWS):
            cells = [normalize_fetched(cell, *pair) for cell, pair in zip(row, self.pairs, strict=False)]
            slice_key = self.table.slice_key(self.by, row[len(cells) :])
            rows[slice_key, "|".join(cells[:size])][tuple(cells[size:])] += 1
        return rows


def find_differences(here: Side, source: Side, by: tuple[str, ...] = ()) -> Differences:
    readers = _Reader(here, source, by), _Reader(source, here, by)
    ends = [end for reader in readers for end in reader.ends()] or [0]
    origin = min(ends)
    width = (max(ends) - origin) // FIRST_SPLIT + 1
    ranges: Ranges = []  # at first, every row
    while True:
        ours, theirs = (reader.sums(origin, width, ranges) for reader in readers)
        unequal = sorted(index for index in ours.keys() | theirs.keys() if ours.get(index) != theirs.get(index))
        if not unequal:
            return Differences()
        rows = sum(max(ours.get(index, (0,))[0], theirs.get(index, (0,))[0]) for index in unequal)
        ranges = _merged([(origin + index * width, origin + (index + 1) * width - 1) for index in unequal])
        if width == 1 or rows <= SMALL_RANGE * len(unequal) or len(unequal) > FIRST_SPLIT / 2:
            break
        width = max(width // SPLIT, 1)
    if rows > MAX_ROWS:
        message = f"The tables differ too widely to list: over {MAX_ROWS:,} rows would be fetched."
        raise Unmeasurable("too_many_differences", message)
    return _compare(readers[0].rows(ranges), readers[1].rows(ranges), here.values)


def _merged(ranges: Ranges) -> Ranges:
    """Join the nearest neighbours until few enough ranges are left for one WHERE clause."""
    widest_gaps = sorted(range(1, len(ranges)), key=lambda index: ranges[index - 1][1] - ranges[index][0])
    cuts = sorted(index for index in widest_gaps[: MAX_RANGES - 1] if ranges[index][0] > ranges[index - 1][1] + 1)
    return [(ranges[first][0], ranges[after - 1][1]) for first, after in pairwise([0, *cuts, len(ranges)])]


def _compare(here: RowsByKey, source: RowsByKey, names: tuple[str, ...]) -> Differences:
    differences = Differences()
    for slice_key, key in here.keys() | source.keys():
        ours, theirs = (side.get((slice_key, key)) for side in (here, source))
        if ours == theirs:
            continue
        if not ours or not theirs:
            kind = "missing_in_source" if ours else "missing_here"
        elif ours.keys() == theirs.keys():
            kind = "repeated"
        else:
            kind = "differing"
            for n, name in enumerate(names):
                differences.columns[name] += {row[n] for row in ours} != {row[n] for row in theirs}
        differences.keys.setdefault((slice_key, kind), []).append(key)
    return differences
