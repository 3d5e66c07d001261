"""Turns an evaluation's results into findings, and stores what the router makes of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, zip_longest

from ebbline.common.errors import SourceDown
from ebbline.common.secrets import scrub
from ebbline.config.model import Config
from ebbline.evaluation.damage import damage_of
from ebbline.evaluation.diagnosing import counts_all_rows, diagnosis_of
from ebbline.evaluation.faults import faults_in, read_faults
from ebbline.evaluation.model import Evaluation, JudgedPeriod, MeasuredCheck, Outcome
from ebbline.evaluation.versions import limits_digest
from ebbline.store import tables as t
from ebbline.store.incidents import open_or_failed_in, open_or_unrepaired, save, save_all
from ebbline.store.locks import dataset_lock, take
from ebbline.store.record_table import Db
from ebbline.store.records import RuleVersion, Snapshot, StoredResult
from ebbline_router.findings import Finding, SliceResult
from ebbline_router.incidents import NOT_IN_CONFIG, IncidentRecord
from ebbline_router.life import follow, source_down, still_bad_at
from ebbline_router.owners import each_owner
from ebbline_router.terms import SOURCE_PREFIX, Severity, highest

OF_THE_PAST = ("restated", "stopped_filling", "sql_changed")
EXPECTED_UNKNOWNS = {"learning", "period_open", "pending", "source_unreachable", "not_run"}


def track_incidents(
    db: Db,
    config: Config,
    evaluation: Evaluation,
    judged: Sequence[JudgedPeriod],
    snapshots: Mapping[int, Snapshot],
    versions: Mapping[str, RuleVersion],
    published: bool | None,
) -> None:
    """Move the dataset's incidents on, period by period. `published` is what a gate decided, where one did."""
    incidents = _load_incidents(db, evaluation, {entry.period for entry in judged})
    if published is not None:  # A candidate is offered whole, so its good periods do not mend its bad ones.
        troubled = {entry.measured.name for entry in judged if not _passes(entry)}
        judged = [entry for entry in judged if not _passes(entry) or entry.measured.name not in troubled]
    diagnose = cache(partial(diagnosis_of, evaluation))
    # A rewrite, a stall, a deploy or a broken relation shows in several periods at once, and is one alert.
    spans_periods = any(result.reason_code in OF_THE_PAST for entry in judged for result in entry.results)
    spans_periods |= any(entry.measured.is_relation and _fails(entry) for entry in judged)
    turn_of = partial(_turn, {entry.measured.name for entry in judged if _fails_anew(entry)})
    for (_, period), entries in groupby(sorted(judged, key=turn_of), turn_of):
        changes: list[tuple[IncidentRecord | None, IncidentRecord]] = []
        for entry in entries:
            key = entry.measured.name, entry.consumer
            if key not in incidents and _passes(entry):
                continue
            finding = _finding(config, evaluation, entry, snapshots[period], versions[entry.measured.name])
            damage = damage_of(db, evaluation, entry, is_held=published is False)
            finding = replace(finding, published=published, diagnosis=diagnose(period), damage=damage)
            is_of_the_past = spans_periods and finding.is_restatement
            if told_with := snapshots[evaluation.newest].id if is_of_the_past else evaluation.told_with:
                finding = replace(finding, told_with=told_with)
            before = incidents.pop(key, [])
            changes += zip_longest(before, follow(before, finding, partial(read_faults, db), evaluation.now))
        for incident in save_all(db, changes):
            incidents[incident.check, incident.consumer].append(incident)
    if published is None and not evaluation.is_untroubled:
        save_all(db, [(i, still_bad_at(i, evaluation.now)) for i in open_or_unrepaired(db, evaluation.name)])


def _fails(judged: JudgedPeriod) -> bool:
    return any(result.state == "fail" for result in judged.results)


def _fails_anew(judged: JudgedPeriod) -> bool:
    return judged.period not in judged.measured.revisited and _fails(judged)


def _turn(failing: Collection[str], judged: JudgedPeriod) -> tuple[bool, int]:
    """Take the periods in order. But a repair comes last where a new period fails, so as to announce no recovery."""
    is_repair = judged.period in judged.measured.revisited and _passes(judged)
    return is_repair and judged.measured.name in failing, judged.period


def _load_incidents(db: Db, evaluation: Evaluation, periods: set[int]) -> dict[tuple[str, str], list[IncidentRecord]]:
    """Return the incidents by check and consumer, having closed those of which either has left the config."""
    dataset = evaluation.dataset
    incidents = defaultdict(list)
    for incident in open_or_failed_in(db, evaluation.name, periods):
        lost_check = incident.kind == "check" and incident.check not in dataset.checks
        if not incident.resolved_at and (lost_check or incident.consumer not in dataset.consumers):
            incident = save(db, incident, incident.closed(evaluation.now, "rule_changed", NOT_IN_CONFIG))
        incidents[incident.check, incident.consumer].append(incident)
    return incidents


def _passes(judged: JudgedPeriod) -> bool:
    return all(result.state == "pass" for result in judged.results)


