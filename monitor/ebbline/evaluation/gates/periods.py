"""Finds which periods a candidate holds, and which of its earlier ones bear on the decision."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from ebbline.common.errors import Unmeasurable
from ebbline.common.projections import grouped
from ebbline.evaluation.gates.candidates import newest_row
from ebbline.evaluation.gates.policy import is_amiss
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.sources.engines.base import Relation
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span
from ebbline.sources.table import Table
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.record_table import Between, Db
from ebbline_router.incidents import ACCEPTING

WHOLE, PRESENT = 1 / 2, 1 / 5  # of a typical period's rows: for a period to be no stragglers, and to begin the span


def span_of(table: Table, given: int | None, now: datetime) -> Span | None:
    """Return the periods that a candidate holds. One takes its stragglers with it; several are each judged alone.

    Return None where the rows' times cannot be read, of which the checks will say more.
    """
    dataset = table.dataset
    with suppress(Unmeasurable):
        if not (newest := newest_row(table, None, now)):
            return None
        last = dataset.period_at(min(newest, now)) if given is None else given
        groups = Scanner(table).read(Probe(Grouping(Span(last - dataset.history_periods + 1, last)), {"n": "COUNT(*)"}))
        rows = {period: int(group["n"]) for (period, _), group in groups.items()}
        typical = _typical(list(rows.values()))
        whole = {period for period, count in rows.items() if count >= WHOLE * typical}
        if given is None and whole - {last} and dataset.starts(last + 1) > now:
            last -= 1  # a copy of a live table ends in a period that is still filling
        if whole <= {last}:
            return Span(last, last, whole=True)
        return Span(min(period for period, count in rows.items() if count >= PRESENT * typical), last)
    return None


def _typical(sizes: list[int]) -> int:
    """Return the size of the period that the median row is in, so that no number of stragglers lowers it."""
    ordered = sorted(sizes)
    return next((size for size, below in zip(ordered, accumulate(ordered), strict=True) if 2 * below >= sum(sizes)), 0)


def rows_outside(table: Table, span: Span) -> Table:
    """Return the rows that lie in none of a span's periods, or have no time, as a table."""
    time = table.time()
    where = f"CASE WHEN {time.between(span.first, span.last)} THEN 0 ELSE 1 END = 1"
    sql, shown = (f"(SELECT * FROM {rows} WHERE {where}) AS outside" for rows in (table.relation, table.shown))
    dataset = table.dataset.model_copy(update={"table": None})
    return Table(table.name, dataset, table.engine, Relation(sql, table.columns, shown, table.inferred))


@dataclass(frozen=True)
class EarlierPeriods:
    """What is known of a candidate's earlier periods, by check and period."""

    accepted: set[tuple[str, int]]  # by a verdict
    troubled: set[tuple[str, int]]  # their last result did not pass

    @classmethod
    def read(cls, db: Db, evaluation: Evaluation, span: Span) -> "EarlierPeriods":
        name, dataset = evaluation.name, evaluation.dataset
        if span.first == span.last:
            return cls(set(), set())
        judged = ((incident, each) for incident in ever_judged(db, dataset=name) for each in incident.occurrences)
        states = t.period_results.find(db, dataset=name, period_start=Between(dataset.starts(span.first)))
        return cls(
            {(incident.check, each.period) for incident, each in judged if incident.verdict_on(each) in ACCEPTING},
            {(each.check, dataset.period_at(each.period_start)) for each in states if each.state != "pass"},
        )


def keep_what_matters(
    evaluation: Evaluation, measured: MeasuredCheck, earlier: EarlierPeriods, unchanged: set[int]
) -> None:
    """Of the earlier periods, keep the outcomes that are amiss, and the passes that mend a failure on record."""
    outcomes, history_until = measured.outcomes, evaluation.adopts_before(measured)
    for period, keys in grouped(outcomes, lambda key: key[0]).items():
        faults = [key for key in keys if is_amiss(outcomes[key].judgement)]
        # A first run does not alert on old history, and neither does a copy of it. Bad rows are bad at any age.
        is_history = period in unchanged and period < history_until and measured.check.metric.kind != "bad_rows"
        is_accepted = (measured.name, period) in earlier.accepted and all(map(measured.verdict_stands, faults))
        passes = all(outcomes[key].judgement.state == "pass" for key in keys)
        mends = passes and (measured.name, period) in earlier.troubled
        if period != evaluation.newest and not mends and (not faults or is_history or is_accepted):
            for key in keys:
                del outcomes[key]
