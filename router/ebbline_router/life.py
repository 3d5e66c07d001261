"""Opens, joins, raises and closes incidents, as findings come."""

from collections.abc import Sequence
from datetime import datetime

from ebbline_router.findings import Fault, Finding, Step, next_step, restated_periods
from ebbline_router.incidents import (
    CLOSINGS,
    NEW,
    STILL_BAD,
    Ending,
    Episode,
    IncidentRecord,
    IncidentSummary,
    Notice,
    Occurrence,
    are_own_rows,
    snapshot_line,
)
from ebbline_router.news import FaultsOf, find_news, is_on_record, ongoing_results
from ebbline_router.terms import RANK, Severity, highest
from ebbline_router.text import listing

FAILING_STEPS = ("opened", "joined", "raised", "news")  # those that record an occurrence


def follow(
    incidents: Sequence[IncidentRecord], finding: Finding, faults_of: FaultsOf, now: datetime
) -> list[IncidentRecord]:
    """Return the same incidents after this finding, and then any that it opens.

    `incidents` are those of its check and consumer that are open or failed in its period, each with its past.
    """
    current = next((incident for incident in incidents if not incident.resolved_at), None)
    news = find_news(current, finding, faults_of) if current else []
    on_record = is_on_record(incidents, finding, faults_of)
    step = next_step(current, finding, on_record, bool(news))

    # First revise what is recorded of this period, in closed incidents too.
    earlier = [o for incident in incidents for o in incident.occurrences if o.period == finding.period]
    recorded = current.occurrence_on(finding.snapshot_id) if current else None
    if on_record and finding.lead.state == "fail" and not finding.is_replay:
        incidents = [_reassess_damage(incident, finding) for incident in incidents]
    if step in FAILING_STEPS or finding.lead.state == "pass":
        replaced = [o for o in earlier if not (step in FAILING_STEPS and o is recorded)]
        incidents = [_supersede(incident, replaced, finding, now) for incident in incidents]
    if finding.outdated_verdict:
        incidents = [_outdate_verdict(incident, finding, now) for incident in incidents]

    def take_step(incident: IncidentRecord) -> IncidentRecord:
        if step in CLOSINGS:
            return _close(incident, step, finding, now)
        incident = _track_restated(incident, step, finding)
        if step in FAILING_STEPS:
            incident = _fail(incident, step, recorded, news, finding, now)
        else:
            incident = _stay_open(incident, step, finding, now)
        return _quote_unrepaired(incident) if earlier and finding.end and not incident.awaits_gate else incident

    opened = [_open(finding, now)] if step == "opened" else []
    return [incident if incident.resolved_at else take_step(incident) for incident in (*incidents, *opened)]


def _reassess_damage(incident: IncidentRecord, finding: Finding) -> IncidentRecord:
    """Record the period's damage as it is now, since one that was repaired in part explains less than it did."""
    current = [o for o in incident.occurrences if o.fate != "superseded" and o.is_of_own_rows]
    of_period = [o for o in current if o.period == finding.period]
    damage, end = list(finding.damage), finding.period_end  # An occurrence of an earlier release has neither.
    return incident.updating(of_period, lambda o: o._replace(damage=damage, period_end=end))


def _supersede(incident: IncidentRecord, replaced: list[Occurrence], finding: Finding, now: datetime) -> IncidentRecord:
    """Mark the incident's failures that the finding replaces."""
    replaced = [o for o in replaced if o.incident_id == incident.id]
    if not are_own_rows(finding.location):  # A gate's candidate says nothing of the rows that the dataset holds.
        replaced = [o for o in replaced if not o.is_of_own_rows]
    if not replaced:
        return incident
    what = "passes now" if finding.lead.state == "pass" else "has changed, and is followed anew"
    for label in (o.label for o in replaced if o.fate == "unrepaired"):
        incident = incident.with_note(now, "repaired", f"{label} {what}, on {finding.snapshot}.")
    return _keep_unreported_current(incident.updating(replaced, lambda o: o._replace(fate="superseded")))


