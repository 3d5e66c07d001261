"""Chooses the rows that a diff compares, and the column by which it dates them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ebbline.checks.metrics.comparing.columns import ColumnPair, MatchedColumns
from ebbline.common.errors import EbblineError
from ebbline.common.instants import from_micros
from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table

OF_THE_LOAD = ("updated", "modified", "loaded", "synced", "ingested", "inserted", "deleted", "built", "valid_to")


class Narrowing(NamedTuple):
    where: str | None = None
    period: str | None = None  # one, or FIRST..LAST with either left out
    time: str | None = None  # the column

    def condition(self, matched: MatchedColumns, time: ColumnPair | None, side: int) -> str | None:
        if self.period and not time:
            raise EbblineError("a period needs a time column that both sides have. Name it with --time.")
        return self.on(matched.tables[side], time.sides[side].name if time else None)

    def for_tables(self, base: Table, head: Table, unfit: Collection[str] = ()) -> "Narrowing":
        """Return as much of it as two tables have the columns for, with the name of their time."""

        def has(columns: Iterable[str]) -> bool:
            return all(table.find(column) for column in columns for table in (base, head))

        named = self.time if self.time and has([self.time]) else None
        time = time_column(MatchedColumns(base, head, from_micros(0)), named, unfit)
        where = self.where if self.where and has(base.sql.columns_in(self.where)) else None
        return Narrowing(where, self.period if time else None, time.name if time else None)

    def on(self, table: Table, time: str | None) -> str | None:
        within = None
        if self.period and time:
            first, is_span, last = (part.strip() for part in self.period.partition(".."))
            number = table.dataset.named_period
            end = (number(last) if last else None) if is_span else number(first)
            within = table.time(time).between(number(first or "1970-01-08"), end)
        conditions = [table.condition(self.where), within]
        return all_of(*conditions) if any(conditions) else None


def time_column(matched: MatchedColumns, named: str | None, unfit: Collection[str]) -> ColumnPair | None:
    """Return the named column, or the dataset's, or else the first time that is neither `unfit` nor personal."""
    if wanted := named or matched.tables[0].dataset.time:
        found = next((pair for pair in matched.pairs if name_key(pair.name) == name_key(wanted)), None)
        if named and not found:
            raise EbblineError(f"the time {named!r} is not a column of both sides")
        return found if found and not (found.base.first_flaw or found.head.first_flaw) else None
    times = [pair for pair in matched.pairs if pair.form == "time" and not pair.is_private(set(map(name_key, unfit)))]
    return min(times, key=lambda pair: any(word in name_key(pair.name) for word in OF_THE_LOAD), default=None)
