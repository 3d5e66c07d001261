"""Looks in the tables upstream of a failure for the same fault, whether or not they have a check that would see it."""

import logging
from collections.abc import Sequence
from functools import cache

from ebbline.checks.base import Check
from ebbline.checks.metrics.queries import summarize
from ebbline.checks.types.not_null import NotNull, NotNullMetric
from ebbline.checks.types.unique import Unique
from ebbline.checks.types.valid import Valid, ValidMetric
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.words import name_key
from ebbline.config.tracing.columns import SqlLineage
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.session import SourceSession
from ebbline.sources.statements.columns import JoinedTable
from ebbline.sources.table import Table
from ebbline.store.context import Context
from ebbline.store.lineage import current_graph, sql_lineage
from ebbline_baselines.watch.terms import TableDetection
from ebbline_router.incidents import Origin

MOST_JOINS = 8  # whose keys are looked at, in one statement
STRAY_REPEATS = 0.5  # of a joined table's rows. With more, it is meant to have several for each key
log = logging.getLogger(__name__)


def look_upstream(
    context: Context, session: SourceSession, evaluation: Evaluation, checks: Sequence[MeasuredCheck]
) -> None:
    """Add to each check's newest failure the table upstream in which its fault is first found, if there is one."""
    failing = [(measured, max(keys)) for measured in checks if (keys := measured.failing())]
    if not failing:
        return
    with context.store.read() as db:
        graph = current_graph(db, context.config)
        if not (above := graph.lineage.ancestors(evaluation.name)):
            return
        search = _UpstreamSearch(session, sql_lineage(db, context.config, graph, [evaluation.name, *above]))
    for measured, key in failing:
        outcome, period = measured.outcomes[key], None if measured.check.metric.describes_now else key[0]
        try:
            origin = search.origin_of(evaluation.name, measured.check, outcome, period)
        except Unmeasurable as error:
            log.info("upstream could not be looked at", extra={"cause": str(error)})
            continue
        for each in measured.failing() if origin else ():
            measured.outcomes[each].investigation["upstream"] = origin


