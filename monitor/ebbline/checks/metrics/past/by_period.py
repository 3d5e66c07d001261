"""Compares each period's fingerprints with those in the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from statistics import median

from ebbline.checks.metrics.past.findings import Figure, PastFindings, Reach, Rewrite, RewriteKind, RewrittenSpan
from ebbline.checks.metrics.past.ledger import ADDED, REARRANGED, REMOVED, Ledger, PeriodRecord, column_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing import settling
from ebbline_baselines.ageing.settling import ChangeExtent, ChangeRuling, Comparison, PeriodChange

NO_ROWS = PeriodRecord(0)
SHOWN_SPANS = 3
BEYOND_ROWS = 0.5  # the share by which a total must move further than its rows, to be seen where those changed too
SLIGHT = 0.25  # the share by which a total that always changes, as with a rate of exchange, may do so at a look
Changes = dict[int, PeriodChange]  # by period
KINDS: dict[str, RewriteKind] = {ADDED: "added", REMOVED: "removed", REARRANGED: "rearranged"}


def usual_extents(ledger: Ledger) -> dict[str, ChangeExtent]:
    """Return how far each aspect usually changes."""
    usual = dict(ledger.taught)
    for aspect, habit in ledger.habits.items():
        if extent := settling.usual_extent(list(habit.values()), ledger.looks < p.LEARNS_AGES_FOR):
            usual[aspect] = extent.with_furthest(usual.get(aspect, extent))
    return usual


def late_until(ledger: Ledger) -> int:
    """Return the age up to which something in the table usually changes, or -1."""
    usual = (extent.age for extent in usual_extents(ledger).values() if not settling.always_changes(extent))
    return max([ledger.late_until, *usual])


class PeriodComparison:
    """One comparison. It gives the findings, the next ledger, and the one that would follow their acceptance."""

    def __init__(
        self, dataset: DatasetSpec, before: Ledger, now: dict[int, PeriodRecord], newest: int, exempt: Collection[int]
    ) -> None:
        """The periods that are `exempt` have failed another check, so a change in them is taken for their repair."""
        self.dataset, self.before, self.now, self.newest = dataset, before, now, newest
        self.looks = before.looks + (newest > before.newest)
        self.periods = [period for period in self._comparable() if period not in exempt or self._was(period).held]
        # What has stopped coming may come all at once.
        stalled_for = max((sum(step.state != "usual" for step in steps) for steps in before.steps.values()), default=0)
        last = min(before.newest, newest)
        self.table = Comparison(
            floor=dataset.revisit + stalled_for,
            horizon=dataset.fills_within,
            ages=[last - period for period in self.periods if self._was(period).rows and self._is(period).cells],
            gap=newest - last,
            looks=before.looks,
            late_until=late_until(before),
        )
        self.usual = usual_extents(before)
        self.held: dict[str, Changes] = {}
        self.doubts: dict[str, int] = {}

    def _was(self, period: int) -> PeriodRecord:
        return self.before.periods.get(period, NO_ROWS)

    def _is(self, period: int) -> PeriodRecord:
        return self.now.get(period, NO_ROWS)

    def _comparable(self) -> range:
        """Return the periods that were there to be read. The oldest may expire, at the pace at which new ones come."""
        last, elapsed = min(self.before.newest, self.newest), max(self.newest - self.before.newest, 0)
        had, has = (min(periods, default=last) for periods in (self.before.periods, self.now))
        in_reach = max(self.newest, self.before.newest) - self.dataset.history_periods + 1
        is_long = last - had >= 4 * (elapsed + 1)
        # A table that has always begun on the same day, and still does, does not expire.
        has_lost = has > had or self._is(had).rows < self._was(had).rows
        expires = is_long and has_lost and had <= has <= had + elapsed + 1 and not self._was(had).held
        return range(max(in_reach, has + 1 if expires else min(had, has)), last + 1)

    def compare(
        self, last_seen: Ledger | None, allow: Amount, allow_added: Amount
    ) -> tuple[PastFindings, Ledger, Ledger]:
        as_seen = replace(self.before, newest=self.newest, looks=self.looks, habits=self.before.recent_habits())
        again = self._changes_from(last_seen) if last_seen and self.before.doubts else {}
        for aspect, changes in self._changes_from(self.before).items():
            self._rule(aspect, changes, again.get(aspect, {}), as_seen)

        settled = [period for period in self.periods if self.before.newest - period >= self.dataset.revisit]
        with_rows = [period for period in settled if self._was(period).rows]
        compared = sum(bool(self._is(period).cells) or not self._is(period).rows for period in with_rows)
        rows = sum(self._was(period).rows for period in settled)
        if ADDED in self.held and ADDED not in self.doubts and self._rows_moved(ADDED) <= allow_added.of(rows):
            del self.held[ADDED]
        findings = self._findings(Reach(rows=rows, compared=compared, of=len(with_rows), key=None))
        if findings.gained + findings.lost <= allow.of(rows):
            self.held = {
                name: it for name, it in self.held.items() if name not in (ADDED, REMOVED) or name in self.doubts
            }
        ledger = replace(as_seen, periods=self._records(self.held), doubts=self.doubts)
        return findings, ledger, replace(as_seen, periods=self._records({}), doubts={})

    def extents(self) -> dict[str, ChangeExtent]:
        return {aspect: settling.extent_of(list(changes.values()), self.table) for aspect, changes in self.held.items()}

    def _changes_from(self, ledger: Ledger) -> dict[str, Changes]:
        by_aspect = defaultdict[str, Changes](dict)
        for period in self.periods:
            was = ledger.periods.get(period, NO_ROWS)
            for aspect, change in self._changes_in(period, was, min(ledger.newest, self.newest)):
                by_aspect[aspect][period] = change
        return by_aspect

    def _changes_in(self, period: int, was: PeriodRecord, look: int) -> Iterator[tuple[str, PeriodChange]]:
        now = self._is(period)
        rows = max(was.rows, now.rows, 1)
        moved = abs(now.rows - was.rows) / rows
        if moved:
            yield ADDED if now.rows > was.rows else REMOVED, PeriodChange(look - period, moved)
        age, changed = min(was.read or look, look) - period, {}
        if now.rows and not now.cells:  # It is not this period's turn, so what had changed is taken to be so still.
            changed = {aspect: 1.0 for aspect in was.held if aspect not in (ADDED, REMOVED)}
        for aspect in was.cells.keys() & now.cells.keys():
            before, after = was.cells[aspect], now.cells[aspect]
            if not before.differs_from(after):
                continue
            share = before.share_changed(after, rows)
            # Other rows have other hashes, so only a total can show that the values changed too.
            if not moved or aspect in was.held or (before.total is not None and share > moved + BEYOND_ROWS):
                changed[aspect] = share
        yield from (
            (name, PeriodChange(age, it)) for name, it in changed.items() if name != REARRANGED or len(changed) == 1
        )

    def _rule(self, aspect: str, changes: Changes, again: Changes, learned: Ledger) -> None:
        """Hold an aspect's changes, or note them as usual."""
        held = {period: change for period, change in changes.items() if aspect in self._was(period).held}
        fresh = [change for period, change in changes.items() if period not in held]
        table = self.table
        if column_of(aspect) and (late_rows := self.usual.get(ADDED)) and all(c.share < BEYOND_ROWS for c in fresh):
            # At the ages at which rows come, a column's own changes are seldom seen, and so cannot be learned.
            table = table._replace(floor=max(table.floor, min(late_rows.age + 1, table.horizon)))
        ruling: ChangeRuling = "usual"
        settled_from = table.floor
        if held and aspect in self.before.doubts:
            has_come_again = any(change.age >= table.floor for change in again.values())
            is_everywhere = settling.always_changes(settling.extent_of(list(changes.values()), table))
            patience = 1 if is_everywhere or table.late_until < 0 else p.IDLE_LOOKS
            ruling = self.before.rule_on_doubt(aspect, self.looks, has_come_again, patience)
            if ruling == "usual":
                held, fresh = {}, list(again.values())
                learned.note_habit(aspect, settling.extent_of(fresh, table), self.before.doubts[aspect])
        elif fresh:
            has_total = self._figure(aspect, list(changes)) == "total"
            is_slight = column_of(aspect) is not None and not (has_total and median(c.share for c in fresh) > SLIGHT)
            ruling, settled_from = settling.rule_on_periods(fresh, self.usual.get(aspect), table, is_slight)

        if ruling == "usual" and fresh:
            learned.note_habit(aspect, settling.extent_of(fresh, self.table), self.looks)
        elif ruling != "usual":
            if ruling == "doubtful" and (not held or aspect in self.before.doubts):
                self.doubts[aspect] = self.before.doubts.get(aspect, self.looks)
            held |= {period: change for period, change in changes.items() if change.age >= settled_from}
        if held:
            self.held[aspect] = held

    def _records(self, held: Mapping[str, Changes]) -> dict[int, PeriodRecord]:
        """Return each period as it is now, but for what is held."""
        records = {period: record for period, record in self.before.periods.items() if period > self.newest}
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
        order = [REMOVED, ADDED, *next((record.cells for record in self.now.values() if record.cells), ())]
        for aspect in filter(self.held.__contains__, order):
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
