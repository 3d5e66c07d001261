"""Keeps each alert in step with its incidents: opens it, raises it, reminds, falls back, and resolves it."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from ebbline_router.incidents import Incident
from ebbline_router.message import LOUD, AlertKind, Event
from ebbline_router.retries import FALL_BACK_AFTER, needs_fallback
from ebbline_router.routing_input import Alert, Destination, Member, Notification, Routes, RoutingInput
from ebbline_router.terms import RANK, highest
from ebbline_router.text import digest


class Threads:
    """The alerts during one routing pass."""

    def __init__(self, scene: RoutingInput, incidents: dict[int, Incident], new_id: Callable[[], str]) -> None:
        self.scene, self.incidents, self.new_id = scene, incidents, new_id
        self.alerts = {alert.id: alert for alert in sorted(scene.alerts, key=lambda alert: alert.opened_at)}
        self.members: dict[str, set[int]] = defaultdict(set)
        self.alerts_of: dict[int, set[str]] = defaultdict(set)
        for alert_id, number, _ in scene.members:
            self.members[alert_id].add(number)
            self.alerts_of[number].add(alert_id)
        self.open_on: dict[str, list[str]] = defaultdict(list)  # by channel
        for alert in self.alerts.values():
            if alert.to_route and not alert.resolved_at:
                self.open_on[alert.channel].append(alert.id)
        self.events: dict[str, Event] = {}
        self.joined: list[Member] = []

    def has(self, number: int) -> bool:
        return any(self.alerts[alert_id].to_route for alert_id in self.alerts_of[number])

    def has_told_its_owner(self, incident: Incident) -> bool:
        own = (self.alerts[alert_id] for alert_id in self.alerts_of[incident.id])
        return any(alert.to_route and not alert.resolved_at and alert.owner == incident.owner for alert in own)

    def can_reach(self, number: int) -> bool:
        """Whether an incident has an open alert on a channel which the config still has."""
        own = (self.alerts[alert_id] for alert_id in self.alerts_of[number])
        return any(a.to_route and not a.resolved_at and a.channel in self.scene.channels for a in own)

    def tell(self, incident: Incident, channel: str, digest: str | None = None) -> str:
        """Put an incident on a channel: in the alert that has it already, or that of its snapshot, or a new one."""
        group, own, now = digest or incident.alert_group, self.alerts_of[incident.id], self.scene.now
        fitting = [
            a for a in map(self.alerts.__getitem__, self.open_on[channel]) if a.id in own or a.alert_group == group
        ]
        if self.scene.channels[channel].rings_once:
            fitting = [a for a in fitting if a.id in self.events or (a.id not in own and _has_room(a, incident))]
        if fitting:
            alert = sorted(fitting, key=lambda alert: alert.id in own)[-1]
            alert = alert._replace(owner=incident.owner) if alert.id in own else alert
        else:
            kind: AlertKind = "digest" if digest else "source" if incident.kind == "source" else "incident"
            alert = Alert(self.new_id(), kind, group, channel, incident.owner, incident.severity, now, now)
            self.open_on[channel].append(alert.id)
        self.events.setdefault(alert.id, Event.RAISED if fitting else Event.OPENED)
        self.alerts[alert.id] = alert
        if alert.id not in own:
            own.add(alert.id)
            self.members[alert.id].add(incident.id)
            self.joined.append(Member(alert.id, incident.id))
        return alert.id

    def fall_back(self) -> None:
        """Where a message that should notify is not getting through, tell the channel's fallback as well."""
        scene = self.scene
        failing = {m.channel for m in scene.unsent if m.status == "pending" and m.failures >= FALL_BACK_AFTER}
        for message in scene.unsent:
            alert, fallback = (
                self.alerts.get(message.alert_id),
                scene.channels.get(message.channel, Destination()).fallback,
            )
            if not alert or not fallback or alert.fallback_id or message.event not in (Event.OPENED, Event.RAISED):
                continue
            stuck = needs_fallback(message.status == "dead", message.failures, scene.wall - message.created_at)
            if not (stuck if message.attempts else message.channel in failing):  # untried, behind a failing one
                continue
            taken_by, said = alert.id, f"{message.channel} is failing, so {fallback} is told."
            for incident in map(self.incidents.__getitem__, sorted(self.members[alert.id])):
                if not self._was_told_on(fallback, incident):  # which also ends a ring of fallbacks
                    taken_by = self.tell(incident, fallback)
                    self.incidents[incident.id] = incident.noting(scene.now, "fallback", said)
            self.alerts[alert.id] = self.alerts[alert.id]._replace(fallback_id=taken_by)

    def _was_told_on(self, channel: str, incident: Incident) -> bool:
        own = (self.alerts[alert_id] for alert_id in self.alerts_of[incident.id])
        as_loud = (a for a in own if a.channel == channel and a.severity in (incident.severity, "critical"))
        return any(alert.notified_at >= incident.owed_at for alert in as_loud)

    def letters(self, folded: Mapping[int, list[int]], may_remind: Callable[[Incident], bool]) -> list[Notification]:
        found = []
        for alert in [alert for alert in self.alerts.values() if alert.to_route]:
            numbers = sorted(self.members[alert.id])
            below = list(dict.fromkeys(child for number in numbers for child in folded.get(number, ())))
            members = [self.incidents[number] for number in numbers]
            events, self.alerts[alert.id] = self._advance(alert, members, len(below), may_remind)
            found += [Notification(alert, event, numbers, below) for event in events]
        return found

    def _advance(
        self, alert: Alert, members: list[Incident], folded: int, may_remind: Callable[[Incident], bool]
    ) -> tuple[list[Event], Alert]:
        # An incident that opens again gets a new alert.
        unresolved = [each for each in members if not each.resolved_at and not alert.resolved_at]
        unanswered, now = [each for each in unresolved if not each.is_answered], self.scene.now
        content = digest([[(i.id, i.status, i.severity, i.message, i.verdict) for i in members], folded])
        every = self.scene.routes.get(alert.owner, Routes()).remind_every
        is_due = every and now >= alert.notified_at + every and any(each.owner == alert.owner for each in members)
        events = [self.events[alert.id]] if alert.id in self.events else []
        if not unresolved and not alert.resolved_at:
            events.append(Event.RESOLVED)
        elif not events and unresolved and not unanswered and not alert.acknowledged:
            events.append(Event.ACKNOWLEDGED)
        elif not events and is_due and any(map(may_remind, unanswered)):
            events.append(Event.REMINDER)
        if not events and content != alert.content:
            goes_on = alert.resolved_at and not all(each.resolved_at for each in members)
            events.append(Event.REOPENED if goes_on else Event.REFRESHED)
        if not events and unresolved:
            return [], alert
        return events, alert._replace(
            content=content,
            severity=highest([alert.severity, *(each.severity for each in members if alert.id in self.events)]),
            acknowledged=not unanswered,
            notified_at=now if LOUD.intersection(events) else alert.notified_at,
            resolved_at=None if unresolved else alert.resolved_at or now,
            to_route=bool(unresolved),
            fallback_id=None if Event.RAISED in events else alert.fallback_id,
        )


def _has_room(alert: Alert, incident: Incident) -> bool:
    return RANK[alert.severity] >= RANK[incident.severity] and not alert.acknowledged
