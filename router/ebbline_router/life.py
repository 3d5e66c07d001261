"""Opens, joins, raises and closes incidents, as findings come."""

from collections.abc import Sequence
from datetime import datetime

from ebbline_router.findings import Finding, Step, next_step, restated_periods
from ebbline_router.incidents import (
    ACCEPTING,
    CLOSINGS,
    NEW,
    Ending,
    Episode,
    Incident,
    IncidentSummary,
    Notice,
    Occurrence,
    are_own_rows,
)
from ebbline_router.news import Fault, FaultsOf, has_grown, unseen
from ebbline_router.terms import RANK, Severity, highest
from ebbline_router.text import listing

OCCURS = ("opened", "joined", "raised", "news")
REMEMBERED = 3  # failures. A fault that was in none of them has ended, and is news if it comes back


def follow(known: Sequence[Incident], finding: Finding, faults_of: FaultsOf, now: datetime) -> list[Incident]:
    """Return the same incidents after this finding, and then any that it opens.

    `known` are those of its check and consumer that are open or failed in its period, each with its past.
    """
    current = next((incident for incident in known if not incident.resolved_at), None)
    earlier = [o for incident in known for o in incident.occurrences if o.period == finding.period]
    recorded = next((o for o in current.occurrences if o.snapshot_id == finding.snapshot_id), None) if current else None
    news = _news(current, recorded, finding, faults_of) if current else []
    is_known = _is_known_before(earlier, finding, faults_of) and not _outgrew_verdict(known, finding, faults_of)
    step = next_step(current, finding, is_known, bool(news))
    if is_known and finding.lead.state == "fail" and not finding.is_replay:
        known = [_reassess(incident, finding) for incident in known]
    if step in OCCURS or finding.lead.state == "pass":
        replaced = [o for o in earlier if not (step in OCCURS and o is recorded)]
        known = [_supersede(incident, replaced, finding, now) for incident in known]
    if finding.outdated_verdict:
        known = [_outdate_verdict(incident, finding, now) for incident in known]

    def advance(incident: Incident) -> Incident:
        if step in CLOSINGS:
            return _close(incident, step, finding, now)
        incident = _pin(incident, step, finding)
        if step in OCCURS:
            incident = _fail(incident, step, recorded, news, finding, now)
        else:
            incident = _stay_open(incident, step, finding, now)
        return _quote_what_stands(incident) if earlier and finding.end and not incident.awaits_gate else incident

    opened = [_open(finding, now)] if step == "opened" else []
    return [incident if incident.resolved_at else advance(incident) for incident in (*known, *opened)]


def _news(incident: Incident, recorded: Occurrence | None, finding: Finding, faults_of: FaultsOf) -> list[Fault]:
    """The faults that go beyond what the owner was told, or has acknowledged or judged."""
    faults = [fault for result in finding.faults for fault in result.faults]
    if not faults:
        return []
    # Its verdict came with that of its cause, and nobody has been told of the incident itself.
    if incident.notice == Notice.FOLDED and incident.is_accepted and finding.start > incident.latest:
        return faults
    ids = [*(incident.told_results or ()), *(incident.acknowledged_results or ()), *(incident.judged_results or ())]
    going_on = {(fault.slice, fault.side) for fault in faults_of(_latest_results(incident))}
    seen = [fault for fault in faults_of(ids) if (fault.slice, fault.side) in going_on]
    # Where the value is on record already, only a limit or a baseline has moved.
    on_record = recorded.points.items() if recorded else ()
    same = {result.slice for result in finding.faults if (result.slice, result.point) in on_record}
    return [fault for fault in unseen(seen, faults) if fault.slice not in same]


def _latest_results(incident: Incident) -> list[int]:
    if incident.awaits_gate:  # it has passed since, so those faults have ended
        return []
    unrepaired = [o for o in incident.occurrences if not o.fate] or incident.occurrences[-1:]
    return [number for o in unrepaired[-REMEMBERED:] for number in o.result_ids]