def _keep_unreported_current(incident: IncidentRecord) -> IncidentRecord:
    """Point an incident that will notify only after closing at the periods that are still wrong."""
    if incident.hides_bad_periods:
        incident = incident._replace(untold=[o.snapshot_id for o in incident.unreported()] or None)
    if not incident.hides_bad_periods:  # That may have left nothing to report.
        return incident
    summaries = [o.quote for o in incident.still_bad() if o.quote]
    is_outdated = incident.awaits_gate or all(summary["snapshot"] != incident.snapshot for summary in summaries)
    return _quote(incident, summaries[-1]) if summaries and is_outdated else incident


def _outdate_verdict(incident: IncidentRecord, finding: Finding, now: datetime) -> IncidentRecord:
    """Take a verdict of `new-normal` off the slices that have changed materially since it was given."""
    judged = [o for o in incident.occurrences if o.period == finding.period and incident.verdict_on(o) == "new-normal"]
    if not judged:
        return incident
    changed = set(finding.outdated_verdict)
    incident = incident.updating(judged, lambda o: o._replace(untaught=sorted(changed.union(o.untaught or ()))))
    text = f"{finding.label} has changed since it was accepted, so the verdict no longer applies to it."
    periods = sorted({*(incident.outdated_verdict or ()), finding.label})
    return incident.with_note(now, "verdict", text)._replace(outdated_verdict=periods)


def _open(finding: Finding, now: datetime) -> IncidentRecord:
    return IncidentRecord(
        id=NEW,
        kind=finding.kind,
        dataset=finding.dataset,
        check=finding.check,
        consumer=finding.consumer,
        owner=finding.owner,
        state=finding.lead.state,
        severity=finding.lead.severity,
        alert_group=_alert_group(finding),
        opened_at=now,
        seen_at=now,
        owed_at=now,
        since=finding.start,
        latest=finding.start,
        until=finding.start,
    )


def _alert_group(finding: Finding) -> str:
    return f"snapshot {finding.told_with or finding.snapshot_id}"


def _close(incident: IncidentRecord, ending: Ending, finding: Finding, now: datetime) -> IncidentRecord:
    def stays_bad(o: Occurrence) -> bool:
        # A period that never came is only `unknown`. If that was silenced, nobody else would hear of it.
        is_silenced_gap = incident.notice == Notice.SILENCED and any(d["kind"] == "absent" for d in o.damage or ())
        return (o.state == "fail" or is_silenced_gap) and not o.fate and o.is_of_own_rows

    if ending != "rule_changed" and finding.end:
        incident = incident.updating(filter(stays_bad, incident.occurrences), lambda o: o._replace(fate="unrepaired"))
    detail = snapshot_line(finding.snapshot, finding.lead.message)
    if incident.unrepaired:
        detail += f" Still bad: {listing(incident.unrepaired)}."
        incident = incident._replace(seen_at=now)
    return _keep_unreported_current(incident.closed(now, ending, detail))


def _track_restated(incident: IncidentRecord, step: Step, finding: Finding) -> IncidentRecord:
    """Note which earlier periods are bad. They keep the incident open while they are still read again."""
    starts = restated_periods(incident, finding)
    if finding.lead.state == "pass":
        starts.discard(finding.start)
    elif finding.is_restatement and finding.lead.state == "fail" and step in FAILING_STEPS:
        starts.add(finding.start)
    return incident._replace(restated=sorted(start.isoformat() for start in starts))


