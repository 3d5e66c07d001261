"""The two statements of a census: one for the columns, and one for segments and repeated rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count
from typing import TypeVar

from ebbline.checks.metrics.profiling.traits import Watched, level, size, traits
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.dialect import all_of, count_if, only_if
from ebbline.sources.scanner import Span
from ebbline.sources.table import Table, plain_value
from ebbline_baselines.watch.terms import ColumnProfile, SegmentProfile, TableProfile, Value

T = TypeVar("T")
AT_ONCE = 50  # columns to a statement, so that its cost grows no faster than the table
MOST_VALUES = 300  # in one period; a column with more gives none
LONGEST_VALUE = 100
SEGMENT_VALUES = 15  # the largest of each segment column
HOUR = ""  # in the place of a column's name


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE))


def _named(items: Iterable[str]) -> str:
    """To follow other items of a SELECT. Some engines take two equal ones with no name for one column."""
    return "".join(f", {sql} AS a{place}" for place, sql in enumerate(items))


class Counting:
    def __init__(self, table: Table, span: Span, where: str | None, sample: str | None = None) -> None:
        self.table, self.sql, self.span, self.sample = table, table.sql, span, sample
        self.period = "0" if span.whole else table.time().period(span.first, span.last)
        window = None if span.whole else span.window(table.time())
        self.rows = f"FROM {table.relation} WHERE {all_of(window, where, sample)}"

    def _fetch(self, cells: dict[str, str], branches: list[str]) -> Iterator[tuple[int, Row]]:
        """Each branch reads `ebbline_rows`, and gives its own number and the period first."""
        listed = "".join(f", {sql} AS {name}" for name, sql in cells.items())
        rows = f"SELECT {self.period} AS p{listed} {self.rows}"
        shared = f"WITH ebbline_rows AS ({rows})" if self.sample else self.sql.clause("shared", "ebbline_rows", rows)
        for row in self.table.engine.fetch(f"{shared} {' UNION ALL '.join(branches)}"):
            if row[1] is None:
                cause = f"The column {self.table.dataset.time} holds a value that is not a time."
                raise Unmeasurable("unreadable_time", cause)
            yield self.span.last if self.span.whole else int(row[1]), row

    def sizes(self) -> list[int]:
        """The rows of each period that has any."""
        return [int(row[2]) for _, row in self._fetch({}, ["SELECT 0, p, COUNT(*) FROM ebbline_rows GROUP BY p"])]

    def columns(self, columns: Sequence[Watched], named: Collection[str]) -> dict[int, dict[str, ColumnProfile]]:
        """Rows are first grouped by value, so that each trait is worked out once for each value."""
        groups: dict[int, dict[Watched, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for batch in _batches(columns):
            slots = max(len(traits(self.sql, column, "v")) for column in batch)
            cells = {f"v{n}": column.value for n, column in enumerate(batch)}
            cells |= {f"u{n}": only_if("1", column.unreadable) for n, column in enumerate(batch) if column.unreadable}
            branches = [self._column(n, column, column.name in named, slots) for n, column in enumerate(batch)]
            for period, row in self._fetch(cells, branches):
                groups[period][batch[row[0]]].append(row[2:])
        return {
            period: {c.name: self._census(c, own[c], c.name in named) for c in columns}
            for period, own in groups.items()
        }

    def _column(self, number: int, column: Watched, named: bool, slots: int) -> str:
        sql, value = self.sql, f"v{number}"
        keys = dict.fromkeys(["p", f"({value})", sql("exact", value) if column.scale == "text" else f"({value})"])
        unreadable = f"COUNT(u{number})" if column.unreadable else "0"
        grouped = (
            f"SELECT p, {value} AS v, COUNT(*) AS n, {unreadable} AS u FROM ebbline_rows GROUP BY {', '.join(keys)}"
        )
        name = sql("exact", sql("text", "v" if named else "NULL"))
        if named:
            few = f"COUNT(*) OVER (PARTITION BY p) <= {MOST_VALUES}"
            name = only_if(name, few, f"{sql('length', sql('text', 'v'))} <= {LONGEST_VALUE}")
        sized = f"SELECT p, v, n, u, {size(sql, column, 'v')} AS s, {name} AS named FROM ({grouped}) AS grouped"
        counts = [f"SUM(CASE WHEN {condition} THEN n ELSE 0 END)" for condition in traits(sql, column, "v").values()]
        filled, summed = (
            only_if("n", "v IS NOT NULL"),
            level(sql, column, "v").replace("NULL", "0e0", column.scale == "other"),
        )
        totals = ["SUM(n)", "SUM(u)", f"SUM({filled})", "COUNT(v)", f"MAX({filled})", f"SUM(n * {summed})"]
        listed = _named([*totals, *counts, *["0"] * (slots - len(counts))])
        return f"SELECT {number}, p, s, named{listed} FROM ({sized}) AS sized GROUP BY p, s, named"

    def _census(self, column: Watched, groups: list[Row], named: bool) -> ColumnProfile:
        sizes, names, *sums = zip(*groups, strict=True)
        rows, unreadable, filled, distinct, most, levels, *counts = ([n or 0 for n in each] for each in sums)
        found = dict(zip(traits(self.sql, column, "v"), map(sum, counts), strict=False))
        found |= {"null": sum(rows) - sum(filled) - sum(unreadable), "unreadable": sum(unreadable)}
        found |= {"repeats": sum(filled) - sum(distinct), "commonest": max(most) - (max(most) > 0)}
        by_size: dict[int, int] = defaultdict(int)
        for own, number in zip(sizes, rows, strict=True):
            if own is not None:
                by_size[int(own)] += int(number)
        census = ColumnProfile(
            scale=column.scale,
            traits={name: int(number) for name, number in found.items() if number},
            sizes=[[own, by_size[own]] for own in sorted(by_size)],
        )
        if by_size:
            census["level"] = round(sum(map(float, levels)) / sum(by_size.values()), 3)
        if named and all(name is not None for name, number in zip(names, filled, strict=True) if number):
            pairs = ((self._value(column, name), int(n)) for name, n in zip(names, filled, strict=True) if n)
            census["values"] = [[value, n] for value, n in sorted(pairs, key=lambda pair: (-pair[1], str(pair[0])))]
        return census

    def _value(self, column: Watched, text: object) -> Value:
        plain = str(plain_value(text))
        if column.scale == "text":
            return str(self.table.plain(column.name, plain))
        return (
            plain == "1"
            if column.scale == "other" and column.name != HOUR
            else int(float(plain) if "." in plain else plain)
        )

    def across(
        self, columns: Sequence[Watched], segments: Sequence[Watched], censuses: dict[int, TableProfile]
    ) -> None:
        """Add what takes several columns at once. Only what the columns' own counts leave open is asked for."""
        counted = [census["columns"] for census in censuses.values()]
        may_repeat = not counted or any(all(_has_repeats(own) for own in each.values()) for each in counted)
        for batch, number in zip(_batches(columns), count(), strict=False):
            cells = {f"v{n}": column.value for n, column in enumerate(batch)}
            cells |= {f"s{n}": segment.value for n, segment in enumerate(segments)}
            sums = {
                (what, column.name): aggregate
                for n, column in enumerate(batch)
                for what, aggregate in self._within(column, f"v{n}", [each[column.name] for each in counted])
            }
            branches = [self._segment(n, each, sums.values()) for n, each in enumerate(segments) if sums]
            if may_repeat and not number:
                branches.append(self._distinct_rows(columns, len(sums)))
            groups: dict[tuple[int, int], list[Row]] = defaultdict(list)
            for period, row in self._fetch(cells, branches) if branches else ():
                groups[period, row[0]].append(row[2:])
            for (period, place), rows in groups.items():
                if place < 0:
                    censuses[period]["repeated"] = censuses[period]["rows"] - int(rows[0][1])
                else:
                    self._add_segment(censuses[period], segments[place], list(sums), rows)

    def _within(self, column: Watched, value: str, counted: list[ColumnProfile]) -> Iterator[tuple[str, str]]:
        if any("null" in own["traits"] or "unreadable" in own["traits"] for own in counted):
            yield "null", f"COUNT(*) - COUNT({value})"
        if any("default" in own["traits"] for own in counted):
            yield "default", count_if(traits(self.sql, column, value)["default"])
        if column.scale == "number":
            yield "level", f"AVG({level(self.sql, column, value)})"

    def _segment(self, number: int, segment: Watched, sums: Collection[str]) -> str:
        key = self.sql("exact", f"s{number}") if segment.scale == "text" else f"s{number}"
        rank = f"ROW_NUMBER() OVER (PARTITION BY p ORDER BY COUNT(*) DESC, {key}) AS place"
        grouped = f"SELECT p, {key} AS v, COUNT(*) AS n, {rank}{_named(sums)} FROM ebbline_rows"
        grouped += f" WHERE s{number} IS NOT NULL GROUP BY p, {key}"
        name, listed = self.sql("exact", self.sql("text", "v")), "".join(f", a{place}" for place in range(len(sums)))
        return f"SELECT {number}, p, {name}, n{listed} FROM ({grouped}) AS grouped WHERE place <= {SEGMENT_VALUES}"

    def _distinct_rows(self, columns: Sequence[Watched], slots: int) -> str:
        table, time = self.table, self.table.dataset.time
        keys = [self.sql("exact", c.value) if c.scale == "text" else c.value for c in columns]
        listed = "".join(f", {sql} AS v{n}" for n, sql in enumerate([*keys, *([table.quoted(time)] if time else [])]))
        distinct, name = f"SELECT DISTINCT {self.period} AS p{listed} {self.rows}", self.sql("text", "NULL")
        return f"SELECT -1, p, {name}, COUNT(*){_named(['0'] * slots)} FROM ({distinct}) AS once GROUP BY p"

    def _add_segment(
        self, census: TableProfile, segment: Watched, sums: list[tuple[str, str]], rows: list[Row]
    ) -> None:
        """Only values that the column's own census may keep."""
        kept = [value for value, _ in census["columns"][segment.name].get("values", ())]
        by_value = {self._value(segment, row[0]): row for row in rows}
        if not (values := [value for value in kept if value in by_value]):
            return
        _, sizes, *found = zip(*(by_value[value] for value in values), strict=True)
        blank = SegmentProfile(values=values, rows=list(map(int, sizes)), null={}, default={}, level={})
        own = census["segments"].setdefault(segment.name, blank)
        for (what, name), numbers in zip(sums, found, strict=True):
            if name != segment.name and what == "level":
                own["level"][name] = [None if number is None else round(100 * number) for number in numbers]
            elif name != segment.name and any(numbers):
                own["null" if what == "null" else "default"][name] = list(map(int, numbers))


def _has_repeats(column: ColumnProfile) -> bool:
    traits = column["traits"]
    return "repeats" in traits or traits.get("null", 0) + traits.get("unreadable", 0) > 1
