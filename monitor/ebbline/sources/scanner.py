"""Runs the aggregates that checks ask for, one scan for all that share a grouping."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import quoted
from ebbline.common.readings import ReadingKey
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table
from ebbline.sources.times import TimeColumn

MAX_SLICES = 10_000
FIRST_FETCH = 5  # rows for each slice
MAX_AGGREGATES = 900  # PostgreSQL allows 1,664 columns in a result.
AggregateRow = dict[str, Any]  # a source's values, by the aggregate's name
AggregateRows = dict[ReadingKey, AggregateRow]
UNDATED = -(10**9)  # the period of rows with no time


@dataclass(frozen=True)
class Span:
    """The periods that a scan reads."""

    first: int
    last: int
    whole: bool = False  # Every row of the table counts in the last period.
    only: tuple[int, ...] = ()  # where just a few of its periods are wanted
    with_changes: bool = False  # A row also counts in the period in which it was last changed.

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
    """The rows and groups of a scan. Probes with equal groupings share one."""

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
    """The aggregates that one check asks for, by name."""

    grouping: Grouping
    aggregates: dict[str, str]


class TooManyCells(Unmeasurable):
    """A scan has too many slices for its span. It can be made for fewer `periods` at a time."""

    def __init__(self, periods: int) -> None:
        super().__init__("too_many_slices", "There are too many slices to read all their periods at once.")
        self.periods = periods


class Scanner:
    def __init__(self, table: Table, most_cells: int | None = None) -> None:
        self.table = table
        self.most_cells = most_cells  # slices times periods, above which a scan is `TooManyCells`
        self.planned: dict[Grouping, list[Probe]] = defaultdict(list)
        self.results: dict[tuple[Grouping, str], dict[ReadingKey, Any]] = {}  # by grouping and aggregate
        self.failures: dict[Grouping, Unmeasurable] = {}
        self.row_counts: dict[int, int] = {}  # by period, from the scans that read every row
        self.few_valued: dict[str, int] | None = None  # the columns in which causes are looked for, once they are known
        self._others: dict[str, Scanner] = {}

    def of(self, other: Table) -> "Scanner":
        """Return the scanner of a table that this one is compared with, so that those checks share a scan too."""
        return self._others.setdefault(other.name, Scanner(other))

    def plan(self, probe: Probe) -> Probe:
        self.planned[probe.grouping].append(probe)
        return probe

    def has_read(self, probe: Probe) -> bool:
        return all((probe.grouping, sql) in self.results for sql in probe.aggregates.values())

    def read(self, probe: Probe) -> AggregateRows:
        grouping = probe.grouping
        if waiting := self.planned.pop(grouping, None):
            self._share(waiting)
        if grouping in self.failures:
            raise self.failures[grouping]
        if not self.has_read(probe):
            self._scan([probe])
        groups: AggregateRows = defaultdict(dict)
        for name, sql in probe.aggregates.items():
            for key, value in self.results[grouping, sql].items():
                if (key[0] <= grouping.span.last or grouping.onward) and (key[0] != UNDATED or grouping.undated):
                    groups[key][name] = value
        return dict(groups)

    def _share(self, probes: list[Probe]) -> None:
        """Scan for all probes at once. When that fails, halve them, so that one bad check stops no other."""
        try:
            if len(probes) == 1 or sum(len(probe.aggregates) for probe in probes) <= MAX_AGGREGATES:
                self._scan(probes)
                return
        except Unmeasurable as error:
            if error.code != "query_failed":  # Smaller scans of the same rows would fail, or time out, again.
                self.failures[probes[0].grouping] = error
                return
        if len(probes) > 1:
            self._share(probes[: len(probes) // 2])
            self._share(probes[len(probes) // 2 :])

    def _scan(self, probes: list[Probe]) -> None:
        table = self.table
        grouping = replace(
            probes[0].grouping,
            onward=any(probe.grouping.onward for probe in probes),
            undated=any(probe.grouping.undated for probe in probes),
        )
        span = grouping.span
        groups, source = self._groups_and_source(grouping)
        aggregates = list(dict.fromkeys(["COUNT(*)", *(sql for probe in probes for sql in probe.aggregates.values())]))
        # Text that is no time has no period. The last aggregate shows such a value.
        checks_text = not span.whole and table.time().is_text and not grouping.stage
        if checks_text:
            aggregates.append(f"MIN({table.time().name})")
        group_by = f" GROUP BY {', '.join(groups)}" if groups else ""
        rows, keys = self._fetch(f"SELECT {', '.join(groups + aggregates)} {source}{group_by}", grouping)
        for (period, _), row in zip(keys, rows, strict=True) if checks_text else ():
            if period == UNDATED and row[-1] is not None:
                cell = quoted(row[-1], table.dataset.time or "", table.dataset.redacted)
                message = f"The column {table.dataset.time} holds {cell}, which is not a time."
                raise Unmeasurable("unreadable_time", message)
        for position, sql in enumerate(aggregates, len(groups)):
            self.results[grouping, sql] = {key: row[position] for key, row in zip(keys, rows, strict=True)}
        reads_every_row = not (grouping.stage or grouping.where or grouping.relation or span.with_changes)
        if reads_every_row and span.whole != table.dataset.timed:
            counts = dict.fromkeys(range(span.first, span.last + 1), 0)
            for (period, _), count in self.results[grouping, "COUNT(*)"].items():
                if period in counts:
                    counts[period] += count
            self.row_counts |= counts

    def _groups_and_source(self, grouping: Grouping) -> tuple[list[str], str]:
        """Return the expressions to group by, and the query's FROM and WHERE."""
        table = self.table
        relation, period, window = grouping.span.rows(
            table, grouping.relation or table.relation, grouping.onward, grouping.undated
        )
        groups = [*filter(None, [period]), *map(table.key, grouping.by)]
        source = f"FROM {relation}"
        if window or grouping.where:
            source += f" WHERE {all_of(window, grouping.where)}"
        if not grouping.stage:
            return groups, source
        aliases = {f"ebbline_{index}": sql for index, sql in enumerate(groups)}
        stage = (
            grouping.stage.replace("{keys}", "".join(f"{sql} AS {alias}, " for alias, sql in aliases.items()))
            .replace("{groups}", "".join(f"{sql}, " for sql in groups))
            .replace("{partition}", f"PARTITION BY {', '.join(groups)}" if groups else "")
            .replace("{rows}", source)
        )
        return list(aliases), f"FROM ({stage}) AS staged"

    def _fetch(self, query: str, grouping: Grouping) -> tuple[list[Row], list[ReadingKey]]:
        """Return a scan's rows, and the period and slice of each."""
        span = grouping.span
        periods = span.last - span.first + 1
        start = 0 if span.whole else 1
        by_columns = slice(start, start + len(grouping.by))
        # A first, smaller fetch shows too many slices before all their periods have been read.
        for rows_per_slice in (FIRST_FETCH, max(min(periods + 1, 500), FIRST_FETCH)):
            most = MAX_SLICES * rows_per_slice if grouping.by else None
            rows = self.table.engine.fetch(query, most)
            slices = {row[by_columns] for row in rows}
            is_complete = most is None or len(rows) <= most
            if is_complete or len(slices) > MAX_SLICES:
                break
            if self.most_cells and not span.only and len(slices) * periods > self.most_cells:
                raise TooManyCells(max(self.most_cells // len(slices), 1))
        if not is_complete or len(slices) > MAX_SLICES:
            cause = f"`by: {', '.join(grouping.by)}` makes more than {MAX_SLICES:,} slices, the limit for a check."
            raise Unmeasurable("too_many_slices", cause)
        names = {values: self.table.slice_key(grouping.by, values) for values in sorted(slices, key=str)}
        if span.whole:
            return rows, [(span.last, names[row[by_columns]]) for row in rows]
        return rows, [(UNDATED if row[0] is None else int(row[0]), names[row[by_columns]]) for row in rows]
