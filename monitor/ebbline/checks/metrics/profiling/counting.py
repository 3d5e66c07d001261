"""The two statements of a profile: one for the columns, and one for segments and repeated rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from ebbline.checks.metrics.profiling.traits import ProfiledColumn, level, size, traits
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
HOUR = ""  # the name under which the hour of the day is counted like a column
DISTINCT_ROWS = -1  # the number of the branch that counts them


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE))


def _aliased(items: Iterable[str]) -> str:
    """Name items that follow others in a SELECT. Some engines take two equal ones with no name for one column."""
    return "".join(f", {sql} AS a{place}" for place, sql in enumerate(items))


class Profiler:
    """Profiles the periods of a span, from the rows that meet `where` and are in the sample."""

    def __init__(self, table: Table, span: Span, where: str | None, sample: str | None = None) -> None:
        self.table, self.sql, self.span, self.sample = table, table.sql, span, sample
        self.period = "0" if span.whole else table.time().period(span.first, span.last)
        window = None if span.whole else span.window(table.time())
        self.rows = f"FROM {table.relation} WHERE {all_of(window, where, sample)}"

    def _fetch(self, cells: dict[str, str], branches: list[str]) -> dict[tuple[int, int], list[Row]]:
        """Return rows by period and branch. Each branch reads `ebbline_rows`, and selects its number and `p` first."""
        listed = "".join(f", {sql} AS {name}" for name, sql in cells.items())
        rows = f"SELECT {self.period} AS p{listed} {self.rows}"
        shared = f"WITH ebbline_rows AS ({rows})" if self.sample else self.sql.clause("shared", "ebbline_rows", rows)
        groups = defaultdict(list)
        for row in self.table.engine.fetch(f"{shared} {' UNION ALL '.join(branches)}"):
            if row[1] is None:
                message = f"The column {self.table.dataset.time} holds a value that is not a time."
                raise Unmeasurable("unreadable_time", message)
            groups[self.span.last if self.span.whole else int(row[1]), row[0]].append(row[2:])
        return groups

    def sizes(self) -> list[int]:
        """Return the number of rows of each period that has any."""
        groups = self._fetch({}, ["SELECT 0, p, COUNT(*) FROM ebbline_rows GROUP BY p"])
        return [int(rows[0][0]) for rows in groups.values()]

    def columns(self, columns: Sequence[ProfiledColumn], named: Collection[str]) -> dict[int, dict[str, ColumnProfile]]:
        """Profile each column, by period. Those that are `named` also give their values."""
        profiles: dict[int, dict[str, ColumnProfile]] = defaultdict(dict)
        for batch in _batches(columns):
            slots = max(len(traits(self.sql, column, "v")) for column in batch)
            cells = {f"v{n}": column.value for n, column in enumerate(batch)}
            cells |= {f"u{n}": only_if("1", column.unreadable) for n, column in enumerate(batch) if column.unreadable}
            branches = [self._column_query(n, column, column.name in named, slots) for n, column in enumerate(batch)]
            for (period, n), rows in sorted(self._fetch(cells, branches).items()):
                profiles[period][batch[n].name] = self._column_profile(batch[n], rows, batch[n].name in named)
        return profiles

    def _column_query(self, number: int, column: ProfiledColumn, named: bool, slots: int) -> str:
        """Sum a column's counts by size and name. It groups by value first, to work out each trait once a value."""
        sql, value = self.sql, f"v{number}"
        keys = dict.fromkeys(["p", f"({value})", sql("exact", value) if column.scale == "text" else f"({value})"])
        unreadable = f"COUNT(u{number})" if column.unreadable else "0"
        grouped = f"SELECT p, {value} AS v, COUNT(*) AS n, {unreadable} AS u FROM ebbline_rows"
        grouped += f" GROUP BY {', '.join(keys)}"
        name = sql("exact", sql("text", "v" if named else "NULL"))
        if named:
            few = f"COUNT(*) OVER (PARTITION BY p) <= {MOST_VALUES}"
            name = only_if(name, few, f"{sql('length', sql('text', 'v'))} <= {LONGEST_VALUE}")
        sized = f"SELECT p, v, n, u, {size(sql, column, 'v')} AS s, {name} AS named FROM ({grouped}) AS grouped"
        counts = [f"SUM(CASE WHEN {condition} THEN n ELSE 0 END)" for condition in traits(sql, column, "v").values()]
        filled = only_if("n", "v IS NOT NULL")
        log = "0e0" if column.scale == "other" else level(sql, column, "v")
        totals = ["SUM(n)", "SUM(u)", f"SUM({filled})", "COUNT(v)", f"MAX({filled})", f"SUM(n * {log})"]
        listed = _aliased([*totals, *counts, *["0"] * (slots - len(counts))])
        return f"SELECT {number}, p, s, named{listed} FROM ({sized}) AS sized GROUP BY p, s, named"

    def _column_profile(self, column: ProfiledColumn, fetched: list[Row], named: bool) -> ColumnProfile:
        sizes, names, *sums = zip(*fetched, strict=True)
        rows, unreadable, filled, distinct, commonest, levels, *by_trait = ([n or 0 for n in group] for group in sums)
        counts = dict(zip(traits(self.sql, column, "v"), map(sum, by_trait), strict=False))
        counts |= {"null": sum(rows) - sum(filled) - sum(unreadable), "unreadable": sum(unreadable)}
        counts |= {"repeats": sum(filled) - sum(distinct), "commonest": max(max(commonest) - 1, 0)}
        by_size: dict[int, int] = defaultdict(int)
        for size_bin, n in zip(sizes, rows, strict=True):
            if size_bin is not None:
                by_size[int(size_bin)] += int(n)
        profile = ColumnProfile(
            scale=column.scale,
            traits={name: int(n) for name, n in counts.items() if n},
            sizes=[[size_bin, n] for size_bin, n in sorted(by_size.items())],
        )
        if by_size:
            profile["level"] = round(sum(map(float, levels)) / sum(by_size.values()), 3)
        if named and all(name is not None for name, n in zip(names, filled, strict=True) if n):
            pairs = ((self._value(column, name), int(n)) for name, n in zip(names, filled, strict=True) if n)
            profile["values"] = [[value, n] for value, n in sorted(pairs, key=lambda pair: (-pair[1], str(pair[0])))]
        return profile

    def _value(self, column: ProfiledColumn, text: object) -> Value:
        plain = str(plain_value(text))
        if column.scale == "text":
            return str(self.table.plain(column.name, plain))
        if column.scale == "other" and column.name != HOUR:  # a boolean
            return plain == "1"
        return int(float(plain) if "." in plain else plain)

    def add_segments_and_repeats(
        self, columns: Sequence[ProfiledColumn], segments: Sequence[ProfiledColumn], profiles: dict[int, TableProfile]
    ) -> None:
        """Add what takes several columns at once. Only what the columns' own counts leave open is asked for."""
        periods = [profile["columns"] for profile in profiles.values()]
        may_repeat = not periods or any(all(map(_has_repeats, period.values())) for period in periods)
        for number, batch in enumerate(_batches(columns)):
            cells = {f"v{n}": column.value for n, column in enumerate(batch)}
            cells |= {f"s{n}": segment.value for n, segment in enumerate(segments)}
            sums = {
                (what, column.name): sql
                for n, column in enumerate(batch)
                for what, sql in self._segment_aggregates(column, f"v{n}", [period[column.name] for period in periods])
            }
            branches = [self._segment_query(n, segment, sums.values()) for n, segment in enumerate(segments) if sums]
            if may_repeat and number == 0:
                branches.append(self._distinct_rows_query(columns, len(sums)))
            if not branches:
                continue
            for (period, branch), rows in self._fetch(cells, branches).items():
                if branch == DISTINCT_ROWS:
                    profiles[period]["repeated"] = profiles[period]["rows"] - int(rows[0][1])
                else:
                    self._add_segment(profiles[period], segments[branch], list(sums), rows)

    def _segment_aggregates(
        self, column: ProfiledColumn, value: str, periods: list[ColumnProfile]
    ) -> Iterator[tuple[str, str]]:
        if any("null" in period["traits"] or "unreadable" in period["traits"] for period in periods):
            yield "null", f"COUNT(*) - COUNT({value})"
        if any("default" in period["traits"] for period in periods):
            yield "default", count_if(traits(self.sql, column, value)["default"])
        if column.scale == "number":
            yield "level", f"AVG({level(self.sql, column, value)})"

    def _segment_query(self, number: int, segment: ProfiledColumn, sums: Collection[str]) -> str:
        key = self.sql("exact", f"s{number}") if segment.scale == "text" else f"s{number}"
        grouped = f"SELECT p, {key} AS v, COUNT(*) AS n{_aliased(sums)} FROM ebbline_rows"
        grouped += f" WHERE s{number} IS NOT NULL GROUP BY p, {key}"
        name = self.sql("exact", self.sql("text", "v"))
        listed = "".join(f", a{place}" for place in range(len(sums)))
        # It is ranked in a query of its own, since BigQuery lets no window order by a grouped expression.
        rank = "ROW_NUMBER() OVER (PARTITION BY p ORDER BY n DESC, v) AS place"
        ranked = f"SELECT p, v, n, {rank}{listed} FROM ({grouped}) AS grouped"
        return f"SELECT {number}, p, {name}, n{listed} FROM ({ranked}) AS ranked WHERE place <= {SEGMENT_VALUES}"

    def _distinct_rows_query(self, columns: Sequence[ProfiledColumn], slots: int) -> str:
        table, time = self.table, self.table.dataset.time
        keys = [self.sql("exact", c.value) if c.scale == "text" else c.value for c in columns]
        listed = "".join(f", {sql} AS v{n}" for n, sql in enumerate([*keys, *([table.quoted(time)] if time else [])]))
        distinct = f"SELECT DISTINCT {self.period} AS p{listed} {self.rows}"
        cells = f"{self.sql('text', 'NULL')}, COUNT(*){_aliased(['0'] * slots)}"
        return f"SELECT {DISTINCT_ROWS}, p, {cells} FROM ({distinct}) AS once GROUP BY p"

    def _add_segment(
        self, profile: TableProfile, segment: ProfiledColumn, sums: list[tuple[str, str]], rows: list[Row]
    ) -> None:
        """Add a segment column's totals, for those of its values that its own profile may keep."""
        kept = [value for value, _ in profile["columns"][segment.name].get("values", ())]
        by_value = {self._value(segment, row[0]): row for row in rows}
        if not (values := [value for value in kept if value in by_value]):
            return
        _, sizes, *totals = zip(*(by_value[value] for value in values), strict=True)
        blank = SegmentProfile(values=values, rows=list(map(int, sizes)), null={}, default={}, level={})
        stored = profile["segments"].setdefault(segment.name, blank)
        for (what, name), numbers in zip(sums, totals, strict=True):
            if name == segment.name:
                continue
            if what == "level":
                stored["level"][name] = [None if number is None else round(100 * number) for number in numbers]
            elif any(numbers):
                stored["null" if what == "null" else "default"][name] = list(map(int, numbers))


def _has_repeats(column: ColumnProfile) -> bool:
    traits = column["traits"]
    return "repeats" in traits or traits.get("null", 0) + traits.get("unreadable", 0) > 1
