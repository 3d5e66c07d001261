"""Decides, for each incident, who is told and when. It runs often, and changes nothing when nothing is due."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from ebbline_router.damage import Harm
from ebbline_router.incidents import NEW, Incident, Notice
from ebbline_router.notices import (
    DEADLINES,
    MayWaitFor,
    NoticeDecision,
    UpstreamCause,
    decide_notice,
    explaining,
    next_multiple,
)
from ebbline_router.routing_input import Queued, Routes, RoutingInput, RoutingPlan
from ebbline_router.silences import hush, silence_of
from ebbline_router.terms import RANK, SOURCE_PREFIX, Severity
from ebbline_router.text import duration, moment
from ebbline_router.threads import Threads


def plan_routing(scene: RoutingInput, new_id: Callable[[], str]) -> RoutingPlan:
    return _Pass(scene, new_id).run()


class _Pass:
    def __init__(self, scene: RoutingInput, new_id: Callable[[], str]) -> None:
        self.scene, self.now, self.incidents = scene, scene.now, dict(scene.incidents)
        self.threads = Threads(scene, self.incidents, new_id)
        self.folded: dict[int, list[int]] = defaultdict(list)
        self.to_judge: set[str] = set()
        self._above: dict[str, tuple[list[UpstreamCause], list[str]]] = {}
        self._causes: dict[str, list[UpstreamCause]] = {}

    def run(self) -> RoutingPlan:
        depth = {name: place for place, name in enumerate(self.scene.lineage.order())}
        waiting, owed = 0, [incident for incident in self.incidents.values() if incident.to_route]
        for incident in sorted(owed, key=lambda incident: (depth.get(incident.dataset, -1), incident.id)):
            if incident.dataset not in self.scene.being_written:
                incident = self.incidents[incident.id] = self._route(incident)
            waiting += incident.notice in (Notice.WAITING, Notice.OWED)
        self.threads.fall_back()
        letters = self.threads.letters(self.folded, self._may_nag)
        return RoutingPlan(self.incidents, self.threads.alerts, self.threads.joined, letters, self.to_judge, waiting)

    def _route(self, incident: Incident) -> Incident:
        if not incident.resolved_at:
            incident = hush(self._follow_owner(incident), self.scene.silences, self.now)
        routed = incident.notice == Notice.ROUTED and not incident.resolved_at
        if not incident.notice.final or (routed and not self.threads.can_reach(incident.id)):
            incident = self._settle(incident)
        if incident.notice == Notice.ROUTED and not incident.is_answered and not incident.escalated:
            incident = self._escalate(incident)
        return incident._replace(to_route=False) if self._is_done_with(incident) else incident

    def _is_done_with(self, incident: Incident) -> bool:
        """A folded one that hides bad periods comes back when its dataset is next judged."""
        if not incident.resolved_at or incident.notice in (Notice.WAITING, Notice.DIGEST):
            return False
        is_muted = incident.notice == Notice.SILENCED
        is_in_doubt = incident.notice == Notice.FOLDED and self._awaits_second_look(incident)
        return not (incident.hides_bad_periods and (is_muted or is_in_doubt))

    def _follow_owner(self, incident: Incident) -> Incident:
        """A new owner is told once."""
        if (owner := self.scene.owners.get(incident.id) or incident.owner) == incident.owner:
            return incident
        incident = incident.noting(self.now, "owner", f"Its owner is now {owner}, in place of {incident.owner}.")
        if incident.notice == Notice.ROUTED:
            incident = incident._replace(notice=Notice.OWED, owed_at=self.now)
        return incident._replace(owner=owner, escalated=False)

    def _settle(self, before: Incident) -> Incident:
        if before.notice == Notice.SILENCED and self.threads.has(before.id):
            if before.resolved_at and not before.hides_bad_periods:
                return before._replace(notice=Notice.ROUTED)  # its alert brings the recovery
            if (
                before.is_accepted
                and not before.untold
                and self.threads.has_told_its_owner(before)
                and not self._silence(before)
            ):
                return before._replace(notice=Notice.ROUTED)  # its verdict has answered that alert
        if before.notice == Notice.FOLDED and self._stays_folded(before):
            if not before.resolved_at:
                self._list_under_causes(before)
            return before
        incident = before._replace(owed_at=self.now) if before.notice in (Notice.FOLDED, Notice.SILENCED) else before
        decision = self._decide(incident)
        if decision.notice is Notice.ROUTED:
            decision = self._send(before, decision)
        elif decision.notice in (Notice.FOLDED, Notice.WAITING):
            self._list_under_causes(incident)
        if (decision.notice, decision.cause) == (before.notice, before.cause_id):
            return before
        if (
            before.cause_id
            and decision.cause is None
            and decision.notice is not Notice.WAITING
            and not before.resolved_at
        ):
            incident = incident.unanswered()  # whoever took on its cause did not take on this
        if decision.notice is Notice.ROUTED:
            incident = incident._replace(routed_at=self.now, untold=None)
        cause = before.cause_id if decision.notice is Notice.WAITING else decision.cause
        if decision.notice != before.notice or cause != before.cause_id:
            incident = incident.noting(self.now, decision.notice, decision.why)
        return incident._replace(notice=decision.notice, cause_id=cause)

    def _stays_folded(self, incident: Incident) -> bool:
        """What an open cause has explained stays explained, so that its repair can come before the child's."""
        if incident.is_accepted or (incident.resolved_at and not incident.hides_bad_periods):
            return True
        cause = self.scene.incidents.get(incident.cause_id or NEW)
        if cause and not (cause.resolved_at or cause.is_accepted or incident.resolved_at):
            return not self._silence(incident)
        return self._awaits_second_look(incident)

    def _list_under_causes(self, incident: Incident) -> None:
        """So that their alerts say what else is failing."""
        told = [cause for cause in self._upstream(incident.dataset)[0] if self.threads.has(cause.incident.id)]
        causes = {cause.incident.id for cause in explaining(incident, self._harm(incident), told)}
        for number in causes or filter(None, [incident.cause_id]):
            self.folded[number].append(incident.id)

    def _decide(self, incident: Incident) -> NoticeDecision:
        if incident.severity != "info" and (silence := self._silence(incident)):
            return NoticeDecision(Notice.SILENCED, silence, incident.cause_id)
        is_over = incident.resolved_at and not incident.hides_bad_periods
        if (is_over and incident.notice == Notice.SILENCED) or (
            incident.resolved_at and incident.notice == Notice.UNROUTED
        ):
            return NoticeDecision(Notice.RECORDED, "It ended before anyone could be told, so it is history only.")
        causes, unjudged = self._upstream(incident.dataset)
        return decide_notice(incident, self._harm(incident), causes, unjudged, self.now, self.scene.may_wait_for)

    def _harm(self, incident: Incident) -> Sequence[Harm]:
        if incident.kind == "source":  # nothing can be read from it
            return [Harm({"kind": "absent", "size": 1}, incident.since, incident.until, True, incident.until)]
        harm = self.scene.harm.get(incident.id, ())
        if incident.resolved_at:
            return harm
        # An outage is taken to go on into the period that has not been judged yet.
        goes_on = (each.damage["kind"] == "absent" and each.start == incident.latest for each in harm)
        return [
            each._replace(end=max(each.end, incident.seen_at)) if on else each
            for each, on in zip(harm, goes_on, strict=True)
        ]

    def _send(self, incident: Incident, decision: NoticeDecision) -> NoticeDecision:
        routes, digest = self.scene.routes.get(incident.owner, Routes()), None
        if not (channels := routes.channels.get(incident.severity)):
            why = f"{incident.owner} has no channel for {incident.severity}, so nothing was sent."
            return NoticeDecision(Notice.UNROUTED, why)
        if incident.severity == "warn" and routes.digest_every:
            if self.now < (due := next_multiple(incident.owed_at, routes.digest_every)):
                return NoticeDecision(Notice.DIGEST, f"Kept for the digest at {moment(due)}.")
            digest = f"digest {incident.owner} {self.now.isoformat()}"
        for channel in channels:
            self.threads.tell(incident, channel, digest)
        return decision._replace(why=f"{decision.why} Routed to {', '.join(channels)}.")

    def _awaits_second_look(self, incident: Incident) -> bool:
        """When a cause ends, its child may have healed with it. Only a later look at the child can tell."""
        cause = self.scene.incidents.get(incident.cause_id or NEW)
        if not cause or not cause.resolved_at or incident.dataset not in self.scene.sources:
            return False
        deadline = cause.resolved_at + DEADLINES.get(incident.severity, DEADLINES["warn"])
        if incident.seen_at >= cause.resolved_at or self.now >= deadline:
            return False
        if self.scene.may_wait_for is MayWaitFor.UPSTREAM and cause.to_route:
            self.to_judge.add(incident.dataset)
        return True

    def _escalate(self, incident: Incident) -> Incident:
        routes = self.scene.routes.get(incident.owner, Routes())
        if routes.escalate_after is None or incident.severity != "critical" or not incident.routed_at:
            return incident
        if self.now < incident.routed_at + routes.escalate_after or not self._may_nag(incident):
            return incident
        for channel in routes.escalate_to:
            self.threads.tell(incident, channel)
        why = f"Not acknowledged within {duration(routes.escalate_after)}."
        why += f" Escalated to {', '.join(routes.escalate_to)}."
        return incident.noting(self.now, "escalated", why)._replace(escalated=True)

    def _silence(self, incident: Incident) -> str | None:
        return silence_of(self.scene.silences, incident) or self.scene.maintenance.get(incident.dataset)

    def _may_nag(self, incident: Incident) -> bool:
        """A dataset that is about to be measured again, as after an outage of ours, may have recovered."""
        in_doubt = incident.dataset in self.scene.being_judged and self.scene.may_wait_for is MayWaitFor.UPSTREAM
        return not in_doubt and not self._silence(incident)

    def _upstream(self, name: str) -> tuple[list[UpstreamCause], list[str]]:
        """The incidents above a dataset, furthest first, and the datasets there that are still to be judged.

        Parents are settled before their children, so this holds for the rest of the pass.
        """
        if name not in self._above:
            above = self.scene.lineage.ancestors(name)[::-1]
            places = [*dict.fromkeys(SOURCE_PREFIX + str(self.scene.sources[each]) for each in above), *above]
            for place in set(places) - self._causes.keys():
                self._causes[place] = [self._cause(self.incidents[n]) for n in self._by_dataset.get(place, ())]
            causes = [cause for place in places for cause in self._causes[place]]
            self._above[name] = causes, [each for each in above if each in self.scene.unjudged]
        return self._above[name]

    def _cause(self, incident: Incident) -> UpstreamCause:
        own = self.threads.alerts_of[incident.id]
        errors = [message.error for alert_id in own for message in self._pending.get(alert_id, ())]
        being_sent = not all(errors) or bool(own & self.threads.events.keys())
        being_sent |= incident.notice in (Notice.WAITING, Notice.OWED)
        return UpstreamCause(incident, self._harm(incident), self._delivered.get(incident.id), being_sent, any(errors))

    @cached_property
    def _by_dataset(self) -> dict[str, list[int]]:
        """The possible causes. Those that have ended count for children that ended before they could be told."""
        known, found = self.scene.incidents.values(), defaultdict(list)
        since = min((each.opened_at for each in known if each.to_route and each.resolved_at), default=None)
        for each in sorted(known, key=lambda each: (-RANK[each.severity], each.id)):
            if each.to_route or (since and each.routed_at and each.resolved_at and each.resolved_at >= since):
                found[each.dataset].append(each.id)
        return found

    @cached_property
    def _delivered(self) -> dict[int, Severity]:
        reached = [(m.incident_id, m.delivered_at_severity) for m in self.scene.members if m.delivered_at_severity]
        return dict(sorted(reached, key=lambda pair: RANK[pair[1]]))

    @cached_property
    def _pending(self) -> dict[str, list[Queued]]:
        found: dict[str, list[Queued]] = defaultdict(list)
        for message in self.scene.unsent:
            found[message.alert_id] += [message] if message.status == "pending" else []
        return found
