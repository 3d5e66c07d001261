"""Decides, for each incident, who is notified and when. It runs often, and changes nothing when nothing is due."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from ebbline_router.changes import Change
from ebbline_router.damage import DatedDamage
from ebbline_router.incidents import NEW, IncidentRecord, Notice
from ebbline_router.notices import (
    LONGEST_WAITS,
    NoticeDecision,
    Upstream,
    UpstreamCause,
    decide_notice,
    explaining,
    next_multiple,
)
from ebbline_router.origins import Trace, Tracer
from ebbline_router.routing_input import MayWaitFor, RoutingInput, RoutingPlan
from ebbline_router.silences import apply_silences, why_silenced
from ebbline_router.terms import RANK, SOURCE_PREFIX, Severity
from ebbline_router.text import duration, moment
from ebbline_router.threads import Threads

UNDECIDED = (Notice.PENDING, Notice.WAITING)


def plan_routing(given: RoutingInput, new_alert_id: Callable[[], str]) -> RoutingPlan:
    return _RoutingPass(given, new_alert_id).run()


class _RoutingPass:
    def __init__(self, given: RoutingInput, new_alert_id: Callable[[], str]) -> None:
        self.given = given
        self.now = given.now
        self.incidents = dict(given.incidents)
        self.threads = Threads(given, self.incidents, new_alert_id)
        self.folded: dict[int, list[int]] = defaultdict(list)  # by cause
        self.to_judge: set[str] = set()
        self.tracer = Tracer(given, self.incidents, self._damage)
        self.accepted: list[int] = []
        self._upstreams: dict[str, Upstream] = {}
        self._causes: dict[str, list[UpstreamCause]] = {}

    def run(self) -> RoutingPlan:
        """Route parents before their children, and then bring every alert up to date."""
        depth = {name: place for place, name in enumerate(self.given.lineage.order())}
        to_route = [incident for incident in self.incidents.values() if incident.to_route]
        for incident in sorted(to_route, key=lambda incident: (depth.get(incident.dataset, -1), incident.id)):
            if incident.dataset not in self.given.being_written:
                self.incidents[incident.id] = self._route(incident)
        self.threads.fall_back()
        notifications = self.threads.notifications(self.folded, self._may_remind)
        waiting = sum(self.incidents[incident.id].notice in UNDECIDED for incident in to_route)
        alerts, joined = self.threads.alerts, self.threads.joined
        return RoutingPlan(self.incidents, alerts, joined, notifications, self.to_judge, waiting, self.accepted)

    def _route(self, incident: IncidentRecord) -> IncidentRecord:
        is_open = not incident.resolved_at
        if is_open:
            incident = self._follow_owner(self._leave_repaired_origin(incident))
            incident = apply_silences(incident, self.given.silences, self.now)
        if incident.kind == "check" and (incident.notice in UNDECIDED or not incident.origin):
            incident = self._with_origin(incident)
        lost_its_alert = is_open and incident.notice == Notice.ROUTED and not self.threads.can_reach(incident)
        if not incident.notice.is_final or lost_its_alert:
            incident = self._update_notice(incident)
        if incident.notice == Notice.ROUTED and not incident.is_answered and not incident.escalated:
            incident = self._escalate(incident)
        return incident._replace(to_route=False) if self._is_done_with(incident) else incident

    def _is_done_with(self, incident: IncidentRecord) -> bool:
        """Return whether later passes can skip it. `life.still_bad_at` brings back a folded one with bad periods."""
        if not incident.resolved_at or incident.notice in (Notice.WAITING, Notice.DIGEST):
            return False
        is_in_doubt = incident.notice == Notice.FOLDED and self._awaits_second_look(incident)
        return not (incident.hides_bad_periods and (incident.notice == Notice.SILENCED or is_in_doubt))

    def _with_origin(self, incident: IncidentRecord) -> IncidentRecord:
        origin, root, _ = self.tracer.trace(incident)
        changes = [change.quoted() for change in self.tracer.changes_at(origin, incident)]
        origin_id = root.id if root and root.id != incident.id else None
        return incident._replace(origin=origin, changes=changes or None, origin_id=origin_id)

    def _leave_repaired_origin(self, incident: IncidentRecord) -> IncidentRecord:
        """Give an incident back to its own owner if it has news, or if it outlasts the failure at its origin."""
        root = self.given.incidents.get(incident.origin_id or NEW)
        outlasts = root and root.resolved_at and incident.seen_at >= root.resolved_at and not incident.is_accepted
        if incident.is_handed_over and not root and incident.seen_at > (incident.routed_at or self.now):
            # No incident tells when that origin is repaired, so each new failure is traced again.
            was = incident.origin and incident.origin["dataset"]
            outlasts = self.tracer.trace(incident).origin["dataset"] != was and not incident.is_accepted
        has_lost_owner = incident.owner not in self.given.routes
        if incident.is_handed_over and (outlasts or has_lost_owner or incident.notice == Notice.PENDING):
            owner = self.given.owners.get(incident.id) or incident.owner
            return incident.pending_again(self.now)._replace(is_handed_over=None, owner=owner)
        return incident

    def _follow_owner(self, incident: IncidentRecord) -> IncidentRecord:
        """Hand an incident to the owner that the config now names, who is notified once."""
        if incident.is_handed_over or (owner := self.given.owners.get(incident.id) or incident.owner) == incident.owner:
            return incident
        incident = incident.with_note(self.now, "owner", f"Its owner is now {owner}, in place of {incident.owner}.")
        if incident.notice == Notice.ROUTED:
            incident = incident._replace(notice=Notice.PENDING, owed_at=self.now)
        return incident._replace(owner=owner, escalated=False)

    def _update_notice(self, before: IncidentRecord) -> IncidentRecord:
        """Decide what becomes of an incident's notification, act on that, and note any change."""
        if before.notice == Notice.SILENCED and self._needs_no_repeat(before):
            return before._replace(notice=Notice.ROUTED)
        if before.notice == Notice.FOLDED and self._stays_folded(before):
            if not before.resolved_at:
                self._list_under_causes(before)
            return before

        incident = before._replace(owed_at=self.now) if before.notice in (Notice.FOLDED, Notice.SILENCED) else before
        if change := self._accepted_change(incident):
            self.accepted.append(incident.id)
            why = f"The change of SQL in {change.dataset} was accepted, and explains it."
            accepted = incident.with_note(self.now, Notice.RECORDED, why)
            return accepted._replace(notice=Notice.RECORDED, changes=[change.quoted()])
        decision = self._decide(incident)
        if decision.notice is Notice.ROUTED and incident.kind == "check":
            incident, severity = self._join_origin(self._with_origin(incident))
            decision = self._send(incident._replace(owed_at=before.owed_at), decision, severity)
        elif decision.notice is Notice.ROUTED:
            decision = self._send(before, decision, before.severity)
        elif decision.notice in (Notice.FOLDED, Notice.WAITING):
            self._list_under_causes(incident)
        if (decision.notice, decision.cause) == (before.notice, before.cause_id):
            return incident._replace(owed_at=before.owed_at)

        cause_id = before.cause_id if decision.notice is Notice.WAITING else decision.cause
        if before.cause_id and not cause_id and not before.resolved_at:
            incident = incident.unanswered()  # Whoever took on its cause did not take on this.
            incident = self._with_origin(incident) if decision.notice is Notice.SILENCED else incident
        if decision.notice is Notice.ROUTED:
            incident = incident._replace(routed_at=self.now, untold=None)
        if (decision.notice, cause_id) != (before.notice, before.cause_id):
            incident = incident.with_note(self.now, decision.notice, decision.why)
        return incident._replace(notice=decision.notice, cause_id=cause_id)

    def _accepted_change(self, incident: IncidentRecord) -> Change | None:
        """Return the change whose verdict covers a new failure. It covers each check once, if only a warning."""
        is_new = incident.notice in UNDECIDED and not (incident.routed_at or incident.verdict or incident.resolved_at)
        has_other_cause = incident.origin_id and incident.origin_id not in self.accepted
        if not (is_new and incident.severity == "warn") or has_other_cause or incident.gated:
            return None
        change = self.tracer.accepted_change(incident)
        is_spent = change and (change.id, incident.dataset, incident.check) in self.given.accepted_for
        return None if is_spent else change

    def _join_origin(self, incident: IncidentRecord) -> tuple[IncidentRecord, Severity]:
        """Put an incident in the alert of its origin, for that table's owner. Return it with that alert's severity."""
        trace = self.tracer.trace(incident)
        lead = self._leading_incident(incident, trace) if trace.may_join else None
        if not lead:
            return incident, incident.severity
        origin = trace.origin["dataset"]
        owner = lead.owner if trace.root else self.given.dataset_owners.get(origin) or incident.owner
        if self.threads.open_owners(incident) - {owner}:  # Its news goes to the alert that it has.
            return incident, incident.severity
        if origin != incident.dataset and owner != incident.owner and self._may_hand_over(lead, trace, owner):
            why = f"It began in {origin}, so {owner} is told in place of {incident.owner}."
            incident = incident.with_note(self.now, "owner", why)._replace(owner=owner, is_handed_over=True)
        if lead.id == incident.id or lead.owner != incident.owner:
            return incident, incident.severity
        return incident._replace(alert_group=lead.alert_group), lead.severity

    def _leading_incident(self, incident: IncidentRecord, trace: Trace) -> IncidentRecord | None:
        """Return the incident whose alert is to carry this one: its origin's, or else the first with that origin."""
        if not trace.root:
            alike = (i for i in self.incidents.values() if i.origin and i.origin["dataset"] == trace.origin["dataset"])
            open_alike = (i for i in alike if not i.resolved_at and i.severity == incident.severity)
            sent = (i for i in open_alike if i.notice in (Notice.ROUTED, Notice.DIGEST))
            return next((i for i in sent if self.tracer.found_together(i, incident)), incident)
        root = self.incidents[trace.root.id]
        is_told = root.notice in (*UNDECIDED, Notice.ROUTED, Notice.DIGEST) and not self._why_muted(root)
        is_as_grave = RANK[root.severity] >= RANK[incident.severity]
        return root if is_told and is_as_grave and not root.resolved_at and root.id != incident.id else None

    def _may_hand_over(self, lead: IncidentRecord, trace: Trace, owner: str) -> bool:
        """A guess stays with the owner of the failing table, as does what the origin's owner would not hear of."""
        is_muted = self._why_muted(lead._replace(dataset=trace.origin["dataset"]))
        has_channel = self.given.routes_of(owner).channels.get(lead.severity)
        return bool(has_channel) and not is_muted and not trace.origin.get("guess")

    def _needs_no_repeat(self, incident: IncidentRecord) -> bool:
        """Return whether the alert that an incident had before its silence is enough."""
        if not self.threads.has_alert(incident):
            return False
        if incident.resolved_at and not incident.hides_bad_periods:  # That alert brings the recovery.
            return True
        is_settled = incident.is_accepted and not incident.untold and self.threads.has_alert_to_owner(incident)
        return is_settled and not self._why_muted(incident)

    def _stays_folded(self, incident: IncidentRecord) -> bool:
        if incident.is_accepted or (incident.resolved_at and not incident.hides_bad_periods):
            return True
        # What an open cause has explained stays explained, so that its repair can come before the child's.
        cause = self.given.incidents.get(incident.cause_id or NEW)
        if cause and not (cause.resolved_at or cause.is_accepted or incident.resolved_at):
            return not self._why_muted(incident)
        return self._awaits_second_look(incident) or bool(cause and self._awaits_gate_under(cause, incident))

    def _awaits_gate_under(self, cause: IncidentRecord, child: IncidentRecord) -> bool:
        """Return whether only a child's gate remains, for which its cause's alert stays open."""
        # A folded incident never escalates, so one that might has to send its own alert.
        may_escalate = not child.is_answered and self.given.routes_of(child.owner).escalate_to
        return (
            child.only_gate_remains
            and self.threads.stays_open_for(cause, child)
            and not may_escalate
            and not self._why_muted(child)
        )

    def _awaits_second_look(self, incident: IncidentRecord) -> bool:
        """Return whether a child may have healed with its cause, and if so ask for its dataset to be judged again."""
        cause = self.given.incidents.get(incident.cause_id or NEW)
        if not cause or not cause.resolved_at or incident.dataset not in self.given.sources:
            return False
        deadline = cause.resolved_at + LONGEST_WAITS.get(incident.severity, LONGEST_WAITS["warn"])
        if incident.seen_at >= cause.resolved_at or self.now >= deadline:
            return False
        if self.given.may_wait_for is MayWaitFor.UPSTREAM and cause.to_route:
            self.to_judge.add(incident.dataset)
        return True

    def _list_under_causes(self, incident: IncidentRecord) -> None:
        """Have the alerts of its causes say that this is failing too."""
        causes = self._upstream(incident.dataset).causes
        alerted = [cause for cause in causes if self.threads.has_alert(cause.incident)]
        for cause_id in explaining(incident, self._damage(incident), alerted) or filter(None, [incident.cause_id]):
            self.folded[cause_id].append(incident.id)

    def _decide(self, incident: IncidentRecord) -> NoticeDecision:
        if incident.severity != "info" and (why := self._why_muted(incident)):
            if self._outlasts_cause(incident):
                return NoticeDecision(Notice.SILENCED, f"Its cause has closed, so it stands alone. {why}")
            return NoticeDecision(Notice.SILENCED, why, incident.cause_id)
        ended_in_silence = incident.notice == Notice.SILENCED and not incident.hides_bad_periods
        if incident.resolved_at and (ended_in_silence or incident.notice == Notice.UNROUTED):
            return NoticeDecision(Notice.RECORDED, "It ended before anyone could be told, so it is history only.")
        upstream = self._upstream(incident.dataset)
        return decide_notice(incident, self._damage(incident), upstream, self.now, self.given.may_wait_for)

    def _outlasts_cause(self, incident: IncidentRecord) -> bool:
        cause = self.given.incidents.get(incident.cause_id or NEW)
        has_closed_alone = cause and cause.resolved_at and not incident.resolved_at
        return bool(has_closed_alone) and not self._awaits_second_look(incident)

    def _send(self, incident: IncidentRecord, decision: NoticeDecision, severity: Severity) -> NoticeDecision:
        """Put an incident on its owner's channels. Return another decision if there are none, or it has to wait."""
        routes = self.given.routes_of(incident.owner)
        if not (channels := routes.channels.get(severity) or routes.channels.get(incident.severity)):
            why = f"{incident.owner} has no channel for {incident.severity}, so nothing was sent."
            return NoticeDecision(Notice.UNROUTED, why)
        digest_group = None
        if severity == "warn" and routes.digest_every:
            if self.now < (due := next_multiple(incident.owed_at, routes.digest_every)):
                return NoticeDecision(Notice.DIGEST, f"Kept for the digest at {moment(due)}.")
            digest_group = f"digest {incident.owner} {self.now.isoformat()}"
        for channel in channels:
            self.threads.notify(incident, channel, digest_group)
        return decision._replace(why=f"{decision.why} Routed to {', '.join(channels)}.")

    def _escalate(self, incident: IncidentRecord) -> IncidentRecord:
        routes = self.given.routes_of(incident.owner)
        if routes.escalate_after is None or incident.severity != "critical" or not incident.routed_at:
            return incident
        if self.now < incident.routed_at + routes.escalate_after or not self._may_remind(incident):
            return incident
        for channel in routes.escalate_to:
            self.threads.notify(incident, channel)
        why = f"Not acknowledged within {duration(routes.escalate_after)}."
        why += f" Escalated to {', '.join(routes.escalate_to)}."
        return incident.with_note(self.now, "escalated", why)._replace(escalated=True)

    def _why_muted(self, incident: IncidentRecord) -> str | None:
        """Describe the silence or the maintenance window that covers an incident, if any does."""
        return why_silenced(self.given.silences, incident) or self.given.maintenance.get(incident.dataset)

    def _may_remind(self, incident: IncidentRecord) -> bool:
        # A dataset that is about to be measured again, as after an outage of ours, may have recovered.
        in_doubt = incident.dataset in self.given.being_judged and self.given.may_wait_for is MayWaitFor.UPSTREAM
        return not in_doubt and not self._why_muted(incident)

    def _damage(self, incident: IncidentRecord) -> Sequence[DatedDamage]:
        if incident.kind == "source":  # Nothing can be read from it.
            since, until = incident.since, incident.until
            return [DatedDamage({"kind": "absent", "size": 1}, since, until, of_whole_table=True, first_end=until)]
        damage = list(self.given.damage.get(incident.id, ()))
        for place, part in enumerate(damage):
            # An outage is taken to go on into the period that has not been judged yet.
            if part.kind == "absent" and part.start == incident.latest and not incident.resolved_at:
                damage[place] = part._replace(end=max(part.end, incident.seen_at))
        return damage

    def _upstream(self, dataset: str) -> Upstream:
        """Return what is going on above a dataset. Parents are routed first, so it holds for the rest of the pass."""
        if dataset not in self._upstreams:
            above = self.given.lineage.ancestors(dataset)[::-1]
            sources = dict.fromkeys(SOURCE_PREFIX + str(self.given.sources[name]) for name in above)
            causes = [cause for name in (*sources, *above) for cause in self._causes_on(name)]
            causes += self._delivered_deploys(dataset)
            suspects = (*above, *self.given.guessed_parents.get(dataset, ()))
            self._upstreams[dataset] = Upstream(causes, [name for name in suspects if name in self.given.unjudged])
        return self._upstreams[dataset]

    def _delivered_deploys(self, dataset: str) -> list[UpstreamCause]:
        """Return a dataset's own deploy once its alert is out. Until then, its other failures share that alert."""
        own = (self.incidents[number] for number in self._possible_causes[dataset])
        sent = (i for i in own if i.notice == Notice.ROUTED and i.id in self.threads.delivered_at_severity)
        deploys = [self._as_cause(i) for i in sent if i.is_deploy]
        return [cause for cause in deploys if not cause.being_sent]

    def _causes_on(self, dataset: str) -> list[UpstreamCause]:
        if dataset not in self._causes:
            self._causes[dataset] = [self._as_cause(self.incidents[n]) for n in self._possible_causes[dataset]]
        return self._causes[dataset]

    def _as_cause(self, incident: IncidentRecord) -> UpstreamCause:
        errors = [message.error for message in self.threads.pending_messages(incident)]
        root = self.incidents.get(incident.origin_id or NEW)
        will_fold = incident.notice == Notice.WAITING and root and self.threads.notifies_now(root)
        may_notify = incident.notice in UNDECIDED and not will_fold
        return UpstreamCause(
            incident,
            self._damage(incident),
            delivered_at_severity=self.threads.delivered_at_severity.get(incident.id),
            being_sent=not all(errors) or self.threads.notifies_now(incident) or may_notify,
            being_retried=any(errors),
            columns=self.given.columns,
        )

    @cached_property
    def _possible_causes(self) -> dict[str, list[int]]:
        """The ids by dataset, the gravest first. Closed ones count for children that closed before notifying."""
        incidents = self.given.incidents.values()
        since = min((i.opened_at for i in incidents if i.to_route and i.resolved_at), default=None)
        by_dataset = defaultdict(list)
        for i in sorted(incidents, key=lambda i: (-RANK[i.severity], i.id)):
            if i.to_route or (since and i.routed_at and i.resolved_at and i.resolved_at >= since):
                by_dataset[i.dataset].append(i.id)
        return by_dataset