def _is_known_before(earlier: list[Occurrence], finding: Finding, faults_of: FaultsOf) -> bool:
    if not finding.faults or finding.published is not None or (finding.is_newest and not finding.is_replay):
        return False
    alike = [o for o in earlier if o.state in ("fail", finding.lead.state)]
    if finding.is_replay:
        return bool(alike)
    ids = [number for o in alike if o.fate != "superseded" for number in o.result_ids]
    return bool(ids) and not unseen(faults_of(ids), (fault for result in finding.faults for fault in result.faults))


def _outgrew_verdict(known: Sequence[Incident], finding: Finding, faults_of: FaultsOf) -> bool:
    """An earlier period was accepted, and has become materially worse since."""
    judged = (o for incident in known for o in incident.occurrences if incident.verdict_on(o) in ACCEPTING)
    ids = [number for o in judged if o.period == finding.period and o.fate != "superseded" for number in o.result_ids]
    faults = (fault for result in finding.faults for fault in result.faults)
    return bool(ids) and not finding.is_replay and has_grown(faults_of(ids), faults)


def _supersede(incident: Incident, replaced: list[Occurrence], finding: Finding, now: datetime) -> Incident:
    # A gate's candidate says nothing of the rows that the dataset itself holds.
    is_own = are_own_rows(finding.location)
    own = [o for o in replaced if o.incident_id == incident.id and (is_own or not o.is_of_own_rows)]
    what = "passes now" if finding.lead.state == "pass" else "has changed, and is followed anew"
    for label in (o.label for o in own if o.fate == "unrepaired"):
        incident = incident.noting(now, "repaired", f"{label} {what}, on {finding.snapshot}.")
    if not own:
        return incident
    return _keep_what_is_left_to_tell(incident.with_each(lambda o: o._replace(fate="superseded") if o in own else o))


def _keep_what_is_left_to_tell(incident: Incident) -> Incident:
    """One that is told only after closing must speak of a period that is still wrong, and that nobody has heard of."""
    if incident.hides_bad_periods:
        untold = [o.snapshot_id for o in incident.standing_for(incident.untold or ())]
        incident = incident._replace(untold=untold or None)
    quotes = [o.quote for o in incident.still_bad() if o.quote and incident.hides_bad_periods]
    is_outdated = incident.awaits_gate or all(quote["snapshot"] != incident.snapshot for quote in quotes)
    return _quoting(incident, quotes[-1]) if quotes and is_outdated else incident


def _reassess(incident: Incident, finding: Finding) -> Incident:
    """A period that was repaired in part explains less than it did."""
    own = [
        o for o in incident.occurrences if o.period == finding.period and o.fate != "superseded" and o.is_of_own_rows
    ]
    return incident.with_each(lambda o: o._replace(damage=list(finding.damage)) if o in own else o)


def _outdate_verdict(incident: Incident, finding: Finding, now: datetime) -> Incident:
    """A period that has changed materially is no longer what was accepted."""
    own = [o for o in incident.occurrences if o.period == finding.period and incident.verdict_on(o) == "new-normal"]
    if not own:
        return incident

    def untaught(o: Occurrence) -> Occurrence:
        return o._replace(untaught=sorted({*(o.untaught or ()), *finding.outdated_verdict})) if o in own else o

    said = f"{finding.label} has changed since it was accepted, so the verdict no longer applies to it."
    periods = sorted({*(incident.outdated_verdict or ()), finding.label})
    return incident.with_each(untaught).noting(now, "verdict", said)._replace(outdated_verdict=periods)


def _open(finding: Finding, now: datetime) -> Incident:
    place, lead = (finding.dataset, finding.check, finding.consumer, finding.owner), finding.lead
    periods = finding.start, finding.start, finding.start
    return Incident(NEW, finding.kind, *place, lead.state, lead.severity, _group(finding), now, now, now, *periods)


def _group(finding: Finding) -> str:
    return f"snapshot {finding.snapshot_id}"


