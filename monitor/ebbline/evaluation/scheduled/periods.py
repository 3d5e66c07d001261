"""Decides which periods a scheduled run reads for each check, and which of them it judges."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ebbline.common.words import digest
from ebbline.evaluation.gaps import week_of
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.sources.scanner import Span
from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Between, Db
from ebbline.store.records import Snapshot
from ebbline_router.incidents import IncidentRecord

Digests = Mapping[str, str]  # of one period's readings, by metric


def choose_spans(evaluation: Evaluation) -> None:
    """Set each check's periods to read, and those of them that may be judged."""
    dated = [measured for measured in evaluation.checks if not measured.check.metric.describes_now]
    spans = {measured.name: _spans_of(evaluation, measured) for measured in dated}
    # A check on the table as it is has no history to catch up on, so it joins the commonest scan.
    commonest = Counter(spans.values()).most_common(1)[0][0] if spans else None
    for measured in evaluation.checks:
        measured.span, measured.recent = spans.get(measured.name) or commonest or _spans_of(evaluation, measured)


def _spans_of(evaluation: Evaluation, measured: MeasuredCheck) -> tuple[Span, Span]:
    dataset, newest, history = evaluation.dataset, evaluation.newest, measured.history
    if not dataset.timed:
        return Span(newest, newest, whole=True), Span(newest, newest, whole=True)
    first_in_reach = evaluation.first_in_reach(measured)
    if history.last is None or history.last > newest:
        return Span(first_in_reach, newest), Span(max(evaluation.first_revisited, first_in_reach), newest)
    first_due = min(history.last + 1 - dataset.revisit, newest)
    recent = Span(max(first_due, newest - dataset.history_periods + 1), newest)
    # A table that was empty or young may have been given its past since.
    is_young = history.first is None or history.last - history.first < 2 * week_of(dataset)
    if dataset.pushed or (is_young and measured.check.learns):
        return Span(min(first_in_reach, recent.first), newest), recent
    return recent, recent


def drop_known_past(measured: MeasuredCheck) -> None:
    """Drop the readings of the periods that have settled, unless they reach further back than the history does."""
    first, last, recent = measured.history.first, measured.history.last, measured.recent
    if first is None or last is None or last > recent.last:
        return
    if all(period >= first for period, _ in measured.readings):
        measured.span = span = replace(recent, first=measured.followed_from or recent.first)
        measured.readings = {key: reading for key, reading in measured.readings.items() if key[0] >= span.first}


def unrepaired_periods(evaluation: Evaluation, incidents: list[IncidentRecord]) -> dict[str, set[int]]:
    """Return, by check, the bad periods before `revisit`. They are watched for a repair while they are in reach."""
    dated = {measured.name: measured for measured in evaluation.checks if not measured.check.metric.describes_now}
    by_check = defaultdict[str, set[int]](set)
    for incident in incidents if evaluation.dataset.timed else ():
        if measured := dated.get(incident.check):
            watched = range(evaluation.first_in_reach(measured), measured.recent.first)
            for occurrence in incident.still_bad():
                if occurrence.metric_id == measured.history.metric_id and occurrence.period in watched:
                    by_check[incident.check].add(occurrence.period)
    return by_check


def known_digests(db: Db, evaluation: Evaluation, first: int) -> dict[int, Digests]:
    """Return the digests of each period's last snapshot, from `first` on."""
    snapshots = last_snapshots(db, evaluation, first)
    return {period: snapshot.digests or {} for period, snapshot in snapshots.items()}


def last_snapshots(db: Db, evaluation: Evaluation, first: int) -> dict[int, Snapshot]:
    """Return the last snapshot that a run took of each period, from `first` on."""
    dataset = evaluation.dataset
    taken = t.snapshots.find(db, dataset=evaluation.name, period_start=Between(dataset.starts(first)), digests=NOT_NULL)
    by_period = {}
    for snapshot in taken:
        period = dataset.named_period(snapshot.period)
        # A label of another length of period, from before an edit, names none of today's.
        if dataset.period.label(period) == snapshot.period:
            by_period[period] = snapshot
    return by_period


def has_changed(known: Digests, now: Digests) -> bool:
    """Whether something that was measured before measures differently. This is what makes a new snapshot."""
    return any(known.get(metric, value) != value for metric, value in now.items())


def choose_periods(
    evaluation: Evaluation, measured: MeasuredCheck, unrepaired: set[int], known: Mapping[int, Digests]
) -> None:
    """Choose the newest period, those that are new, and any earlier one whose readings have changed."""
    metric, last = measured.check.metric, measured.history.last
    measured.periods = {evaluation.newest}
    # What changes while the period's own rows do not makes no new snapshot of it.
    reads_beyond_period = metric.kind == "age" or (metric.extent == "whole_table" and evaluation.dataset.timed)
    if measured.error or measured.is_recalled or reads_beyond_period:
        return
    for period, digests in _digests_by_period(measured, unrepaired).items():
        evaluation.digests.setdefault(period, {}).update(digests)
        if period in evaluation.row_counts:
            evaluation.digests[period]["rows"] = str(evaluation.row_counts[period])
        if (last is not None and period > last) or has_changed(known.get(period, {}), digests):
            measured.periods.add(period)
    measured.revisited = {period for period in measured.periods if last is not None and period <= last}


def _digests_by_period(measured: MeasuredCheck, unrepaired: set[int]) -> dict[int, Digests]:
    """Return the digests of the periods that may be judged. A sampled metric has none, as it always differs."""
    assert measured.digest
    metric, entries = measured.check.metric, defaultdict(list)
    for (period, name), reading in measured.readings.items():
        if period >= measured.recent.first or period in unrepaired:
            details = metric.snapshot_details(reading.details)
            entries[period].append((name, reading.value, reading.numerator, reading.denominator, details))
    if not metric.repeatable:
        return {period: {} for period in entries}
    by_period: dict[int, Digests] = {}
    for period, slices in entries.items():
        unsliced = measured.readings.get((period, ""))
        parts = metric.part_digests(unsliced) if unsliced else {}
        whole = {measured.digest: digest(sorted(slices, key=lambda entry: entry[0]))}
        by_period[period] = whole | {digest([measured.digest, part]): value for part, value in parts.items()}
    return by_period
