"""Keeps each alert in step with its incidents: opens it, raises it, reminds, falls back, and resolves it."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from ebbline_router.incidents import IncidentRecord, Notice
from ebbline_router.message import NOTIFYING_EVENTS, AlertKind, Event
from ebbline_router.retries import FALL_BACK_AFTER, needs_fallback
from ebbline_router.routing_input import Alert, ChannelTraits, Member, Notification, QueuedMessage, RoutingInput
from ebbline_router.terms import RANK, Severity, highest
from ebbline_router.text import digest


class Threads:
    """The alerts during one routing pass, each a thread of messages on one channel."""

    def __init__(self, given: RoutingInput, incidents: dict[int, IncidentRecord], new_id: Callable[[], str]) -> None:
        self.given = given
        self.incidents = incidents  # shared with the pass, which keeps changing them
        self.new_id = new_id
        self.alerts = {alert.id: alert for alert in sorted(given.alerts, key=lambda alert: alert.opened_at)}
        self.joined: list[Member] = []  # in this pass
        self.delivered_at_severity: dict[int, Severity] = {}  # by incident, the highest on any channel
        self._events: dict[str, Event] = {}  # of the alerts that this pass has opened or raised

        self._members: dict[str, set[int]] = defaultdict(set)
        self._alert_ids: dict[int, set[str]] = defaultdict(set)
        for alert_id, number, severity in given.members:
            self._members[alert_id].add(number)
            self._alert_ids[number].add(alert_id)
            if severity:
                self.delivered_at_severity[number] = highest([severity, self.delivered_at_severity.get(number, "info")])
        self._open_on: dict[str, list[str]] = defaultdict(list)  # by channel
        for alert in filter(_is_open, self.alerts.values()):
            self._open_on[alert.channel].append(alert.id)
        self._pending: dict[str, list[QueuedMessage]] = defaultdict(list)  # by alert
        for message in given.unsent:
            if message.status == "pending":
                self._pending[message.alert_id].append(message)

    def _alerts_of(self, incident: IncidentRecord) -> list[Alert]:
        return [self.alerts[alert_id] for alert_id in self._alert_ids[incident.id]]

    def has_alert(self, incident: IncidentRecord) -> bool:
        return any(alert.to_route for alert in self._alerts_of(incident))

    def has_alert_to_owner(self, incident: IncidentRecord) -> bool:
        return incident.owner in self.open_owners(incident)

    def open_owners(self, incident: IncidentRecord) -> set[str]:
        """Return those to whom its open alerts went."""
        return {alert.owner for alert in self._alerts_of(incident) if _is_open(alert)}

    def stays_open_for(self, cause: IncidentRecord, child: IncidentRecord) -> bool:
        """Return whether a cause has an open alert that would wait for this child's gate."""
        return any(_is_open(alert) and _waits_for(alert, child) for alert in self._alerts_of(cause))

    def can_reach(self, incident: IncidentRecord) -> bool:
        """Return whether an incident has an open alert on a channel which the config still has."""
        return any(_is_open(alert) and alert.channel in self.given.channels for alert in self._alerts_of(incident))

    def notifies_now(self, incident: IncidentRecord) -> bool:
        return any(alert_id in self._events for alert_id in self._alert_ids[incident.id])

    def pending_messages(self, incident: IncidentRecord) -> list[QueuedMessage]:
        return [message for alert_id in self._alert_ids[incident.id] for message in self._pending[alert_id]]

    def notify(self, incident: IncidentRecord, channel: str, digest_group: str | None = None) -> str:
        """Put an incident on a channel, in an open alert if one fits. Return the alert's id."""
        group = digest_group or incident.alert_group
        if alert := self._fitting_alert(incident, channel, group):
            self._events.setdefault(alert.id, Event.RAISED)
        else:
            kind: AlertKind = "digest" if digest_group else "source" if incident.kind == "source" else "incident"
            now = self.given.now
            alert = Alert(self.new_id(), kind, group, channel, incident.owner, incident.severity, now, now)
            self.alerts[alert.id] = alert
            self._open_on[channel].append(alert.id)
            self._events[alert.id] = Event.OPENED
        if incident.id in self._members[alert.id]:
            self.alerts[alert.id] = alert._replace(owner=incident.owner)
        else:
            self._alert_ids[incident.id].add(alert.id)
            self._members[alert.id].add(incident.id)
            self.joined.append(Member(alert.id, incident.id))
        return alert.id

    def _fitting_alert(self, incident: IncidentRecord, channel: str, group: str) -> Alert | None:
        """Return the newest open alert that has the incident already, or else the newest of its group."""
        joined = self._alert_ids[incident.id]
        on_channel = (self.alerts[alert_id] for alert_id in self._open_on[channel])
        fitting = [alert for alert in on_channel if alert.id in joined or alert.alert_group == group]
        if self.given.channels[channel].rings_once:  # Only a new alert would wake anybody there.
            fitting = [a for a in fitting if a.id in self._events or (a.id not in joined and _has_room(a, incident))]
        return max(reversed(fitting), key=lambda alert: alert.id in joined, default=None)

    def fall_back(self) -> None:
        """Where a message that should notify is not getting through, notify the channel's fallback as well."""
        given = self.given
        failing = {m.channel for m in given.unsent if m.status == "pending" and m.failures >= FALL_BACK_AFTER}
        for message in given.unsent:
            alert = self.alerts.get(message.alert_id)
            fallback = given.channels.get(message.channel, ChannelTraits()).fallback
            if not alert or not fallback or alert.fallback_id or message.event not in (Event.OPENED, Event.RAISED):
                continue
            if message.attempts:
                is_stuck = needs_fallback(message.status == "dead", message.failures, given.wall - message.created_at)
            else:  # It may be waiting behind one that fails.
                is_stuck = message.channel in failing
            if is_stuck:
                self._hand_over(alert, fallback)

    def _hand_over(self, alert: Alert, fallback: str) -> None:
        taken_by = alert.id
        for number in sorted(self._members[alert.id]):
            incident = self.incidents[number]
            if not self._was_notified_on(fallback, incident):  # This also ends a ring of fallbacks.
                taken_by = self.notify(incident, fallback)
                text = f"{alert.channel} is failing, so {fallback} is told."
                self.incidents[number] = incident.with_note(self.given.now, "fallback", text)
        self.alerts[alert.id] = self.alerts[alert.id]._replace(fallback_id=taken_by)

    def _was_notified_on(self, channel: str, incident: IncidentRecord) -> bool:
        as_severe = (alert for alert in self._alerts_of(incident) if alert.severity in (incident.severity, "critical"))
        return any(alert.channel == channel and alert.notified_at >= incident.owed_at for alert in as_severe)

    def notifications(
        self, folded: Mapping[int, list[int]], may_remind: Callable[[IncidentRecord], bool]
    ) -> list[Notification]:
        """Bring every alert up to date, and return the messages that say so. `folded` has each cause's children."""
        notifications = []
        for alert in [alert for alert in self.alerts.values() if alert.to_route]:
            numbers = sorted(self._members[alert.id])
            children = list(dict.fromkeys(child for number in numbers for child in folded.get(number, ())))
            if not alert.resolved_at and all(self.incidents[number].resolved_at for number in numbers):
                # Nothing has recovered while a consumer is held, so the alert goes on for the gates downstream.
                numbers += [i.id for i in self.incidents.values() if i.cause_id in numbers and _waits_for(alert, i)]
                children = [child for child in children if child not in numbers]
            events = self._advance(alert, [self.incidents[number] for number in numbers], len(children), may_remind)
            notifications += [Notification(alert, event, numbers, children) for event in events]
        return notifications

    def _advance(
        self, alert: Alert, members: list[IncidentRecord], folded: int, may_remind: Callable[[IncidentRecord], bool]
    ) -> list[Event]:
        """Bring one alert up to date, and return what has happened to it."""
        now = self.given.now
        # A resolved alert stays so. An incident that opens again gets a new one.
        unresolved = [] if alert.resolved_at else [member for member in members if not member.resolved_at]
        unanswered = [member for member in unresolved if not member.is_answered]
        content = digest([[(m.id, m.status, m.severity, m.message, m.verdict) for m in members], folded])

        events = [self._events[alert.id]] if alert.id in self._events else []
        severity = highest([alert.severity, *(member.severity for member in members)]) if events else alert.severity
        if not unresolved and not alert.resolved_at:
            events.append(Event.RESOLVED)
        elif not events and unresolved and not unanswered and not alert.acknowledged:
            events.append(Event.ACKNOWLEDGED)
        elif not events and self._is_reminder_due(alert, members) and any(map(may_remind, unanswered)):
            events.append(Event.REMINDER)
        elif not events and content != alert.content:
            goes_on = alert.resolved_at and not all(member.resolved_at for member in members)
            events.append(Event.REOPENED if goes_on else Event.REFRESHED)

        if events or not unresolved:
            self.alerts[alert.id] = alert._replace(
                content=content,
                severity=severity,
                acknowledged=not unanswered,
                notified_at=now if NOTIFYING_EVENTS.intersection(events) else alert.notified_at,
                resolved_at=None if unresolved else alert.resolved_at or now,
                to_route=bool(unresolved),
                fallback_id=None if Event.RAISED in events else alert.fallback_id,
            )
        return events

    def _is_reminder_due(self, alert: Alert, members: list[IncidentRecord]) -> bool:
        every = self.given.routes_of(alert.owner).remind_every
        if not every or self.given.now < alert.notified_at + every:
            return False
        return any(member.owner == alert.owner for member in members)


def _is_open(alert: Alert) -> bool:
    return alert.to_route and not alert.resolved_at


def _waits_for(alert: Alert, child: IncidentRecord) -> bool:
    is_at_gate = child.gated and child.notice == Notice.FOLDED and not child.resolved_at and not child.is_accepted
    # A lesser trouble must not keep a page ringing, unless somebody has taken that on.
    is_as_loud = child.severity == alert.severity or (child.is_answered and RANK[child.severity] < RANK[alert.severity])
    return is_at_gate and child.owner == alert.owner and is_as_loud


def _has_room(alert: Alert, incident: IncidentRecord) -> bool:
    """Return whether an alert is still ringing as loudly as this incident needs."""
    return RANK[alert.severity] >= RANK[incident.severity] and not alert.acknowledged
