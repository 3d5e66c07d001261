"""Runs two versions of a model's SQL, and compares their fingerprints period by period."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime

from ebbline.checks.metrics.past.fingerprints import ROW_COLUMNS, Fingerprint, Fingerprinter
from ebbline.checks.metrics.queries import summarize
from ebbline.common.errors import Unmeasurable
from ebbline.common.words import name_key
from ebbline.sources.engines.base import Relation
from ebbline.sources.engines.columns import Column
from ebbline.sources.scanner import MAX_AGGREGATES
from ebbline.sources.statements.columns import KnownTable
from ebbline.sources.statements.masking import MASK
from ebbline.sources.statements.rerunning import Rerun, rerun_of
from ebbline.sources.statements.versions import Statement, as_run_with
from ebbline.sources.table import Table

RECENT_PERIODS = 14  # of a large or incremental table
UNDATED = -1  # in place of a period: all other rows
WHOLE_ROWS = ""  # in place of a column: a hash of each row


@dataclass
class PeriodOutput:
    """What one version makes of one period."""

    rows: int = 0
    cells: dict[str, Fingerprint] = field(default_factory=dict)  # by column


Output = dict[int, PeriodOutput]


@dataclass
class SqlComparison:
    before: Output
    after: Output
    changed: dict[str, list[int]]  # the periods in which each column differs, among those with as many rows
    added: list[str]
    removed: list[str]
    retyped: list[str]
    is_recent: bool  # only the newest periods were compared
    doubts: list[str]  # why a lack of differences proves nothing

    @property
    def periods(self) -> list[int]:
        return sorted(self.before.keys() | self.after.keys())

    def rows(self, period: int) -> tuple[int, int]:
        return self.before.get(period, PeriodOutput()).rows, self.after.get(period, PeriodOutput()).rows

    @property
    def with_other_rows(self) -> list[int]:
        return [period for period in self.periods if len(set(self.rows(period))) > 1]

    @property
    def differs(self) -> bool:
        return bool(self.with_other_rows or self.changed or self.removed or self.retyped)


class SqlComparer:
    """Compares versions of the SQL of one table, in its source. It raises `Unmeasurable` where it cannot."""

    def __init__(self, table: Table, now: datetime, redacted: Collection[str]) -> None:
        self.table, self.dataset, self.redacted = table, table.dataset, redacted
        self.newest = self.dataset.newest_period(now)
        self.recent_from = self.newest - RECENT_PERIODS + 1

    def compare(self, old: Statement, new: Statement) -> SqlComparison:
        if "posted" in (old.reporter, new.reporter):  # A token must not be a way to read the source.
            raise Unmeasurable("not_supported", "SQL that is posted to the API is never run.")
        if not (old.compiled and new.compiled):
            raise Unmeasurable("not_supported", "The manifest had no compiled SQL, as after `dbt parse`.")
        if set(MASK.findall(old.compiled)) ^ set(MASK.findall(new.compiled)):
            raise Unmeasurable("not_supported", "The versions differ in a value that is masked.")
        reruns = self._rerun(as_run_with(old, new), old), self._rerun(new.compiled, new)
        before, after = (self._open(rerun) for rerun in reruns)
        added = [column.name for column in after.columns if not before.find(column.name)]
        removed = [column.name for column in before.columns if not after.find(column.name)]
        before, after, retyped = self._on_shared_columns(before, after)

        is_timed = bool(self.dataset.time and after.find(self.dataset.time))
        is_recent = is_timed and (new.is_incremental or self._is_large())
        first, second = (self._read(table, is_timed, is_recent) for table in (before, after))
        if new.is_incremental and is_timed and first and second and min(first) != min(second):
            # A filter on the clock has cut one side short, perhaps in the middle of a period.
            start = max(min(first), min(second))
            first, second = ({period: it for period, it in side.items() if period > start} for side in (first, second))
        comparison = SqlComparison(first, second, _changed(first, second), added, removed, retyped, is_recent, [])

        filters = [rerun.own_filters for rerun in reruns]
        if all(filters) and filters[0] != filters[1]:
            comparison.doubts.append("Its incremental filter has changed, which a full build does not show.")
        if not (first or second):
            comparison.doubts.append("Neither version gives any rows now.")
        if comparison.with_other_rows or comparison.changed:
            _drop_unsteady(comparison, self._read(before, is_timed, is_recent))
        return comparison

    def _rerun(self, sql: str, statement: Statement) -> Rerun:
        table, name = self.table, str(self.dataset.table)
        own = KnownTable(table.name, [name.replace('"', "").replace("`", "").lower()], ())
        earlier = None
        if self.dataset.time:
            earlier = f"SELECT * FROM {table.relation} WHERE NOT ({table.time().between(self.recent_from, None)})"
        return rerun_of(sql, statement, own, earlier)

    def _open(self, rerun: Rerun) -> Table:
        engine = self.table.engine
        sql = f"{engine.sql.embed(rerun.sql)} AS source_rows"
        return Table(self.table.name, self.dataset, engine, Relation(sql, engine.describe(sql, None), sql))

    def _on_shared_columns(self, before: Table, after: Table) -> tuple[Table, Table, list[str]]:
        """Return both tables with only the columns that can be compared, and the names of those of another kind."""
        pairs: list[tuple[Column, Column]] = []
        retyped = []
        for new in after.columns:
            if not (old := before.find(new.name)):
                continue
            old = replace(old, name=new.name)
            if old.numeric and new.numeric and (old.native != new.native or _may_round(old)):
                # Equal numbers of two types have two hashes.
                old, new = (replace(column, kind="number", native="double") for column in (old, new))
            if old.kind == new.kind or "unknown" in (old.kind, new.kind):
                pairs.append((old, new))
            else:
                retyped.append(new.name)

        def with_columns(table: Table, side: int) -> Table:
            relation = Relation(table.relation, [pair[side] for pair in pairs], table.shown)
            return Table(table.name, self.dataset, table.engine, relation)

        return with_columns(before, 0), with_columns(after, 1), retyped

    def _is_large(self) -> bool:
        table = self.table
        most = table.engine.cells_a_run // max(len(table.columns), 1)
        some = table.engine.limited(f"SELECT 1 AS one FROM {table.relation}", most + 1)
        return bool(summarize(table, f"({some}) AS counted")[0] > most)

    def _read(self, table: Table, is_timed: bool, is_recent: bool) -> Output:
        prints = Fingerprinter(table, (), self.redacted)
        output: Output = {}
        step = MAX_AGGREGATES // len(Fingerprint._fields)
        for start in range(0, max(len(prints.columns), 1), step):
            columns = prints.columns[start : start + step]
            aggregates = {"rows": "COUNT(*)"}
            if prints.can_hash and len(columns) > 1 and not start:
                aggregates[WHOLE_ROWS] = f"SUM({prints.hash(columns[:ROW_COLUMNS], float_digits=3)})"
            for column in columns:
                aggregates |= prints.aggregates(column)
            for period, *values in table.engine.fetch(self._query(table, aggregates.values(), is_timed, is_recent)):
                group = dict(zip(aggregates, values, strict=True))
                if rows := int(group["rows"]):
                    cells = output.setdefault(int(period), PeriodOutput(rows)).cells
                    cells |= {column.name: prints.read(column, group) for column in columns}
                    cells |= {WHOLE_ROWS: Fingerprint(rows, int(group[WHOLE_ROWS]))} if WHOLE_ROWS in group else {}
        return output

    def _query(self, table: Table, aggregates: Collection[str], is_timed: bool, is_recent: bool) -> str:
        listed = ", ".join(aggregates)
        if not is_timed:
            return f"SELECT {UNDATED}, {listed} FROM {table.relation}"
        time = table.time()
        first = self.recent_from if is_recent else self.newest - self.dataset.history_periods + 1
        window, period = time.between(first, self.newest + 1), time.period(first, self.newest + 1)
        number = f"CASE WHEN {window} THEN {period} ELSE {UNDATED} END"
        where = f" WHERE {window}" if is_recent else ""
        rows = f"(SELECT source_rows.*, {number} AS ebbline_period FROM {table.relation}{where}) AS dated"
        return f"SELECT ebbline_period, {listed} FROM {rows} GROUP BY ebbline_period"


def _may_round(column: Column) -> bool:
    """Say whether a decimal has no fixed scale, so that the same sum may end in other digits."""
    return name_key(column.native) in ("numeric", "decimal")


def _changed(before: Output, after: Output) -> dict[str, list[int]]:
    changed: dict[str, list[int]] = {}
    for period in sorted(before.keys() & after.keys()):
        old, new = before[period], after[period]
        for name in new.cells if old.rows == new.rows else ():
            if new.cells[name].differs_from(old.cells[name]):
                changed.setdefault(name, []).append(period)
    if len(changed) > 1:  # Any changed column changes the rows' hash too.
        changed.pop(WHOLE_ROWS, None)
    return changed


def _drop_unsteady(comparison: SqlComparison, again: Output) -> None:
    """Leave out what differs between two runs of the old version, such as the time of the run."""
    before = comparison.before
    if any(again.get(period, PeriodOutput()).rows != output.rows for period, output in before.items()):
        raise Unmeasurable("not_measured", "The old version gives other rows each time that it is run.")
    if unsteady := _changed(before, again).keys():
        comparison.changed = {name: it for name, it in comparison.changed.items() if name and name not in unsteady}