class _UpstreamSearch:
    def __init__(self, session: SourceSession, lineage: SqlLineage) -> None:
        self.session, self.lineage = session, lineage
        self._repeats = cache(self._count_repeats)

    def origin_of(self, name: str, check: Check, outcome: Outcome, period: int | None) -> Origin | None:
        if isinstance(check, Unique) and not check.of and check.up_to == 1:
            return self._of_repeats(name, tuple(map(name_key, check.columns)), period)
        if isinstance(check, NotNull | Valid) and check.column and not vars(check).get("equals"):
            return self._of_bad_values(name, check, name_key(check.column), period)
        if isinstance(outcome.evidence, TableDetection):
            what, column, *_ = outcome.evidence.shifts[0].signal if outcome.evidence.shifts else ("", None)
            if what == "null" and column and outcome.evidence.shifts[0].expected == 0:
                not_null = NotNull(type="not_null", column=column, reason=check.reason)
                return self._of_bad_values(name, not_null, name_key(column), period)
            return self._of_repeats(name, (), period) if what in ("repeated", "copy") else None
        effect = outcome.judgement.details.get("effect")
        has_grown = (
            outcome.judgement.code in ("count_differs", "sum_differs") and isinstance(effect, float) and effect > 0
        )
        if has_grown or (check.metric.kind == "row_count" and outcome.judgement.code in ("above_band", "above_limit")):
            origin = self._of_repeats(name, (), period)
            return origin and origin | {"guess": True}  # A join may always have multiplied these rows.
        return None

    def _of_repeats(self, name: str, key: tuple[str, ...], period: int | None) -> Origin | None:
        """Find where repeated rows come from: a key that was repeated already, or a joined table's."""
        if not (query := self.lineage.of(name)):
            return None
        copied = [query.copies[column] for column in key if column in query.copies]
        suspects = [each for each in query.joins[:MOST_JOINS] if each.table != name]
        if key and len(copied) == len(key) and len({each.table for each in copied}) == 1:
            suspects.append(JoinedTable(copied[0].table, tuple(each.column for each in copied)))
        for suspect in suspects:
            is_joined = suspect in query.joins
            same_period = self._same_period(name, suspect.table, period)
            rows, extra = self._repeats(suspect, same_period)
            is_met = self._is_met(suspect) if extra and is_joined else True
            if extra and is_met is not False and (extra <= STRAY_REPEATS * rows or not (is_joined or query.drops_rows)):
                joins = f", on which {name} joins it" if is_joined else ""
                keys, repeats = " and ".join(suspect.key), words.count(extra, "row")
                evidence = f"{suspect.table} repeats an earlier {keys} in {repeats}{joins}."
                origin = Origin(dataset=suspect.table, columns=list(suspect.key), evidence=evidence)
                if not is_met or (query.drops_rows and not is_joined):  # Those rows may never have come down.
                    origin["guess"] = True
                return self._of_repeats(suspect.table, suspect.key, same_period) or origin
        # Rows that were multiplied further up are only passed on.
        parents = sorted(query.tables - {name} - {each.table for each in query.joins})
        return None if key or len(parents) != 1 else self._of_repeats(parents[0], (), None)

    def _count_repeats(self, joined: JoinedTable, period: int | None) -> tuple[int, int]:
        """Return the rows that have a key, and those of them that repeat one."""
        table = self.session.table(joined.table)
        keys = [table.key(column) for column in joined.key]
        where = all_of(_window(table, period), *(f"{key} IS NOT NULL" for key in keys))
        groups = f"(SELECT COUNT(*) AS n FROM {table.relation} WHERE {where} GROUP BY {', '.join(keys)}) AS keyed"
        distinct, rows = summarize(table, groups, ["SUM(n)"])
        return int(rows or 0), int(rows or 0) - distinct

    def _is_met(self, joined: JoinedTable) -> bool | None:
        """Say whether a row of the join's other table has one of the repeated keys, or None if that cannot be asked."""
        if not joined.meets:
            return None
        own, (other_name, theirs) = joined.meets
        table, other = self.session.table(joined.table), self.session.table(other_name)
        if table.engine is not other.engine:
            return None
        keys = ", ".join(map(table.key, joined.key))
        repeated = f"SELECT {table.key(own)} AS repeated FROM {table.relation} GROUP BY {keys} HAVING COUNT(*) > 1"
        query = f"SELECT 1 FROM {other.relation} WHERE {other.key(theirs)} IN ({repeated})"
        return bool(other.engine.fetch(other.engine.limited(query, 1)))

    def _of_bad_values(self, name: str, check: NotNull | Valid, column: str, period: int | None) -> Origin | None:
        """Follow a column that is passed on unchanged, for as long as the table above breaks the same rule."""
        query = self.lineage.of(name)
        if not query or not (source := query.copies.get(column)) or source.table == name:
            return None
        table, period = self.session.table(source.table), self._same_period(name, source.table, period)
        there = check.model_copy(update={"column": source.column})
        metric = NotNullMetric(there) if isinstance(there, NotNull) else ValidMetric(there)
        where = all_of(_window(table, period), metric.conditions(table)["bad"])
        if rows := summarize(table, f"{table.relation} WHERE {where}")[0]:
            evidence = f"{words.count(rows, 'row')} of {source.table} {there.describe_fault()} too."
            origin = Origin(dataset=source.table, columns=[source.column], evidence=evidence)
            if query.drops_rows or check.where:  # Those may be rows that never came down.
                origin["guess"] = True
            further = self._of_bad_values(source.table, there, source.column, period)
            return further | {"guess": True} if further and origin.get("guess") else further or origin
        joined = next((each for each in query.joins if each.table == source.table), None)
        if joined and isinstance(check, NotNull):
            evidence = f"It has no such null, so some rows of {name} find no {' and '.join(joined.key)} in it."
            return Origin(dataset=source.table, columns=list(joined.key), evidence=evidence, guess=True)
        return None

    def _same_period(self, name: str, parent: str, period: int | None) -> int | None:
        """Return the period, if the child has its time from the parent's."""
        datasets, query = self.session.config.datasets, self.lineage.of(name)
        own, theirs = datasets[name], datasets[parent]
        time = query.copies.get(name_key(own.time or "")) if query else None
        is_alike = time == (parent, name_key(theirs.time or "")) and (own.period, own.zone) == (
            theirs.period,
            theirs.zone,
        )
        return period if is_alike else None


def _window(table: Table, period: int | None) -> str | None:
    return None if period is None else table.time().between(period, period)
