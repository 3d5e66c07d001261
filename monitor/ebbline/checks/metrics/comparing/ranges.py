"""Finds the rows in which two tables differ, in any two engines, without moving either table.

Each side sums a hash of its rows over ranges of the key. Only ranges whose sums differ are split again, and only
the last, small ones are fetched, into a DuckDB on this machine.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ebbline.checks.metrics.canonical import joined
from ebbline.checks.metrics.comparing.pairs import CellRows, CellRule
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.dialect import HASH_SPACE, all_of
from ebbline.sources.table import Table

if TYPE_CHECKING:
    from ebbline.sources.engines.duck import FileEngine

FIRST_SPLIT, SPLIT = 4096, 64  # the ranges into which all keys are split, and then each range that differs
SMALL_RANGE = 64  # rows, which are fetched rather than split again
MOST_SUMS = 2_000_000  # that one split may fetch
MAX_RANGES, MAX_LISTED = 400, 5_000  # in one WHERE clause
ROWS_A_FETCH = 200_000


class HashedSide(NamedTuple):
    """The rows of one table, as they are hashed and fetched."""

    table: Table
    where: str | None
    key_texts: Sequence[str]  # SQL for texts that are equal on both sides only where the cells are
    value_texts: Sequence[str]
    fetched: Sequence[str]  # SQL for the cells
    convert: Callable[[Row], Row]  # makes of those the key as texts, and then the values as texts or floats
    whole_key: str | None = None  # SQL for the key's first column, if that is a whole number on both sides


class Buckets(NamedTuple):
    """Ranges of positions, each of one width."""

    origin: int
    width: int
    rows: dict[int, int]  # by the range's number, on the side that has more


class _Reader:
    """One side's queries. A row's position is its key if that is a whole number, and otherwise a hash of it."""

    def __init__(self, side: HashedSide) -> None:
        self.side, self.table = side, side.table
        texts = [*side.key_texts, *side.value_texts]
        self.digest = self.table.sql("hash", joined(self.table, texts))
        self.position = self.table.sql("hash", joined(self.table, list(side.key_texts) or texts))

    def _query(self, selected: str, *conditions: str | None) -> str:
        return f"SELECT {selected} FROM {self.table.relation} WHERE {all_of(self.side.where, *conditions)}"

    def ends(self) -> list[int] | None:
        """Return the lowest and the highest key, or None if the keys cannot serve as positions."""
        if not (key := self.side.whole_key):
            return None
        low, high, nulls = self.table.engine.fetch(self._query(f"MIN({key}), MAX({key}), COUNT(*) - COUNT({key})"))[0]
        ends = [int(end) for end in (low, high) if end is not None]
        return None if nulls or any(abs(end) > 2**62 - 1 for end in ends) else ends

    def _bucket(self, origin: int, width: int) -> str:
        return self.table.sql("divide", f"{self.position} - ({origin})", width)

    def _within(self, buckets: Buckets, numbers: Sequence[int]) -> str:
        """Return a condition for some ranges. Their bounds come first, since an index serves only those."""
        origin, width = buckets.origin, buckets.width
        spans = [(origin + number * width, origin + (number + 1) * width - 1) for number in numbers]
        merged = _merged(spans)
        bounds = " OR ".join(f"{self.position} BETWEEN {low} AND {high}" for low, high in merged)
        is_exact = sum(high - low + 1 for low, high in merged) == len(numbers) * width
        return all_of(
            bounds, None if is_exact else f"{self._bucket(origin, width)} IN ({', '.join(map(str, numbers))})"
        )

    def sums(self, origin: int, width: int, within: Buckets | None) -> dict[int, tuple[int, int]]:
        """Return the number of rows and the sum of their hashes, for each range of `width` positions."""
        bucket = self._bucket(origin, width)
        digest = self.table.sql("remainder", self.digest, 2**32)  # so that the sum of a billion rows fits 64 bits
        conditions = [self._within(within, numbers) for numbers in _batches(within, None)] if within else [None]
        sums: dict[int, tuple[int, int]] = {}
        for condition in conditions:
            query = self._query(f"{bucket}, COUNT(*), SUM({digest})", condition)
            rows = self.table.engine.fetch(f"{query} GROUP BY {bucket}")
            sums |= {int(number): (int(count), int(total)) for number, count, total in rows}
        return sums

    def rows(self, buckets: Buckets) -> Iterator[list[Row]]:
        for numbers in _batches(buckets, ROWS_A_FETCH):
            query = self._query(", ".join(self.side.fetched), self._within(buckets, numbers))
            yield list(map(self.side.convert, self.table.engine.fetch(query)))


class DifferingRanges:
    """Finds the ranges that differ as it is made."""

    def __init__(self, base: HashedSide, head: HashedSide) -> None:
        self.readers = _Reader(base), _Reader(head)
        ends = [reader.ends() for reader in self.readers]
        positions = [0, HASH_SPACE]
        if None not in ends:
            positions = [end for side in ends for end in side or ()] or [0]
            for reader in self.readers:
                reader.position = str(reader.side.whole_key)
        # Each width divides the one before, so that no range lies in two of the last.
        least_width, width = (max(positions) - min(positions)) // FIRST_SPLIT + 1, 1
        while width * SPLIT < least_width:
            width *= SPLIT
        self.buckets = self._narrow(min(positions), -(-least_width // width) * width, width)

    @property
    def rows(self) -> int:
        """The rows that there are to fetch, on the side that has more."""
        return sum(self.buckets.rows.values())

    def _narrow(self, origin: int, width: int, next_width: int) -> Buckets:
        within = None
        while True:
            ours, theirs = (reader.sums(origin, width, within) for reader in self.readers)
            numbers = ours.keys() | theirs.keys()
            unequal = sorted(number for number in numbers if ours.get(number) != theirs.get(number))
            found = Buckets(origin, width, {n: max(ours.get(n, (0,))[0], theirs.get(n, (0,))[0]) for n in unequal})
            is_small = sum(found.rows.values()) <= SMALL_RANGE * len(unequal)
            is_dense = within and len(unequal) > len(numbers) / 2 > FIRST_SPLIT
            if width == 1 or is_small or is_dense or len(unequal) * SPLIT > MOST_SUMS:
                return found
            within, width, next_width = found, next_width, max(next_width // SPLIT, 1)

    def fetch_into(self, scratch: "FileEngine", key_size: int, cells: Sequence[CellRule]) -> CellRows:
        """Bring both sides' rows of these ranges into one engine."""
        import polars as pl

        schema: dict[str, pl.DataType] = {f"k{place}": pl.String() for place in range(key_size)}
        schema |= {f"c{n}": pl.Float64() if cell.form == "float" else pl.String() for n, cell in enumerate(cells)}
        queries = []
        for reader in self.readers:
            tables = [scratch.load(pl.DataFrame(rows, schema, orient="row")) for rows in reader.rows(self.buckets)]
            tables = tables or [scratch.load(pl.DataFrame(schema=schema))]
            queries.append(" UNION ALL ".join(f"SELECT * FROM {table}" for table in tables))
        as_fetched = [
            cell if cell.form == "float" else CellRule("text", is_compared=cell.is_compared) for cell in cells
        ]
        return CellRows(scratch, queries[0], queries[1], key_size, as_fetched)


def _batches(buckets: Buckets, most_rows: int | None) -> Iterator[list[int]]:
    numbers: list[int] = []
    rows = 0
    for number, size in buckets.rows.items():
        if numbers and (len(numbers) == MAX_LISTED or (most_rows and rows + size > most_rows)):
            yield numbers
            numbers, rows = [], 0
        numbers.append(number)
        rows += size
    if numbers:
        yield numbers


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the nearest neighbours until few enough ranges are left for one WHERE clause. Both ends are included."""
    widest_gaps = sorted(range(1, len(ranges)), key=lambda index: ranges[index - 1][1] - ranges[index][0])
    cuts = sorted(index for index in widest_gaps[: MAX_RANGES - 1] if ranges[index][0] > ranges[index - 1][1] + 1)
    return [(ranges[first][0], ranges[after - 1][1]) for first, after in pairwise([0, *cuts, len(ranges)])]