def _fail(
    before: IncidentRecord, step: Step, recorded: Occurrence | None, news: list[Fault], finding: Finding, now: datetime
) -> IncidentRecord:
    """Add a failure to an open incident. `recorded` is its earlier failure on the same snapshot, if any."""
    lead = finding.lead
    summary = finding.failure_summary(news)
    if lead.state == "unknown" and before.diagnosis:  # The failure before it has not been repaired.
        summary["diagnosis"] = before.diagnosis
    is_raised = step in ("raised", "news")
    incident = _raise(before, finding, now, keeps_verdict=bool(recorded) and not news) if is_raised else before

    # Nothing lowers a severity by itself. A person's edit of the rule does.
    is_edited = before.rule_version_id != finding.rule_version_id
    incident = incident._replace(
        severity=lead.severity if is_edited else highest([before.severity, lead.severity]),
        since=min(before.since, finding.start),
        seen_at=now,
        passes=0,
        last_pass=None,
        limits=finding.limits,
        rule_version_id=finding.rule_version_id,
        gated=finding.published is not None or before.gated,
    )
    if finding.start >= before.latest:
        incident = incident._replace(latest=finding.start, until=finding.end or max(now, finding.start))

    if step != "joined":
        incident = _add_to_notification(incident, finding)
    elif before.notice == Notice.FOLDED and not recorded:  # Each new failure must be explained for itself.
        incident = incident._replace(notice=Notice.PENDING, owed_at=now, alert_group=_alert_group(finding))

    # An incident quotes the result that raised it, and after that the newest.
    is_newer = not recorded and not before.just_raised and finding.start >= before.latest
    if step != "joined" or before.awaits_gate or finding.snapshot == before.snapshot or is_newer:
        incident = _quote(incident, summary)
    if step != "joined" or not recorded:
        what = f"{lead.state} at {lead.severity} on {finding.snapshot}"
        incident = incident.with_note(now, step, f"{step.capitalize()}: {what}. {summary['message']}")
    return _record_occurrence(incident, recorded, finding, summary, is_raised)


def _add_to_notification(incident: IncidentRecord, finding: Finding) -> IncidentRecord:
    results = [*ongoing_results(incident), *(result.id for result in finding.failures)]
    snapshots = [*(incident.untold or ()), finding.snapshot_id]
    return incident._replace(told_results=list(dict.fromkeys(results)), untold=list(dict.fromkeys(snapshots)))


def _raise(incident: IncidentRecord, finding: Finding, now: datetime, keeps_verdict: bool) -> IncidentRecord:
    """Make an incident notify again. Its verdict stays behind, in an episode with the snapshots it was given on."""
    raised = incident.pending_again(now)._replace(alert_group=_alert_group(finding), just_raised=True)
    if keeps_verdict or not incident.verdict:
        return raised
    episode = Episode(
        id=NEW,
        incident_id=incident.id,
        verdict=incident.verdict,
        severity=incident.severity,
        owner=incident.owner,
        alert_group=incident.alert_group,
        opened_at=incident.news_at or incident.opened_at,
        routed_at=incident.routed_at,
        rule_version_id=incident.rule_version_id,
    )
    episodes = (*incident.episodes, episode)
    raised = raised._replace(verdict=None, edit_needed=None, outdated_verdict=None, news_at=now, episodes=episodes)
    judged = [o for o in incident.occurrences if o.episode_id is None]
    accepted = [o for o in judged if incident.accepts(o)]  # `expected` was not given for those that came after it.
    return raised.updating(accepted or judged, lambda o: o._replace(episode_id=NEW))


def _record_occurrence(
    incident: IncidentRecord, recorded: Occurrence | None, finding: Finding, summary: IncidentSummary, is_news: bool
) -> IncidentRecord:
    occurrence = Occurrence(
        incident_id=incident.id,
        snapshot_id=finding.snapshot_id,
        state=finding.lead.state,
        metric_id=finding.metric_id,
        period=finding.period,
        points={result.slice: result.point for result in finding.failures},
        result_ids=[result.id for result in finding.failures],
        episode_id=recorded.episode_id if recorded and not is_news else None,
        fate=None,
        was_news=is_news or (recorded.was_news if recorded else None),
        quote=summary,
        untaught=recorded.untaught if recorded else None,
        period_end=finding.period_end,
        of_whole_table=not finding.end,
        damage=list(finding.damage),
        snapshot=finding.snapshot,
        label=finding.label,
        period_start=finding.start,
        location=finding.location,
    )
    others = (o for o in incident.occurrences if o.snapshot_id != finding.snapshot_id)
    return incident._replace(occurrences=tuple(sorted((*others, occurrence), key=lambda o: (o.period, o.snapshot_id))))


