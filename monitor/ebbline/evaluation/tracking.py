"""Turns an evaluation's results into findings, and stores what `router` makes of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter

from ebbline.config.model import Config
from ebbline.evaluation.damage import damage_of
from ebbline.evaluation.diagnosing import diagnosis_of
from ebbline.evaluation.faults import faults_in, read_faults
from ebbline.evaluation.model import Evaluation, Judged, Measured, Outcome
from ebbline.evaluation.versions import limits_of
from ebbline.store.incidents import open_or_failed_in, open_or_unrepaired, save, save_all
from ebbline.store.records import RuleVersion, Snapshot, StoredResult
from ebbline.store.table import Db
from ebbline_router.findings import Finding, SliceResult
from ebbline_router.incidents import NOT_IN_CONFIG, Incident
from ebbline_router.life import follow, still_bad_at

EXPECTED_UNKNOWNS = {"learning", "period_open", "pending", "source_unreachable", "not_run"}


def track_incidents(
    db: Db,
    config: Config,
    evaluation: Evaluation,
    judged: Sequence[Judged],
    snapshots: Mapping[int, Snapshot],
    versions: Mapping[str, RuleVersion],
    published: bool | None,
) -> None:
    dataset, known = evaluation.dataset, defaultdict[tuple[str, str], list[Incident]](list)
    for incident in open_or_failed_in(db, evaluation.name, {each.period for each in judged}):
        gone = incident.kind == "check" and incident.check not in dataset.checks
        if not incident.resolved_at and (gone or incident.consumer not in dataset.consumers):
            incident = save(db, incident, incident.closed(evaluation.now, "rule_changed", NOT_IN_CONFIG))
        known[incident.check, incident.consumer].append(incident)
    if published is not None:  # a candidate is offered whole, so its good periods do not mend its bad ones
        failing = {each.measured.name for each in judged if _is_amiss(each)}
        judged = [each for each in judged if _is_amiss(each) or each.measured.name not in failing]
    diagnose = cache(partial(diagnosis_of, evaluation))
    for period, own in groupby(sorted(judged, key=attrgetter("period")), attrgetter("period")):
        changes: list[tuple[Incident | None, Incident]] = []
        for each in own:
            if (key := (each.measured.name, each.consumer)) in known or any(r.state != "pass" for r in each.results):
                finding = _finding(config, evaluation, each, snapshots[period], versions[each.measured.name])
                damage = damage_of(db, evaluation, each, is_held=published is False)
                finding = replace(finding, published=published, diagnosis=diagnose(period), damage=damage)
                before = known.pop(key, [])
                after = follow(before, finding, partial(read_faults, db), evaluation.now)
                changes += zip([*before, None], after, strict=False)
        for incident in save_all(db, changes):
            known[incident.check, incident.consumer].append(incident)
    if published is None and not evaluation.is_untroubled:
        save_all(db, [(each, still_bad_at(each, evaluation.now)) for each in open_or_unrepaired(db, evaluation.name)])


def _is_amiss(judged: Judged) -> bool:
    return any(result.state != "pass" for result in judged.results)


def _finding(
    config: Config, evaluation: Evaluation, judged: Judged, snapshot: Snapshot, version: RuleVersion
) -> Finding:
    dataset, measured, period, check = evaluation.dataset, judged.measured, judged.period, judged.measured.check
    codes = {result.reason_code for result in judged.results}
    quiet = EXPECTED_UNKNOWNS | ({"no_rows"} if "no_rows" in codes and _is_rightly_empty(evaluation, period) else set())
    return Finding(
        dataset=evaluation.name,
        check=measured.name,
        consumer=judged.consumer,
        owner=config.owner_of(evaluation.name, measured.name) or check.owner or "",
        results=[_of_slice(measured, *pair, quiet) for pair in zip(judged.outcomes, judged.results, strict=True)],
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
        learns_volume=check.metric.counts_rows and check.learns,
        on_unusual_day=any("holiday" in outcome.judgement.details for outcome in judged.outcomes),
        outdated_verdict=[name for at, name in measured.outdated_verdicts() if at == period],
        metric_id=measured.history.metric_id or None,
        rule_version_id=version.id,
        limits=limits_of(version.definition),
        recover_after=check.recover_after,
    )


def _of_slice(measured: Measured, outcome: Outcome, result: StoredResult, quiet: set[str]) -> SliceResult:
    code = result.reason_code
    return SliceResult(
        result.id,
        result.slice,
        result.state,
        result.severity,
        result.message,
        faults_in(result),
        value_exact=result.value_exact,
        expected=result.expected,
        point=None if code == "stale" else measured.point(outcome.reading),
        quiet=code in quiet,
        learnable=measured.check.rule.can_learn(code, bool(result.slice)) or code == "missing_table",
        investigation={
            key: (result.details or {})[key]
            for key in (*outcome.investigation, "causes", "query")
            if key in (result.details or {})
        },
    )


def _is_rightly_empty(evaluation: Evaluation, period: int) -> bool:
    """Where a count of all rows was expected to be 0, the other checks' lack of them is no news."""
    checks = (evaluation.dataset.checks[name] for name, each in evaluation.standing.items() if each.state == "pass")
    if evaluation.row_counts.get(period) == 0 and any(c.metric.counts_rows and not c.where for c in checks):
        return True
    totals = (
        m.outcomes.get((period, "")) for m in evaluation.checks if m.check.metric.counts_rows and not m.check.where
    )
    return any(total and total.judgement.state == "pass" and total.reading.value == 0 for total in totals)
