"""Runs the aggregates that checks ask for, one scan for all that share a grouping."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import quoted
from ebbline.common.readings import Key
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table
from ebbline.sources.times import TimeColumn

MAX_SLICES, FIRST_FETCH = 10_000, 5  # the latter in rows for each slice
MAX_AGGREGATES = 900  # PostgreSQL allows 1,664 columns in a result
AggregateRow = dict[str, Any]  # a source's values, by the aggregate's name
AggregateRows = dict[Key, AggregateRow]
UNDATED = -(10**9)


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    whole: bool = False  # every row of the table counts as the last period
    only: tuple[int, ...] = ()  # where just a few of its periods are wanted
    with_changes: bool = False  # a row also counts in the period in which it was last changed

    def window(self, time: TimeColumn, onward: bool = False) -> str:
        if self.only:
            return time.among(self.only)
        return time.between(self.first, None if onward else self.last)

    def rows(self, table: Table, relation: str, onward: bool = False, undated: bool = False) -> "SpanRows":
        if self.whole:
            return SpanRows(relation, None, None)
        time = table.time()
        period = time.period(self.first, self.last)
        window = self.window(time, onward) + (f" OR {time.column.value} IS NULL" if undated else "")
        if not self.with_changes:
            return SpanRows(relation, period, window)
        changed = table.time(table.dataset.changed_at)
        later = changed.period(self.first, self.last)
        elsewhere = f"{period} <> {later}" + ("" if undated else f" OR {time.name} IS NULL")
        branches = (
            f"SELECT *, {number} AS ebbline_when FROM {relation} WHERE {where}"
            for number, where in ((period, window), (later, all_of(self.window(changed), elsewhere)))
        )
        return SpanRows(f"({' UNION ALL '.join(branches)}) AS ebbline_covered", "ebbline_when", None)


class SpanRows(NamedTuple):
    """A span's rows, as the parts of a query."""

    relation: str
    period: str | None
    window: str | None


@dataclass(frozen=True)
class Grouping:
    span: Span
    by: tuple[str, ...] = ()
    where: str | None = None
    relation: str | None = None
    # A first pass over the rows. {keys} stands for the period and slice columns, each followed by a comma,
    # {groups} for their expressions in the same form, {partition} for a window's, and {rows} for FROM and WHERE.
    stage: str | None = None
    onward: bool = field(default=False, compare=False)  # also read the periods after the span
    undated: bool = field(default=False, compare=False)  # also read rows with no time


@dataclass(frozen=True)
class Probe:
    grouping: Grouping
    aggregates: dict[str, str]


class Crowded(Unmeasurable):
    """A scan has too many slices for its span. It can be made for fewer `periods` at a time."""

    def __init__(self, periods: int) -> None:
        super().__init__("too_many_slices", "There are too many slices to read all their periods at once.")
        self.periods = periods