def _stay_open(incident: IncidentRecord, step: Step, finding: Finding, now: datetime) -> IncidentRecord:
    """Count a pass towards recovery, start the count again where there is no evidence, or wait for the gate."""
    lead = finding.lead
    if step == "passed":
        text = f"Passed on {finding.snapshot}: {incident.passes + 1} of {finding.recover_after} needed to recover."
        return incident.with_note(now, step, text)._replace(passes=incident.passes + 1, last_pass=finding.sighting)
    if step == "no_evidence" and incident.last_pass != (sighting := f"unknown {finding.snapshot}"):
        text = f"Unknown on {finding.snapshot}, so it stays open. {lead.message}"
        return incident.with_note(now, step, text)._replace(passes=0, last_pass=sighting)
    # A pass of the dataset says nothing of a file or table that was offered in its place.
    if step == "awaits_gate" and (finding.location or any(o.is_of_own_rows for o in incident.occurrences)):
        passing = "Every slice passes." if lead.slice else lead.message
        summary = finding.summary(f"The data passes now. {passing} Only the gate remains: offer it a new snapshot.")
        # A later period that passes has not repaired the one that was held.
        if bad := list(dict.fromkeys(o.label for o in incident.still_bad() if not o.of_whole_table)):
            summary["message"] = f"{finding.label} passes. Still bad: {listing(bad)}. Repair that, then run the gate."
            summary["details"] = {**summary["details"], STILL_BAD: bad}
        summary.update({"state": incident.state, "diagnosis": None, "learned": incident.learned})
        is_known = incident.awaits_gate and incident.only_gate_remains != bool(bad)
        noted = incident if is_known else incident.with_note(now, step, summary["message"])
        return _quote(noted, summary)._replace(awaits_gate=True, seen_at=now)
    return incident


def _quote(incident: IncidentRecord, summary: IncidentSummary) -> IncidentRecord:
    """Make this the failure that the incident shows, and keep the first one in `opened_with`."""
    first = incident.opened_with
    if not first and incident.snapshot not in (None, summary["snapshot"]):
        first = snapshot_line(incident.snapshot, incident.message)
    quoted = incident._replace(**summary, awaits_gate=False)
    return quoted._replace(message=incident.quoting(quoted.message), opened_with=first and incident.quoting(first))


def _quote_unrepaired(incident: IncidentRecord) -> IncidentRecord:
    """If the quoted period has been repaired, quote another that keeps the incident open."""
    left = sorted((o for o in incident.occurrences if not o.fate), key=lambda o: (o.state != "fail", -o.period))
    summary = next((o.quote for o in left if o.quote), None)
    return _quote(incident, summary) if summary and all(o.snapshot != incident.snapshot for o in left) else incident


def still_bad_at(incident: IncidentRecord, now: datetime) -> IncidentRecord:
    """Note that a closed incident's bad periods were read again. If it is folded, its cause may be repaired by now."""
    if incident.hides_bad_periods and incident.notice == Notice.FOLDED:
        return incident._replace(seen_at=now, to_route=True)
    return incident


def source_down(
    known: IncidentRecord | None,
    source: str,
    owner: str,
    severity: Severity,
    message: str,
    start: datetime,
    now: datetime,
) -> IncidentRecord:
    """Open or continue an outage, which is one incident for each owner in place of one for each check."""
    if not known:
        known = IncidentRecord(
            id=NEW,
            kind="source",
            dataset=source,
            check="reachable",
            consumer=owner,
            owner=owner,
            state="unknown",
            severity=severity,
            alert_group=source,
            opened_at=now,
            seen_at=now,
            owed_at=now,
            since=start,
            latest=start,
            until=now,
        ).with_note(now, "opened", f"Opened: {message}")
    elif RANK[severity] > RANK[known.severity]:
        known = known.pending_again(now)._replace(severity=severity)
    return known._replace(message=message, latest=start, until=now, seen_at=now)


def take_back(incident: IncidentRecord, last: int, start: datetime, wall: datetime) -> IncidentRecord:
    """Undo what was judged ahead of the clock: the periods after `last`, which begins at `start`."""
    # A gate may rightly have judged a period that is still open.
    if incident.latest > start and (not incident.gated or incident.seen_at > wall):
        kept = tuple(o._replace(fate="superseded") for o in incident.occurrences if o.period <= last)
        incident = incident._replace(occurrences=kept, unrepaired=None)
        incident = incident if incident.resolved_at else incident.closed(wall, "judged_early")
    routed_at = incident.routed_at and min(incident.routed_at, wall)
    return incident._replace(owed_at=min(incident.owed_at, wall), routed_at=routed_at)