def _close(incident: Incident, ending: Ending, finding: Finding, now: datetime) -> Incident:
    def left_bad(o: Occurrence) -> Occurrence:
        # A period that never came is only `unknown`. If that was muted, nobody else would hear of it.
        is_muted_gap = incident.notice == Notice.SILENCED and any(each["kind"] == "absent" for each in o.damage or ())
        is_bad = o.state == "fail" or is_muted_gap
        return o._replace(fate="unrepaired") if is_bad and not o.fate and o.is_of_own_rows else o

    if ending != "rule_changed" and finding.end:
        incident = incident.with_each(left_bad)
    left = f" Still bad: {listing(incident.unrepaired)}." if incident.unrepaired else ""
    incident = incident._replace(seen_at=now) if incident.unrepaired else incident
    return _keep_what_is_left_to_tell(incident.closed(now, ending, f"{finding.snapshot}: {finding.lead.message}{left}"))


def still_bad_at(incident: Incident, now: datetime) -> Incident:
    """A closed incident's bad periods were read again. If it is folded, its cause may have been repaired meanwhile."""
    if incident.hides_bad_periods and incident.notice == Notice.FOLDED:
        return incident._replace(seen_at=now, to_route=True)
    return incident


def _pin(incident: Incident, step: Step, finding: Finding) -> Incident:
    """An earlier period that has gone bad keeps the incident open while it is still read again."""
    starts = restated_periods(incident, finding)
    if finding.lead.state == "pass":
        starts.discard(finding.start)
    elif finding.is_restatement and finding.lead.state == "fail" and step in OCCURS:
        starts.add(finding.start)
    return incident._replace(restated=sorted(start.isoformat() for start in starts))


