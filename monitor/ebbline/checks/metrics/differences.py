"""Finds the rows in which two tables differ, in any two engines, without moving either table.

Each side sums a hash of its rows over ranges of the key. Only ranges whose sums differ are split again, and only
the last, small ones are fetched.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.metrics.canonical import canonical, joined, settled
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.dialect import HASH_SPACE, all_of
from ebbline.sources.table import Table

FIRST_SPLIT, SPLIT = 4096, 64
SMALL_RANGE = 64  # rows
MAX_RANGES = 400
MAX_ROWS = 1_000_000


RowsByKey = dict[tuple[str, str], Counter[tuple[str, ...]]]  # by slice and key, how often each row of values stands


class Side(NamedTuple):
    table: Table
    where: str
    key: tuple[str, ...]
    values: tuple[str, ...]  # columns or expressions
    now: datetime


@dataclass
class Differences:
    """Keys by their slice."""

    missing_here: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    missing_in_source: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    differing: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    repeated: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    columns: Counter[str] = field(default_factory=Counter)  # in which the differing rows differ

    def of(self, slice_key: str) -> dict[str, list[str]]:
        return {
            name: sorted(keys[slice_key], key=lambda k: (len(k), k))
            for name, keys in vars(self).items()
            if name != "columns" and keys.get(slice_key)
        }


class _Reader:
    def __init__(self, side: Side, other: Side, by: tuple[str, ...]) -> None:
        self.side, self.by, table = side, by, side.table
        for name in side.key:
            table.column(name)
        own, theirs = (*side.key, *side.values, *by), (*other.key, *other.values, *by)
        self.pairs = [(table, mine, other.table, twin) for mine, twin in zip(own, theirs, strict=True)]
        self.parts = [canonical(*pair, side.now) for pair in self.pairs]
        self.keys, self.digest = self.parts[: len(side.key)], table.sql("hash", joined(table, self.parts))
        leading = [s.table.column(s.key[0]) for s in (side, other)]
        self.ordered = all(column.kind == "integer" and not column.as_written for column in leading)
        self.position = table.quoted(side.key[0]) if self.ordered else table.sql("hash", joined(table, self.keys))

    def fetch(
        self, selected: str, ranges: list[tuple[int, int]] | None, tail: str = "", most: int | None = None
    ) -> list[Row]:
        within = (
            None if ranges is None else " OR ".join(f"{self.position} BETWEEN {low} AND {high}" for low, high in ranges)
        )
        table = self.side.table
        return table.engine.fetch(
            f"SELECT {selected} FROM {table.relation} WHERE {all_of(self.side.where, within)}{tail}", most
        )

    def sums(self, origin: int, width: int, ranges: list[tuple[int, int]] | None) -> dict[int, tuple[int, int]]:
        bucket = self.side.table.sql("divide", f"{self.position} - ({origin})", width)
        # 32 bits of each hash, so that the sum of a billion rows fits 64.
        rows = self.fetch(
            f"{bucket}, COUNT(*), SUM({self.side.table.sql('remainder', self.digest, 2**32)})",
            ranges,
            f" GROUP BY {bucket}",
        )
        return {int(index): (int(count), int(total)) for index, count, total in rows if index is not None}

    def rows(self, ranges: list[tuple[int, int]]) -> RowsByKey:
        table, size = self.side.table, len(self.keys)
        found: RowsByKey = defaultdict(Counter)
        for row in self.fetch(", ".join([*self.parts, *map(table.key, self.by)]), ranges, most=MAX_ROWS):
            cells = [settled(cell, *pair) for cell, pair in zip(row, self.pairs, strict=False)]
            found[table.slice_key(self.by, row[len(cells) :]), "|".join(cells[:size])][tuple(cells[size:])] += 1
        return found


def differences(here: Side, source: Side, by: tuple[str, ...] = ()) -> Differences:
    readers = _Reader(here, source, by), _Reader(source, here, by)
    origin, end = 0, HASH_SPACE
    if readers[0].ordered:
        ends = [
            int(v) for r in readers for v in r.fetch(f"MIN({r.position}), MAX({r.position})", None)[0] if v is not None
        ]
        origin, end = min(ends, default=0), max(ends, default=0)
    width, ranges = (end - origin) // FIRST_SPLIT + 1, None
    while True:
        own, other = (reader.sums(origin, width, ranges) for reader in readers)
        unequal = sorted(index for index in own.keys() | other.keys() if own.get(index) != other.get(index))
        if not unequal:
            return Differences()
        sizes = [max(own.get(index, (0,))[0], other.get(index, (0,))[0]) for index in unequal]
        ranges = _merged([(origin + index * width, origin + (index + 1) * width - 1) for index in unequal])
        if width == 1 or sum(sizes) <= SMALL_RANGE * len(sizes) or len(unequal) > FIRST_SPLIT / 2:
            break
        width = max(width // SPLIT, 1)
    if sum(sizes) > MAX_ROWS:
        raise Unmeasurable(
            "too_many_differences", f"The tables differ too widely to list: over {MAX_ROWS:,} rows would be fetched."
        )
    return _compare(readers[0].rows(ranges), readers[1].rows(ranges), here.values)


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the nearest neighbours until few enough ranges are left for one WHERE clause."""
    gaps = sorted(range(1, len(ranges)), key=lambda index: ranges[index - 1][1] - ranges[index][0])
    cuts = sorted(index for index in gaps[: MAX_RANGES - 1] if ranges[index][0] > ranges[index - 1][1] + 1)
    return [
        (ranges[first][0], ranges[after - 1][1]) for first, after in zip([0, *cuts], [*cuts, len(ranges)], strict=True)
    ]


def _compare(own: RowsByKey, other: RowsByKey, names: tuple[str, ...]) -> Differences:
    found = Differences()
    for place in own.keys() | other.keys():
        if place not in own:
            found.missing_here[place[0]].append(place[1])
        elif place not in other:
            found.missing_in_source[place[0]].append(place[1])
        elif own[place].keys() != other[place].keys():
            found.differing[place[0]].append(place[1])
            for at, name in enumerate(names):
                found.columns[name] += {row[at] for row in own[place]} != {row[at] for row in other[place]}
        elif own[place] != other[place]:
            found.repeated[place[0]].append(place[1])
    return found
