"""Runs two versions of a model's SQL, and compares their fingerprints period by period."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ebbline.checks.metrics.comparing.columns import MatchedColumns
from ebbline.checks.metrics.comparing.totals import (
    UNDATED,
    WHOLE_ROWS,
    PeriodTotals,
    RowSelection,
    SideTotals,
    TotalsReader,
    changed_columns,
)
from ebbline.checks.metrics.queries import summarize
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.base import Relation
from ebbline.sources.statements.columns import KnownTable
from ebbline.sources.statements.masking import MASK
from ebbline.sources.statements.rerunning import Rerun, rerun_of
from ebbline.sources.statements.versions import Statement, as_run_with, incremental_branch, query_of
from ebbline.sources.table import Table

RECENT_PERIODS = 14  # of a large or incremental table


@dataclass
class SqlComparison:
    before: SideTotals
    after: SideTotals
    changed: dict[str, list[int]]  # the periods in which each column differs, among those with as many rows
    added: list[str]
    removed: list[str]
    retyped: list[str]
    is_recent: bool  # only the newest periods were compared
    doubts: list[str]  # why a lack of differences proves nothing
    is_built: bool = True  # as far as is known, the table no longer has the old version's rows

    @property
    def periods(self) -> list[int]:
        return sorted(self.before.keys() | self.after.keys())

    def rows(self, period: int) -> tuple[int, int]:
        return self.before.get(period, PeriodTotals()).rows, self.after.get(period, PeriodTotals()).rows

    @property
    def with_other_rows(self) -> list[int]:
        return [period for period in self.periods if len(set(self.rows(period))) > 1]

    @property
    def differs(self) -> bool:
        return bool(self.with_other_rows or self.changed or self.removed or self.retyped)


class SqlComparer:
    """Compares versions of the SQL of one table, in its source. It raises `Unmeasurable` where it cannot."""

    def __init__(self, table: Table, now: datetime, redacted: Collection[str]) -> None:
        self.table, self.dataset, self.now, self.redacted = table, table.dataset, now, redacted
        self.newest = self.dataset.newest_period(now)
        self.recent_from = self.newest - RECENT_PERIODS + 1

    def compare(self, old: Statement, new: Statement) -> SqlComparison:
        if "posted" in (old.reporter, new.reporter):  # A token must not be a way to read the source.
            raise Unmeasurable("not_supported", "SQL that is posted to the API is never run.")
        if not (old.compiled and new.compiled):
            raise Unmeasurable("not_supported", "The manifest had no compiled SQL, as after `dbt parse`.")
        masks = [_masks_in(each) for each in (old, new)]
        if masks[0] != masks[1]:
            raise Unmeasurable("not_supported", "The versions differ in a value that is masked.")
        reruns = self._rerun(as_run_with(old, new), old), self._rerun(new.compiled, new)
        before, after = (self._open(rerun) for rerun in reruns)
        matched = MatchedColumns(before, after, self.now)
        added, removed = ([column.name for column in columns] for columns in (matched.added, matched.removed))
        # Whole numbers that become decimals are compared by value.
        retyped = [p.name for p in matched.pairs if p.is_retyped and not (p.base.numeric and p.head.numeric)]
        pairs = [pair for pair in matched.pairs if pair.name not in retyped]

        time = self.dataset.time
        is_timed = bool(time and before.find(time) and after.find(time))
        is_recent = is_timed and (new.is_incremental or self._is_large())
        rows = [self._selection(table, is_timed, is_recent) for table in (before, after)]
        reader = TotalsReader(matched, pairs, self.redacted, with_prints=True)
        first, second = (reader.read(side, rows[side]) for side in (0, 1))
        unsteady = _unsteady(first, reader.read(0, rows[0])) if _differ(first, second) else set()
        if unsteady - {WHOLE_ROWS}:  # The hash of whole rows has to be taken again without those.
            reader = TotalsReader(matched, [pair for pair in pairs if pair.name not in unsteady], self.redacted, True)
            first, second = (reader.read(side, rows[side]) for side in (0, 1))

        doubts = list(_doubts(old, new, reruns, has_masks=bool(masks[0])))
        branch = incremental_branch(new)
        if is_timed and branch and "this" not in branch and first and second and min(first) != min(second):
            # A filter on the clock has cut one side short, perhaps in the middle of a period.
            start = max(min(first), min(second))
            first, second = ({period: it for period, it in side.items() if period > start} for side in (first, second))
            doubts.append("The versions cover other periods, and are the same where they overlap.")
        doubts += [] if first or second else ["Neither version gives any rows now."]
        changed = changed_columns(first, second)
        if WHOLE_ROWS in unsteady:
            changed.pop(WHOLE_ROWS, None)
        comparison = SqlComparison(first, second, changed, added, removed, retyped, is_recent, doubts)
        if comparison.differs and not new.is_incremental:
            comparison.is_built = self._differs_from_table(before, first, rows[0], changed)
        return comparison

    def compare_built(self, before: Table, after: Table, ignored: Collection[str]) -> SqlComparison:
        """Compare the numbers of two tables that are built already, in any engines."""
        matched, time = MatchedColumns(before, after, self.now), self.dataset.time
        pairs = [pair for pair in matched.pairs if pair.name not in ignored]
        is_timed = bool(time and before.find(time) and after.find(time))
        reader = TotalsReader(matched, pairs, self.redacted, with_prints=False)
        first, second = (
            reader.read(n, self._selection(table, is_timed, False)) for n, table in enumerate(matched.tables)
        )
        return SqlComparison(first, second, {pair.name: list(second) for pair in pairs}, [], [], [], False, [])

    def _differs_from_table(self, old: Table, totals: SideTotals, rows: RowSelection, columns: Collection[str]) -> bool:
        """Say whether the table is other than the old version makes it. A manifest is written even if a build fails."""
        matched = MatchedColumns(old, self.table, self.now)
        pairs = [pair for pair in matched.pairs if pair.name in columns and not pair.is_retyped]
        if (
            matched.added
            or matched.removed
            or len(pairs) < len(columns)
            or (rows.period and not self.table.find(str(self.dataset.time)))
        ):
            return True
        if any(pair.base.native != pair.head.native for pair in pairs):  # Their fingerprints are of another form.
            return True
        return _differ(_only(totals, columns), TotalsReader(matched, pairs, self.redacted, True).read(1, rows))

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

    def _is_large(self) -> bool:
        table = self.table
        most = table.engine.cells_a_run // max(len(table.columns), 1)
        some = table.engine.limited(f"SELECT 1 AS one FROM {table.relation}", most + 1)
        return bool(summarize(table, f"({some}) AS counted")[0] > most)

    def _selection(self, table: Table, is_timed: bool, is_recent: bool) -> RowSelection:
        if not is_timed:
            return RowSelection()
        time = table.time()
        first = self.recent_from if is_recent else self.newest - self.dataset.history_periods + 1
        window, period = time.between(first, self.newest + 1), time.period(first, self.newest + 1)
        return RowSelection(window if is_recent else None, f"CASE WHEN {window} THEN {period} ELSE {UNDATED} END")


def _only(totals: SideTotals, columns: Collection[str]) -> SideTotals:
    return {
        n: replace(it, prints={name: it.prints[name] for name in columns if name in it.prints})
        for n, it in totals.items()
    }


def _differ(before: SideTotals, after: SideTotals) -> bool:
    counts = [{period: totals.rows for period, totals in side.items()} for side in (before, after)]
    return counts[0] != counts[1] or bool(changed_columns(before, after))


def _unsteady(before: SideTotals, again: SideTotals) -> set[str]:
    """Return what differs between two runs of the old version, such as the time of the run."""
    if any(again.get(period, PeriodTotals()).rows != totals.rows for period, totals in before.items()):
        raise Unmeasurable("not_measured", "The old version gives other rows each time that it is run.")
    return set(changed_columns(before, again))


def _masks_in(statement: Statement) -> set[str]:
    query = query_of(statement.compiled, statement.dialect)
    return set(MASK.findall(query.sql(comments=False) if query else statement.compiled))


def _doubts(old: Statement, new: Statement, reruns: Sequence[Rerun], has_masks: bool) -> Iterator[str]:
    """Yield the reasons why two versions that gave the same rows may still differ."""
    branches, filters = [incremental_branch(each) for each in (old, new)], [rerun.own_filters for rerun in reruns]
    is_full_build = any(branches) and not all(filters)
    if branches[0] != branches[1] or (filters[0] != filters[1] and not is_full_build):
        yield "Its incremental filter has changed, which a full build does not show."
    if has_masks:
        yield "Both versions gave the same rows, but ran with a value masked."