class Scanner:
    def __init__(self, table: Table, most_cells: int | None = None) -> None:
        self.table, self.most_cells = table, most_cells
        self.planned: dict[Grouping, list[Probe]] = defaultdict(list)
        self.results: dict[tuple[Grouping, str], dict[Key, Any]] = {}
        self.failures: dict[Grouping, Unmeasurable] = {}
        self.row_counts: dict[int, int] = {}
        self.few_valued: list[str] | None = None  # the columns in which causes are looked for, once they are known

    def plan(self, probe: Probe) -> Probe:
        self.planned[probe.grouping].append(probe)
        return probe

    def read(self, probe: Probe) -> AggregateRows:
        grouping = probe.grouping
        if waiting := self.planned.pop(grouping, None):
            self._share(waiting)
        if grouping in self.failures:
            raise self.failures[grouping]
        if any((grouping, sql) not in self.results for sql in probe.aggregates.values()):
            self._scan([probe])
        groups: AggregateRows = defaultdict(dict)
        for name, sql in probe.aggregates.items():
            for key, value in self.results[grouping, sql].items():
                if (key[0] <= grouping.span.last or grouping.onward) and (key[0] != UNDATED or grouping.undated):
                    groups[key][name] = value
        return dict(groups)

    def _share(self, probes: list[Probe]) -> None:
        """Scan for all at once. When that fails, halve them, so that one bad check stops no other."""
        try:
            if len(probes) == 1 or sum(len(probe.aggregates) for probe in probes) <= MAX_AGGREGATES:
                return self._scan(probes)
        except Unmeasurable as error:
            if error.code != "query_failed":  # smaller scans of the same rows would fail, or time out, again
                self.failures[probes[0].grouping] = error
                return None
        if len(probes) > 1:
            self._share(probes[: len(probes) // 2])
            self._share(probes[len(probes) // 2 :])
        return None

    def _query(self, probes: list[Probe]) -> tuple[str, list[str]]:
        grouping = replace(
            probes[0].grouping,
            onward=any(probe.grouping.onward for probe in probes),
            undated=any(probe.grouping.undated for probe in probes),
        )
        table, span = self.table, grouping.span
        relation, period, window = span.rows(
            table, grouping.relation or table.relation, grouping.onward, grouping.undated
        )
        groups = [*filter(None, [period]), *map(table.key, grouping.by)]
        aggregates = list(dict.fromkeys(["COUNT(*)", *(sql for probe in probes for sql in probe.aggregates.values())]))
        if not span.whole and table.time().text and not grouping.stage:
            aggregates.append(f"MIN({table.time().name})")
        rows = f"FROM {relation}"
        rows += f" WHERE {all_of(window, grouping.where)}" if window or grouping.where else ""
        if grouping.stage:
            parts = {
                "{keys}": "".join(f"{sql} AS ebbline_{index}, " for index, sql in enumerate(groups)),
                "{groups}": "".join(f"{sql}, " for sql in groups),
                "{partition}": f"PARTITION BY {', '.join(groups)}" if groups else "",
            }
            stage = grouping.stage
            for mark, sql in (parts | {"{rows}": rows}).items():
                stage = stage.replace(mark, sql)
            groups, rows = [f"ebbline_{index}" for index in range(len(groups))], f"FROM ({stage}) AS staged"
        query = f"SELECT {', '.join(groups + aggregates)} {rows}"
        return query + (f" GROUP BY {', '.join(groups)}" if groups else ""), aggregates

    def _scan(self, probes: list[Probe]) -> None:
        grouping, table = probes[0].grouping, self.table
        span, (query, aggregates) = grouping.span, self._query(probes)
        width = len(grouping.by) + (not span.whole)
        # A first, smaller fetch shows too many slices before all their periods have been read.
        for periods in (FIRST_FETCH, max(min(span.last - span.first + 2, 500), FIRST_FETCH)):
            rows = table.engine.fetch(query, most := MAX_SLICES * periods if grouping.by else None)
            slices = {row[not span.whole : width] for row in rows}
            if not most or len(rows) <= most or len(slices) > MAX_SLICES:
                break
            if self.most_cells and not span.only and len(slices) * (span.last - span.first + 1) > self.most_cells:
                raise Crowded(max(self.most_cells // len(slices), 1))
        names = {values: table.slice_key(grouping.by, values) for values in sorted(slices, key=str)[: MAX_SLICES + 1]}
        if len(names) > MAX_SLICES or (most and len(rows) > most):
            cause = f"`by: {', '.join(grouping.by)}` makes more than {MAX_SLICES:,} slices, the limit for a check."
            raise Unmeasurable("too_many_slices", cause)
        keys = []
        for row in rows:
            period = span.last if span.whole else UNDATED if row[0] is None else int(row[0])
            if period == UNDATED and table.time().text and not grouping.stage and row[-1] is not None:
                cell = quoted(row[-1], table.dataset.time or "", table.dataset.redacted)
                raise Unmeasurable(
                    "unreadable_time",
                    f"The column {table.dataset.time} holds {cell}, which is not a time.",
                )
            keys.append((period, names[row[not span.whole : width]]))
        for offset, sql in enumerate(aggregates, width):
            self.results[grouping, sql] = {key: row[offset] for key, row in zip(keys, rows, strict=True)}
        if (
            not (grouping.stage or grouping.where or grouping.relation or span.with_changes)
            and span.whole != table.dataset.timed
        ):
            counts = dict.fromkeys(range(span.first, span.last + 1), 0)
            for (period, _), count in self.results[grouping, "COUNT(*)"].items():
                if period in counts:
                    counts[period] += count
            self.row_counts |= counts