def _finding(
    config: Config, evaluation: Evaluation, judged: JudgedPeriod, snapshot: Snapshot, version: RuleVersion
) -> Finding:
    measured, period = judged.measured, judged.period
    dataset = evaluation.dataset
    check = measured.check
    codes = {result.reason_code for result in judged.results}
    quiet = EXPECTED_UNKNOWNS | ({"no_rows"} if "no_rows" in codes and _is_rightly_empty(evaluation, period) else set())
    return Finding(
        dataset=evaluation.name,
        check=measured.name,
        consumer=judged.consumer,
        owner=config.owner_of(evaluation.name, measured.name) or check.owner or "",
        results=[_slice_result(measured, *pair, quiet) for pair in zip(judged.outcomes, judged.results, strict=True)],
        snapshot_id=snapshot.id,
        snapshot=snapshot.name,
        label=snapshot.period,
        location=snapshot.location,
        period=period,
        start=snapshot.period_start,
        end=dataset.starts(period + 1) if dataset.timed and not check.metric.describes_now else None,
        period_end=dataset.starts(period + 1),
        sighting=f"{snapshot.name} {evaluation.now.isoformat() if check.metric.describes_now else ''}",
        revisited_from=dataset.starts(evaluation.first_revisited - 1),
        kind="check" if measured.digest else "upkeep",
        is_newest=period == evaluation.newest,
        is_restatement=period in measured.revisited and period != evaluation.newest,
        is_replay=(measured.history.last or evaluation.newest) > evaluation.newest,
        source_down="source_unreachable" in codes,
        level_changed="level_changed" in codes,
        is_inconclusive="inconclusive" in codes,
        learns_volume=check.metric.kind == "row_count" and check.learns,
        on_unusual_day=any("holiday" in outcome.judgement.details for outcome in judged.outcomes),
        outdated_verdict=[name for at, name in measured.outdated_verdicts() if at == period],
        metric_id=measured.history.metric_id or None,
        rule_version_id=version.id,
        limits=limits_digest(version.definition),
        recover_after=check.recover_after,
    )


def _slice_result(measured: MeasuredCheck, outcome: Outcome, result: StoredResult, quiet: set[str]) -> SliceResult:
    code = result.reason_code
    details = result.details or {}
    is_retirable = measured.is_relation and result.state == "fail"
    return SliceResult(
        id=result.id,
        slice=result.slice,
        state=result.state,
        severity=result.severity,
        message=result.message,
        faults=faults_in(result),
        value_exact=result.value_exact,
        expected=result.expected,
        point=None if code == "stale" else measured.observed_value(outcome.reading),
        quiet=code in quiet,
        learnable=measured.check.can_learn(code, bool(result.slice)) or code == "missing_table" or is_retirable,
        investigation={key: details[key] for key in (*outcome.investigation, "causes", "query") if key in details},
    )


def _is_rightly_empty(evaluation: Evaluation, period: int) -> bool:
    """Return whether a count of all rows passed at 0, so that other checks' lack of rows is to be expected."""
    checks = evaluation.dataset.checks
    passing = (checks[name] for name, cached in evaluation.reused.items() if cached.state == "pass")
    if evaluation.row_counts.get(period) == 0 and any(map(counts_all_rows, passing)):
        return True
    totals = (measured.outcomes.get((period, "")) for measured in evaluation.checks if counts_all_rows(measured.check))
    return any(total and total.judgement.state == "pass" and total.reading.value == 0 for total in totals)


def track_outages(db: Db, config: Config, evaluation: Evaluation) -> None:
    """Open an incident for each owner whose checks found a source down, and close those of sources that answered."""
    severities: dict[tuple[str, str], list[Severity]] = defaultdict(list)  # by source and owner
    messages = {}
    for measured in evaluation.checks:
        if isinstance(measured.error, SourceDown):
            source = SOURCE_PREFIX + measured.error.source
            messages[source] = scrub(str(measured.error))
            judgement = measured.outcomes[evaluation.newest, ""].judgement
            for owner in each_owner(config.owner_of(evaluation.name, measured.name)):
                severities[source, owner] += [measured.check.severity_for(c, judgement) for c in evaluation.consumers]
    reached = {SOURCE_PREFIX + name for name in evaluation.reached if name}
    # Datasets share their source, so it is locked only while it is down.
    if not messages and not (reached and t.incidents.find(db, dataset=reached, resolved_at=None)):
        return

    sources = reached | messages.keys()
    take(db, *map(dataset_lock, sources))
    outages = {(i.dataset, i.consumer): i for i in t.incidents.find(db, dataset=sources, resolved_at=None)}
    for incident in outages.values():
        if incident.dataset in reached:
            save(db, incident, incident.closed(evaluation.now, "recovered", "The source answers again."))
    start = evaluation.dataset.starts(evaluation.newest)
    for (source, owner), listed in severities.items():
        before = outages.get((source, owner))
        save(db, before, source_down(before, source, owner, highest(listed), messages[source], start, evaluation.now))
