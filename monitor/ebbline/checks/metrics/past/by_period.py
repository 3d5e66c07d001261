"""Rules on the changes to a table's periods: which are its way of filling, and which are rewrites."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import groupby

from ebbline.checks.metrics.base import RepairableColumns
from ebbline.checks.metrics.past.findings import Figure, PastFindings, Reach, Rewrite, RewriteKind, RewrittenSpan
from ebbline.checks.metrics.past.ledger import (
    ADDED,
    NO_PERIOD,
    REARRANGED,
    REMOVED,
    Compared,
    Difference,
    Ledger,
    PeriodRecord,
    column_of,
)
from ebbline.checks.metrics.past.period_changes import Changes, changes_since, comparable_periods
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount
from ebbline.common.words import name_key
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing import settling
from ebbline_baselines.ageing.settling import ChangeExtent, Comparison

SHOWN_SPANS = 3
KINDS: dict[str, RewriteKind] = {ADDED: "added", REMOVED: "removed", REARRANGED: "rearranged"}


class PeriodComparison:
    """One comparison. It gives the findings, the next ledger, and the one that would follow their acceptance."""

    def __init__(
        self,
        dataset: DatasetSpec,
        before: Ledger,
        now: dict[int, PeriodRecord],
        newest: int,
        bad_periods: Mapping[int, RepairableColumns],
        ignored: Collection[str],
    ) -> None:
        self.dataset, self.before, self.now, self.newest = dataset, before, now, newest
        self.bad_periods, self.ignored = bad_periods, ignored
        self.periods = comparable_periods(before, now, newest - dataset.history_periods + 1, newest)
        # What has stopped coming may come all at once.
        stalled_for = max((sum(step.state != "usual" for step in steps) for steps in before.steps.values()), default=0)
        last = min(before.newest, newest)
        self.table = Comparison(
            floor=dataset.revisit + stalled_for,
            horizon=dataset.fills_within,
            ages=[last - period for period in self.periods if self._was(period).rows and self._is(period).cells],
            gap=newest - last,
            looks=before.looks,
            late_until=before.fills_until(),
        )
        self.usual, self.late_rows = before.usual_extents(), before.usual_extents(taught=False).get(ADDED)
        looks = before.looks + (newest > before.newest)
        self.next = replace(
            before, newest=newest, looks=looks, habits=before.recent_habits(), doubts={}, runs_on_from={}
        )
        self.held: dict[str, Changes] = {}
        self.doubts: dict[str, int] = {}
        self.restored: dict[str, int] = {}  # the part of `runs_on_from` whose held periods are as they were again

    def _was(self, period: int) -> PeriodRecord:
        return self.before.periods.get(period, NO_PERIOD)

    def _is(self, period: int) -> PeriodRecord:
        return self.now.get(period, NO_PERIOD)

    def _changes_since(self, ledger: Ledger) -> dict[str, Changes]:
        return changes_since(ledger, self.now, self.periods, self.newest, self.ignored)

    def compare(self, pending: Difference | None, allow: Amount, allow_added: Amount) -> Compared:
        again = self._changes_since(pending.ledger) if pending and self.before.doubts else {}
        by_aspect = self._changes_since(self.before)
        every = (change for changes in by_aspect.values() for change in changes.values())
        late = (it.age for it in every if it.age < self.dataset.revisit or (it.is_filling and it.is_of_few_rows))
        self.table = self.table._replace(late_until=max([self.table.late_until, *late]))
        for aspect, first in self.before.runs_on_from.items():
            if any(aspect in self._was(n).held and n not in by_aspect.get(aspect, ()) for n in self.periods):
                self.restored[aspect] = first
        for aspect, changes in by_aspect.items():
            held = {period: change for period, change in changes.items() if aspect in self._was(period).held}
            if held and aspect in self.before.doubts:
                self._settle_doubt(aspect, changes, again.get(aspect, {}), pending and pending.extents.get(aspect))
            else:
                fresh = {n: it for n, it in changes.items() if n not in held and not self._may_be_repair(aspect, n)}
                if held := held | self._unusual(aspect, fresh, may_doubt=not held):
                    self.held[aspect] = held

        settled = [n for n in self.periods if self._was(n).rows and self.before.newest - n >= self.dataset.revisit]
        compared = sum(bool(self._is(period).cells) or not self._is(period).rows for period in settled)
        rows = sum(self._was(period).rows for period in settled)
        if self._rows_moved(ADDED) <= allow_added.of(rows):
            self._release(ADDED)
        findings = self._findings(Reach(rows=rows, compared=compared, of=len(settled), key=None))
        if findings.gained + findings.lost <= allow.of(rows):
            self._release(ADDED, REMOVED)
        ledger = replace(self.next, periods=self._records(self.held), doubts=self.doubts)
        ledger.runs_on_from = self._runs_on_from(by_aspect)
        extents = {aspect: settling.extent_of(list(held.values()), self.table) for aspect, held in self.held.items()}
        return findings, ledger, replace(self.next, periods=self._records({})), extents

    def _release(self, *aspects: str) -> None:
        self.held = {name: it for name, it in self.held.items() if name not in aspects or name in self.doubts}

    def _runs_on_from(self, by_aspect: Mapping[str, Changes]) -> dict[str, int]:
        """Find the held rewrites after which no settled period stands unchanged."""
        last_settled = self.periods.stop - 1 - self.table.floor
        firsts = {}
        for aspect, held in self.held.items():
            after = range(max(held, default=self.periods.start) + 1, last_settled + 1)
            if aspect in self.before.runs_on_from:
                firsts[aspect] = self.before.runs_on_from[aspect]
            elif all(period in by_aspect[aspect] or not self._was(period).rows for period in after):
                firsts[aspect] = after.start
        return firsts

    def _follows_restoration(self, aspect: str, period: int) -> bool:
        """Whether a period was recorded with a rewrite in it, as the young and the oldest are, that is now undone."""
        is_oldest = period == min(self.before.periods, default=None)
        for held, first in self.restored.items():
            undoes = aspect != held if held in (ADDED, REMOVED) else aspect in (held, REARRANGED)
            if undoes and (period >= first or (is_oldest and held == REMOVED)):
                return True
        return False

    def _may_be_repair(self, aspect: str, period: int) -> bool:
        """Whether a change could mend what has failed: in that period, or as rows that a table had lost come back."""
        was, now = self._was(period), self._is(period)
        if self._follows_restoration(aspect, period):
            return True
        if aspect == ADDED and not was.rows and any(REMOVED in record.held for record in self.before.periods.values()):
            return True
        if period not in self.bad_periods or not now.rows:
            return False
        if (columns := self.bad_periods[period]) is None or aspect == REARRANGED:
            return True
        return name_key(column_of(aspect) or "") in columns or (aspect == REMOVED and 2 * now.rows > was.rows)

    def _comparison(self, aspect: str, changes: Changes) -> Comparison:
        table = self.table._replace(looks=self.before.looks_at(aspect))
        is_small = all(change.share * change.is_measured <= p.SMALL_SHARE for change in changes.values())
        if column_of(aspect) and self.late_rows and is_small:
            # At the ages at which rows come, a column's own changes are seldom seen, and so cannot be learned.
            busy = [age for age, share in self.late_rows.peaks if share > p.LEAST_DRIFT]
            return table._replace(floor=max([table.floor, *(min(age + 1, table.horizon) for age in busy)]))
        return table

    def _unusual(self, aspect: str, changes: Changes, may_doubt: bool) -> Changes:
        """Return the changes to hold. If there are none, note the others as a habit."""
        if not (listed := list(changes.values())):
            return {}
        table, is_column = self._comparison(aspect, changes), column_of(aspect) is not None
        ruling, unusual = settling.rule_on_periods(listed, self.usual.get(aspect), table, is_column)
        if ruling == "usual":
            self.next.note_habit(aspect, settling.extent_of(listed, self.table), self.next.looks)
            return {}
        if ruling == "doubtful" and may_doubt:
            self.doubts[aspect] = self.next.looks
        return {period: change for period, change in changes.items() if change in unusual}

    def _settle_doubt(self, aspect: str, changes: Changes, again: Changes, doubted: ChangeExtent | None) -> None:
        """Rule on an aspect that was in doubt. `again` are its changes since the last reading."""
        table, since = self._comparison(aspect, changes), self.before.doubts[aspect]
        measured = sum(it.share for it in again.values() if it.is_measured and it.age >= table.floor)
        if settling.has_outgrown(measured / max(table.gap, 1), doubted, p.LEAST_MASS_CHANGE):
            self.held[aspect] = {
                n: it for n, it in changes.items() if it.age >= table.floor or aspect in self._was(n).held
            }
            return
        is_everywhere = settling.always_changes(settling.extent_of(list(changes.values()), table))
        is_sparse = all(change.is_of_few_rows for change in changes.values())
        patience = 1 if is_everywhere or (table.late_until < 0 and not is_sparse) else p.IDLE_LOOKS
        patience += self.dataset.is_day_off(self.newest) * p.IDLE_LOOKS
        has_come_again = bool(settling.beyond_habit(list(again.values()), self.usual.get(aspect), table))
        ruling = self.before.rule_on_doubt(aspect, self.next.looks, has_come_again, patience)
        if ruling == "usual":
            for look in (since, self.next.looks):
                self.next.note_habit(aspect, settling.extent_of(list(again.values()), self.table), look)
            return
        if ruling == "doubtful":
            self.doubts[aspect] = since
        self.held[aspect] = {period: it for period, it in changes.items() if aspect in self._was(period).held}

    def _records(self, held: Mapping[str, Changes]) -> dict[int, PeriodRecord]:
        """Return each period as it is now, but for what is held."""
        records = {}
        if self.table.gap > self.dataset.fills_within:  # The clock may have been set ahead, and be set back.
            records = {period: it for period, it in self.before.periods.items() if period < self.periods.start}
        for period in sorted(self.now.keys() | {period for changes in held.values() for period in changes}):
            was, now = self._was(period), self._is(period)
            aspects = sorted(aspect for aspect, changes in held.items() if period in changes)
            if ADDED in aspects or REMOVED in aspects or (not now.cells and now.rows == was.rows):
                records[period] = was._replace(held=aspects)
            elif aspects:
                kept = {aspect: was.cells[aspect] for aspect in (*aspects, REARRANGED) if aspect in was.cells}
                records[period] = now._replace(cells=now.cells | kept, held=aspects)
            else:
                records[period] = now
        return records

    def _findings(self, reach: Reach) -> PastFindings:
        findings = PastFindings(reach)
        for aspect in filter(self.held.__contains__, dict.fromkeys([REMOVED, ADDED, *self.before.forms, *self.held])):
            periods = sorted(self.held[aspect])
            if aspect in self.doubts:
                findings.doubts.append(self._rewrite(aspect, periods))
                continue
            findings.rewrites.append(self._rewrite(aspect, periods))
            findings.between = [min(periods + findings.between), max(periods + findings.between)]
        findings.gained, findings.lost = (
            0 if name in self.doubts else self._rows_moved(name) for name in (ADDED, REMOVED)
        )
        return findings

    def _rows_moved(self, aspect: str) -> int:
        return sum(abs(self._is(period).rows - self._was(period).rows) for period in self.held.get(aspect, ()))

    def _rewrite(self, aspect: str, periods: list[int]) -> Rewrite:
        """Describe the runs of periods that changed most. An empty period does not break a run."""
        figure, label = self._figure(aspect, periods), self.dataset.period.label
        between = (n for n in range(periods[0], periods[-1] + 1) if n in periods or self._was(n).rows)
        spans = []
        for run in (list(run) for is_changed, run in groupby(between, set(periods).__contains__) if is_changed):
            when = label(run[0]) + (f" to {label(run[-1])}" if len(run) > 1 else "")
            read = [period for period in run if figure == "rows" or aspect in self._is(period).cells]
            before, after = (sum(_figure_of(of(n), aspect, figure) for n in read) for of in (self._was, self._is))
            spans.append(RewrittenSpan(when=when, before=before, after=after))
        spans.sort(key=lambda span: -abs(span["after"] - span["before"]))
        return Rewrite(
            what=KINDS.get(aspect, "changed"),
            column=column_of(aspect),
            count=len(periods),
            figure=figure,
            spans=spans[:SHOWN_SPANS],
            more_spans=max(len(spans) - SHOWN_SPANS, 0),
        )

    def _figure(self, aspect: str, periods: list[int]) -> Figure | None:
        if aspect in (ADDED, REMOVED):
            return "rows"
        pairs = [
            (self._was(n).cells[aspect], self._is(n).cells[aspect]) for n in periods if aspect in self._is(n).cells
        ]
        if any(before.has_other_total(after) for before, after in pairs):
            return "total"
        return "filled" if any(before.filled != after.filled for before, after in pairs) else None


def _figure_of(record: PeriodRecord, aspect: str, figure: Figure | None) -> float:
    if figure in ("rows", None):
        return record.rows
    return record.cells[aspect].filled if figure == "filled" else float(f"{record.cells[aspect].total or 0:.13g}")
