"""Decides which periods each check must read, and which of them are judged."""

from collections import Counter, defaultdict

from ebbline.common.words import digest
from ebbline.evaluation.absences import week_of
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.sources.scanner import Span
from ebbline_router.incidents import NEW, Incident


def spans_to_read(evaluation: Evaluation) -> dict[str, tuple[Span, Span]]:
    """For each check, the periods to read, and those of them that may be judged."""
    dataset, newest = evaluation.dataset, evaluation.newest
    oldest = newest - dataset.history_periods + 1

    def spans(measured: Measured) -> tuple[Span, Span]:
        history, learns_from = measured.history, newest - measured.check.metric.reach(dataset) + 1
        if not dataset.timed:
            return Span(newest, newest, whole=True), Span(newest, newest, whole=True)
        if history.last is None or history.last > newest:
            return Span(learns_from, newest), Span(max(evaluation.first_revisited, learns_from), newest)
        recent = Span(max(min(history.last + 1 - dataset.revisit, newest), oldest), newest)
        # A table that was empty or young may have been given its past since.
        young = history.first is None or history.last - history.first < 2 * week_of(dataset)
        whole = Span(min(learns_from, recent.first), newest)
        return whole if dataset.pushed or (young and measured.check.learns) else recent, recent

    chosen = {m.name: spans(m) for m in evaluation.checks if not m.check.metric.describes_now}
    # A check on the table as it is has no history to catch up on, so it joins the commonest scan.
    usual = Counter(chosen.values()).most_common(1)
    return {m.name: chosen.get(m.name) or (usual[0][0] if usual else spans(m)) for m in evaluation.checks}


def has_no_new_past(measured: Measured, recent: Span) -> bool:
    """Periods before `revisit` enter a history only when they reach further back than it does."""
    first, last = measured.history.first, measured.history.last
    if first is None or last is None or last > recent.last:
        return False
    return all(period >= first for period, _ in measured.readings)


def bad_periods_beyond_revisit(
    incidents: list[Incident], evaluation: Evaluation, spans: dict[str, tuple[Span, Span]]
) -> dict[str, set[int]]:
    """By check. They are watched for a repair for as long as they are within their metric's reach."""
    dataset, found = evaluation.dataset, defaultdict[str, set[int]](set)
    metrics = {
        m.name: m.history.metric_id for m in evaluation.checks if dataset.timed and not m.check.metric.describes_now
    }
    oldest = {m.name: evaluation.newest - m.check.metric.reach(dataset) + 1 for m in evaluation.checks}
    for incident in incidents:
        own = (each.period for each in incident.still_bad() if each.metric_id == metrics.get(incident.check, NEW))
        if periods := {period for period in own if oldest[incident.check] <= period < spans[incident.check][1].first}:
            found[incident.check] |= periods
    return found


def choose_periods(
    evaluation: Evaluation, measured: Measured, recent: Span, still_bad: set[int], known: dict[str, dict[str, str]]
) -> None:
    """Judge every period that is new, and any earlier one whose readings have changed."""
    check, last, grain = measured.check, measured.history.last, evaluation.dataset.period
    # What changes while the period's own rows do not makes no new snapshot of it.
    beyond_period = check.metric.follows_clock or (check.metric.extent == "whole_table" and evaluation.dataset.timed)
    if measured.error or measured.is_recalled or not measured.digest or beyond_period:
        return
    by_period = defaultdict(list)
    for (period, name), reading in measured.readings.items():
        if period >= recent.first or period in still_bad:
            details = check.metric.of_period(reading.details)
            by_period[period].append((name, reading.value, reading.numerator, reading.denominator, details))
    for period, readings in by_period.items():
        if last is not None and period > last:
            measured.periods.add(period)
        digests = evaluation.digests.setdefault(period, {})
        if period in evaluation.row_counts:
            digests["rows"] = str(evaluation.row_counts[period])
        if not check.metric.repeatable:
            continue
        own = {measured.digest: digest(sorted(readings, key=lambda entry: entry[0]))}
        if whole := measured.readings.get((period, "")):
            own |= {digest([measured.digest, part]): now for part, now in check.metric.part_digests(whole).items()}
        digests |= own
        if any(known.get(grain.label(period), {}).get(name, now) != now for name, now in own.items()):
            measured.periods.add(period)
    measured.revisited = {period for period in measured.periods if last is not None and period <= last}