def _fail(
    before: Incident, step: Step, recorded: Occurrence | None, news: list[Fault], finding: Finding, now: datetime
) -> Incident:
    lead, quote, is_raised = finding.lead, finding.quote_for(news), step in ("raised", "news")
    if lead.state == "unknown" and before.diagnosis:  # the failure before it has not been repaired
        quote["diagnosis"] = before.diagnosis
    incident = _raise(before, finding, bool(recorded) and not news, now) if is_raised else before
    # Nothing lowers a severity by itself. A person's edit of the rule does.
    edited = before.rule_version_id != finding.rule_version_id
    incident = incident._replace(
        severity=lead.severity if edited else highest([before.severity, lead.severity]),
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
        incident = _to_be_told(incident, finding)
    elif before.notice == Notice.FOLDED and not recorded:  # each new failure must be explained for itself
        incident = incident._replace(notice=Notice.OWED, owed_at=now, alert_group=_group(finding))
    # An incident quotes the result that raised it, and after that the newest.
    is_newer = not recorded and not before.just_raised and finding.start >= before.latest
    if step != "joined" or before.awaits_gate or finding.snapshot == before.snapshot or is_newer:
        incident = _quoting(incident, quote)
    if step != "joined" or not recorded:
        what = f"{lead.state} at {lead.severity} on {finding.snapshot}"
        incident = incident.noting(now, step, f"{step.capitalize()}: {what}. {quote['message']}")
    return _occur(incident, recorded, finding, quote, is_raised)


def _to_be_told(incident: Incident, finding: Finding) -> Incident:
    told = [*_latest_results(incident), *(result.id for result in finding.faults)]
    untold = [*(incident.untold or ()), finding.snapshot_id]
    return incident._replace(told_results=list(dict.fromkeys(told)), untold=list(dict.fromkeys(untold)))


def _raise(incident: Incident, finding: Finding, keeps_verdict: bool, now: datetime) -> Incident:
    raised = incident.owed_again(now)._replace(alert_group=_group(finding), just_raised=True)
    if keeps_verdict or not incident.verdict:
        return raised
    # The verdict stays with the snapshots on which it was given.
    as_told = incident.severity, incident.owner, incident.alert_group, incident.news_at or incident.opened_at
    episode = Episode(NEW, incident.id, incident.verdict, *as_told, incident.routed_at, incident.rule_version_id)
    raised = raised._replace(verdict=None, edit_needed=None, outdated_verdict=None, news_at=now)
    raised = raised._replace(episodes=(*incident.episodes, episode))
    return raised.with_each(lambda o: o._replace(episode_id=NEW) if o.episode_id is None else o)


def _occur(
    incident: Incident, recorded: Occurrence | None, finding: Finding, quote: IncidentSummary, is_news: bool
) -> Incident:
    occurrence = Occurrence(
        incident_id=incident.id,
        snapshot_id=finding.snapshot_id,
        state=finding.lead.state,
        metric_id=finding.metric_id,
        period=finding.period,
        points={result.slice: result.point for result in finding.faults},
        result_ids=[result.id for result in finding.faults],
        episode_id=recorded.episode_id if recorded and not is_news else None,
        fate=None,
        was_news=is_news or (recorded.was_news if recorded else None),
        quote=quote,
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


def _stay_open(incident: Incident, step: Step, finding: Finding, now: datetime) -> Incident:
    """Count a pass towards recovery, or start the count again where there is no evidence."""
    lead, lacking = finding.lead, f"unknown {finding.snapshot}"
    if step == "passed":
        said = f"Passed on {finding.snapshot}: {incident.passes + 1} of {finding.recover_after} needed to recover."
        return incident.noting(now, step, said)._replace(passes=incident.passes + 1, last_pass=finding.sighting)
    if step == "no_evidence" and incident.last_pass != lacking:
        said = f"Unknown on {finding.snapshot}, so it stays open. {lead.message}"
        return incident.noting(now, step, said)._replace(passes=0, last_pass=lacking)
    # A pass of the dataset says nothing of a file or table that was offered in its place.
    if step == "awaits_gate" and (finding.location or any(o.is_of_own_rows for o in incident.occurrences)):
        passing = "Every slice passes." if lead.slice else lead.message
        quote = finding.quote(f"The data passes now. {passing} Only the gate remains: offer it a new snapshot.")
        quote.update({"state": incident.state, "diagnosis": None, "learned": incident.learned})
        noted = incident if incident.awaits_gate else incident.noting(now, step, quote["message"])
        return _quoting(noted, quote)._replace(awaits_gate=True, seen_at=now)
    return incident


def _quoting(incident: Incident, quote: IncidentSummary) -> Incident:
    if incident.snapshot not in (None, quote["snapshot"]) and not incident.opened_with:
        incident = incident._replace(opened_with=f"{incident.snapshot}: {incident.message}")
    return incident._replace(**quote, awaits_gate=False)


def _quote_what_stands(incident: Incident) -> Incident:
    """When the period that is quoted has been repaired, another that keeps the incident open takes its place."""
    standing = sorted((o for o in incident.occurrences if not o.fate), key=lambda o: (o.state != "fail", -o.period))
    quote = next((o.quote for o in standing if o.quote), None)
    return _quoting(incident, quote) if quote and all(o.snapshot != incident.snapshot for o in standing) else incident


def source_down(
    known: Incident | None, source: str, owner: str, severity: Severity, message: str, start: datetime, now: datetime
) -> Incident:
    """A source that is down is one incident for each owner, in place of one for each check."""
    if not known:
        place = source, "reachable", owner, owner
        opened = Incident(NEW, "source", *place, "unknown", severity, source, now, now, now, start, start, now)
        return opened._replace(message=message).noting(now, "opened", f"Opened: {message}")
    if RANK[severity] > RANK[known.severity]:
        known = known.owed_again(now)._replace(severity=severity)
    return known._replace(message=message, latest=start, until=now, seen_at=now)


def take_back(incident: Incident, last: int, start: datetime, wall: datetime) -> Incident:
    """Undo what was judged ahead of the clock: the periods after `last`, which begins at `start`."""
    # A gate may rightly have judged a period that is still open.
    if incident.latest > start and (not incident.gated or incident.seen_at > wall):
        kept = tuple(o._replace(fate="superseded") for o in incident.occurrences if o.period <= last)
        incident = incident._replace(occurrences=kept, unrepaired=None)
        incident = incident if incident.resolved_at else incident.closed(wall, "judged_early")
    routed_at = incident.routed_at and min(incident.routed_at, wall)
    return incident._replace(owed_at=min(incident.owed_at, wall), routed_at=routed_at)
