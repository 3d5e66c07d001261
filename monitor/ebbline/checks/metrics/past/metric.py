"""The metric of `restatement`: how a table's rows differ from what they were."""

from dataclasses import asdict, replace
from datetime import datetime

from ebbline.checks.keys import CheckKeys
from ebbline.checks.metrics.base import Metric, MetricState, Scope
from ebbline.checks.metrics.past.by_key import KeyComparison, find_key, read_keys
from ebbline.checks.metrics.past.by_period import PeriodComparison
from ebbline.checks.metrics.past.findings import PastFindings
from ebbline.checks.metrics.past.fingerprints import Fingerprinter
from ebbline.checks.metrics.past.ledger import (
    Compared,
    Difference,
    Ledger,
    PastMemory,
    PeriodRecord,
    aspect_of,
    read_memory,
    write_memory,
)
from ebbline.checks.metrics.past.reading import PeriodReader
from ebbline.checks.metrics.past.stalls import follow_stalls
from ebbline.common import words
from ebbline.common.observations import Observation, ScalarObservation
from ebbline.common.readings import Details, Reading, Readings
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import MAX_AGGREGATES, Grouping, Probe, Scanner, Span
from ebbline.sources.table import Table
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.settling import ChangeExtent, always_changes
from ebbline_baselines.terms import FeedbackLabel

ACCEPTING = (FeedbackLabel.NEW_NORMAL, FeedbackLabel.KEEP)


