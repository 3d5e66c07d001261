"""Lists the keys in which a dataset differs from the one that a check compares it with."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.metrics.canonical import canonical, normalize_fetched
from ebbline.checks.metrics.comparing.pairs import CellRule, pair_rows
from ebbline.checks.metrics.comparing.ranges import DifferingRanges, HashedSide
from ebbline.common.errors import Unmeasurable
from ebbline.common.projections import grouped
from ebbline.sources.engines.base import Row
from ebbline.sources.table import Table

MAX_ROWS = 1_000_000  # that a scheduled run fetches
KINDS = {
    "missing_here": "missing here",
    "missing_in_source": "missing in source",
    "differing": "differing",
    "repeated": "repeated",
}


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


def find_differences(here: Side, source: Side, by: tuple[str, ...] = ()) -> Differences:
    ranges = DifferingRanges(_hashed(source, here, by), _hashed(here, source, by))
    differences = Differences()
    if not ranges.rows:
        return differences
    if ranges.rows > MAX_ROWS:
        message = f"The tables differ too widely to list: over {MAX_ROWS:,} rows would be fetched."
        raise Unmeasurable("too_many_differences", message)
    from ebbline.sources.engines.duck import FileEngine

    with closing(FileEngine()) as scratch:
        pairs = pair_rows(ranges.fetch_into(scratch, 2, [CellRule("text")] * len(here.values)), has_repeats=True)
        values = "".join(f", b{n}, h{n}" for n in range(len(here.values)))
        rows = scratch.fetch(f"SELECT k0, k1, in_base, in_head, on_both{values} FROM {pairs}")
    for (slice_key, key), of_key in grouped(rows, lambda row: row[:2]).items():
        in_source, in_here = of_key[0][2:4]
        if not (in_source and in_here):
            kind = "missing_here" if in_source else "missing_in_source"
        elif unmatched := [row[5:] for row in of_key if not row[4]]:
            kind = "differing"
            for n, name in enumerate(here.values):
                theirs, ours = ({row[2 * n + side] for row in unmatched} - {None} for side in (0, 1))
                differences.columns[name] += theirs != ours
        else:
            kind = "repeated"
        differences.keys.setdefault((slice_key, kind), []).append(key)
    return differences


def _hashed(side: Side, other: Side, by: tuple[str, ...]) -> HashedSide:
    table, size = side.table, len(side.key)
    for name in side.key:
        table.column(name)
    names = zip((*side.key, *side.values, *by), (*other.key, *other.values, *by), strict=True)
    twins = [(table, name, other.table, twin) for name, twin in names]
    texts = [canonical(*twin, side.now) for twin in twins]

    def convert(row: Row) -> Row:
        cells = [normalize_fetched(cell, *twin) for cell, twin in zip(row, twins, strict=False)]
        return table.slice_key(by, row[len(cells) :]), "|".join(cells[:size]), *cells[size : size + len(side.values)]

    leading = [each.table.column(each.key[0]) for each in (side, other)]
    is_whole = all(column.kind == "integer" and not column.as_written for column in leading)
    whole_key = table.quoted(side.key[0]) if is_whole else None
    return HashedSide(table, side.where, texts[:size], texts[size:], [*texts, *map(table.key, by)], convert, whole_key)