class PastMetric(Metric):
    kind = "past"
    extent = "whole_table"

    def __init__(
        self, check: CheckKeys, allow: Amount, allow_added: Amount, ignore: tuple[str, ...], key: tuple[str, ...]
    ) -> None:
        super().__init__(check)
        self.allow, self.allow_added, self.ignore, self.columns = allow, allow_added, ignore, key

    def observe(self, reading: Reading) -> Observation:
        return ScalarObservation.fingerprint(str(reading.details["mark"]))

    def snapshot_details(self, details: Details) -> Details:
        """Leave out the findings, which differ from one reading of the same rows to the next."""
        return {}

    def aged(self, reading: Reading, dataset: DatasetSpec, now: datetime) -> Reading | None:
        """Keep a reading unless it found a change. That a table then stands still is what settles a doubt."""
        return None if reading.details.keys() & {"rewrites", "doubts"} else reading

    def probe(self, scope: Scope) -> Probe | None:
        table = scope.session.table(scope.table.name)
        if table is not scope.table:  # A gate's candidate has no past, so the dataset's own table is read.
            return None
        if not table.dataset.time:
            return self._totals_probe(scope, table)
        memory = _with_verdicts(scope.state)
        before = memory.ledger if memory else None
        return self._period_reader(scope, table, before).first_probe(before)

    def measure(self, scope: Scope) -> Readings:
        table = scope.session.table(scope.table.name)
        scanner = scope.scanner if table is scope.table else Scanner(table)
        memory = _with_verdicts(scope.state)
        compare = self._compare_periods if table.dataset.time else self._compare_keys
        findings, ledger, as_seen, extents = compare(scope, scanner, memory)

        differs = bool(extents or findings.stalls)
        episode = memory.episode + bool(memory.pending and not differs) if memory else 0
        rows = sum(record.rows for record in (*as_seen.periods.values(), as_seen.whole))
        mark = words.digest([episode, findings.rewrites, [(each["what"], each["since"]) for each in findings.stalls]])
        pending = Difference(ScalarObservation.fingerprint(mark).value, as_seen, extents) if differs else None
        undo = memory.undo if memory else None
        if undo and ledger.looks - undo.ledger.looks >= p.KEPT_HABITS:
            undo = None
        if not (memory and _is_replay(memory.ledger, ledger.newest)):
            scope.state.memory = write_memory(PastMemory(ledger, pending, undo, episode))
        details = {name: found for name, found in asdict(findings).items() if found} | {"mark": mark}
        if findings.between and not findings.lost:
            window = table.time().between_for_people(findings.between[-1])
            details["query"] = f"SELECT * FROM {table.shown} WHERE {all_of(window, table.condition(self.where))}"
        return {(scope.span.last, ""): Reading(denominator=rows, details=details)}

    def _period_reader(self, scope: Scope, table: Table, ledger: Ledger | None) -> PeriodReader:
        newest = table.dataset.newest_period(scope.now)
        span = Span(newest - table.dataset.history_periods + 1, newest)
        usual = ledger.usual_extents() if ledger else {}
        restless = [aspect for aspect, extent in usual.items() if always_changes(extent)]
        return PeriodReader(Fingerprinter(table, self.ignore, scope.redacted), span, self.where, restless)

    def _compare_periods(self, scope: Scope, scanner: Scanner, memory: PastMemory | None) -> Compared:
        table, before = scanner.table, memory.ledger if memory else None
        dataset, reader = table.dataset, self._period_reader(scope, table, before)
        newest, forms = reader.span.last, reader.forms()
        filling = dataset.fills_within
        if before and before.looks >= p.IDLE_LOOKS:
            filling = min(max(p.SETTLING_MARGIN * (before.fills_until() + 1), dataset.revisit), filling)
        records = reader.read(scanner, before, filling)

        findings, extents = PastFindings(), dict[str, ChangeExtent]()
        ledger = as_seen = Ledger(newest, forms=forms, periods=records).with_first_reads(forms)
        if memory and before:
            ignored = [aspect_of(column.name) for column in map(table.find, self.ignore) if column]
            before = _in_forms(before, forms)
            comparison = PeriodComparison(dataset, before, records, newest, scope.bad_periods, ignored)
            pending = memory.pending and memory.pending._replace(ledger=_in_forms(memory.pending.ledger, forms))
            findings, ledger, as_seen, extents = comparison.compare(pending, self.allow, self.allow_added)
            ledger, as_seen = ledger.with_first_reads(forms), as_seen.with_first_reads(forms)
        findings.stalls = follow_stalls(
            table, ledger, records, scope.now, uses_load_times=bool(records) and not self.where
        )
        # To accept a stall is to learn anew what comes.
        steps = {} if findings.stalls else ledger.steps
        as_seen = replace(as_seen, openings=ledger.openings, steps=steps, late_until=ledger.late_until)
        return findings, ledger, as_seen, extents

    def _totals_probe(self, scope: Scope, table: Table) -> Probe:
        prints, aggregates = Fingerprinter(table, self.ignore, scope.redacted), {"rows": "COUNT(*)"}
        for column in prints.columns[: MAX_AGGREGATES // 3]:
            aggregates |= prints.aggregates(column, with_check=False)
        return Probe(Grouping(scope.span, where=table.condition(self.where)), aggregates)

    def _compare_keys(self, scope: Scope, scanner: Scanner, memory: PastMemory | None) -> Compared:
        table, before = scanner.table, memory.ledger if memory else Ledger(scope.span.last)
        prints = Fingerprinter(table, self.ignore, scope.redacted)
        where, newest = table.condition(self.where), scope.span.last
        totals = next(iter(scanner.read(self._totals_probe(scope, table)).values()), {"rows": 0})
        cells = {aspect_of(c.name): prints.read(c, totals) for c in prints.columns if f"filled {c.name}" in totals}

        key = [table.column(name).name for name in self.columns]
        if not key and before.key and all(map(table.find, before.key)):
            key = before.key
        elif not key and totals["rows"] and (before.key or not before.whole.rows or not before.forms):
            key = find_key(table, where)
        if memory and scope.state.last and scope.state.last > before.newest:
            # The runs since did not read the table, as its metadata showed it to stand still.
            skipped = scope.state.last - before.newest if before.forms else 0
            before = replace(before, newest=scope.state.last, looks=before.looks + skipped)
        looks = before.looks + (newest > before.newest)
        now = replace(before, newest=newest, looks=looks, whole=PeriodRecord(int(totals["rows"]), cells=cells), key=key)
        read_keys(prints, where, now)
        now = now.with_first_reads(now.forms)
        if not memory:
            return PastFindings(), now, now, {}
        return KeyComparison(before, now).compare(memory.pending, self.allow)


def _with_verdicts(state: MetricState) -> PastMemory | None:
    """Return the memory, with the difference that a person has accepted, and without one whose verdict is withdrawn."""
    if not (memory := read_memory(state.memory)):
        return None
    if memory.undo and state.verdicts.get(memory.undo.mark) not in ACCEPTING:
        return PastMemory(memory.undo.ledger, episode=memory.episode + 1)
    if not memory.pending or (label := state.verdicts.get(memory.pending.mark)) not in ACCEPTING:
        return memory
    mark, accepted, extents = memory.pending
    if label is FeedbackLabel.KEEP:
        accepted.taught |= {name: it.with_furthest(accepted.taught.get(name, it)) for name, it in extents.items()}
    return PastMemory(accepted, undo=Difference(mark, memory.ledger), episode=memory.episode + 1)


def _is_replay(ledger: Ledger, newest: int) -> bool:
    """Whether a run goes back before rows that the ledger has. To undo a run ahead of time is no replay."""
    return newest < ledger.newest and any(period > newest + 1 and it.rows for period, it in ledger.periods.items())


def _in_forms(ledger: Ledger, forms: dict[str, str]) -> Ledger:
    """Drop the hashes that can no longer be compared, as after a change of type. Counts and totals still can."""
    periods = ledger.periods
    if outdated := {aspect for aspect, form in ledger.forms.items() if forms.get(aspect, form) != form}:
        periods = {
            period: record._replace(
                cells={name: it._replace(check=None) if name in outdated else it for name, it in record.cells.items()}
            )
            for period, record in periods.items()
        }
    return replace(ledger, forms=ledger.forms | forms, periods=periods)
