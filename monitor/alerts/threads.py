"""Keeps each alert in step with its incidents: opens it, raises it, reminds, and resolves it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime

import sqlalchemy as sa

from monitor.alerts.channels import EVENTS
from monitor.alerts.content import compose
from monitor.alerts.facts import Facts
from monitor.alerts.outbox import enqueue, open_alert
from monitor.store.connection import Record, update, upsert
from monitor.store.tables import alert_incidents, alerts, deliveries, incidents
from monitor.store.timeline import note
from monitor.words import digest
from router.message import Event
from router.retries import FALL_BACK_AFTER, needs_fallback
from router.terms import RANK, highest


class Threads:
    def __init__(self, facts: Facts, wall: datetime) -> None:
        self.facts, self.db, self.config, self.now, self.wall = facts, facts.db, facts.config, facts.now, wall
        self.alerts = {row.id: row for row in self.db.execute(alerts.select().where(alerts.c.to_route))}
        self.members: dict[str, set[int]] = defaultdict(set)
        self.by_channel: dict[str, list[str]] = defaultdict(list)
        for row in self.db.execute(sa.select(alert_incidents).join(alerts).where(alerts.c.to_route)):
            self.members[row.alert_id].add(row.incident_id)
        for alert in sorted(self.alerts.values(), key=lambda alert: alert.opened_at):
            if not alert.resolved_at:
                self.by_channel[alert.channel].append(alert.id)
        self.news: dict[str, Event] = {}
        self.told: set[int] = set().union(*self.members.values())  # the incidents that are in an alert

    def on_known_channels(self) -> set[int]:
        """The incidents that have an alert on a channel which the config still has."""
        return {
            number for name in self.config.channels for alert in self.by_channel[name] for number in self.members[alert]
        }

    def tell(self, incident: Record, channel: str, group: str | None = None) -> str:
        """Put an incident on a channel: in the alert that has it already, or that of its snapshot, or a new one."""
        group = group or incident.alert_group
        fitting = [
            alert
            for alert in map(self.alerts.__getitem__, self.by_channel[channel])
            if incident.id in self.members[alert.id] or alert.alert_group == group
        ]
        fitting.sort(key=lambda alert: incident.id in self.members[alert.id])
        if self.config.channels[channel].type == "pagerduty":
            # It stays quiet on a key that is open, even at a higher severity, and on one that was acknowledged.
            fitting = [a for a in fitting if a.id in self.news or self._has_room_for(a, incident)]
        if fitting:
            alert = fitting[-1]
            self.news.setdefault(alert.id, Event.RAISED)
            if incident.id in self.members[alert.id] and alert.owner != incident.owner:
                self.alerts[alert.id] = update(self.db, alerts, alert.id, owner=incident.owner)
        else:
            kind = "digest" if group.startswith("digest") else "source" if incident.kind == "source" else "incident"
            alert = open_alert(self.db, kind, group, channel, incident.owner, incident.severity, self.now)
            self.alerts[alert.id], self.news[alert.id] = alert, Event.OPENED
            self.by_channel[channel].append(alert.id)
        self.members[alert.id].add(incident.id)
        self.told.add(incident.id)
        upsert(self.db, alert_incidents, [{"alert_id": alert.id, "incident_id": incident.id}])
        return str(alert.id)

    def _has_room_for(self, alert: Record, incident: Record) -> bool:
        as_loud = RANK[alert.severity] >= RANK[incident.severity]
        return as_loud and not alert.acknowledged and incident.id not in self.members[alert.id]

    def fall_back(self) -> None:
        """Where a message that should notify is not getting through, tell the channel's fallback as well."""
        having = [name for name, spec in self.config.channels.items() if spec.fallback]
        unsent = sa.select(
            *deliveries.c["alert_id", "channel", "event", "status", "attempts", "failures", "created_at"]
        )
        unsent = unsent.add_columns(alerts.c.fallback_id).join(alerts).where(deliveries.c.channel.in_(having))
        rows = self.db.execute(unsent.where(deliveries.c.status.in_(["pending", "dead"]))).all() if having else ()
        failing = {row.channel for row in rows if row.status == "pending" and row.failures >= FALL_BACK_AFTER}
        for row in rows:
            if row.fallback_id or row.event not in (Event.OPENED, Event.RAISED):
                continue
            stuck = needs_fallback(row.status == "dead", row.failures, self.wall - row.created_at)
            if not (
                stuck if row.attempts else row.channel in failing
            ):  # one that is untried waits behind a failing one
                continue
            fallback, taken_by = str(self.config.channels[row.channel].fallback), row.alert_id
            members = sa.select(incidents).join(alert_incidents).where(alert_incidents.c.alert_id == row.alert_id)
            for incident in self.db.execute(members).all():
                there = sa.select(alerts.c.id).join(alert_incidents).where(alert_incidents.c.incident_id == incident.id)
                there = there.where(
                    alerts.c.channel == fallback, alerts.c.severity.in_([incident.severity, "critical"])
                )
                there = there.where(alerts.c.notified_at >= incident.owed_at)
                if not self.db.execute(there).first():  # which also ends a ring of fallbacks
                    taken_by = self.tell(incident, fallback)
                    note(
                        self.db, incident.id, self.now, "fallback", f"{row.channel} is failing, so {fallback} is told."
                    )
            alert = update(self.db, alerts, row.alert_id, fallback_id=taken_by)
            if alert.id in self.alerts:
                self.alerts[alert.id] = alert

    def write(self, folded: Mapping[int, list[Record]], may_remind: Callable[[Record], bool]) -> None:
        wanted = sa.select(alert_incidents.c.incident_id).join(alerts).where(alerts.c.to_route)
        rows = {row.id: row for row in self.db.execute(incidents.select().where(incidents.c.id.in_(wanted)))}
        for alert in sorted(self.alerts.values(), key=lambda alert: alert.opened_at):
            members = [rows[number] for number in sorted(self.members[alert.id])]
            below = list({child.id: child for row in members for child in folded.get(row.id, ())}.values())
            self._follow(alert, members, below, may_remind)

    def _follow(
        self, alert: Record, members: list[Record], below: list[Record], may_remind: Callable[[Record], bool]
    ) -> None:
        # An incident that opens again gets a new alert.
        unresolved = [row for row in members if not row.resolved_at and not alert.resolved_at]
        unanswered = [row for row in unresolved if row.status == "open"]
        content = digest([[(r.id, r.status, r.severity, r.message, r.verdict) for r in members], len(below)])
        owner = self.config.owners.get(alert.owner) if any(row.owner == alert.owner for row in members) else None
        events = [self.news[alert.id]] if alert.id in self.news else []
        if not unresolved and not alert.resolved_at:
            events.append(Event.RESOLVED)
        elif not events and unresolved and not unanswered and not alert.acknowledged:
            events.append(Event.ACKNOWLEDGED)
        elif not events and owner and owner.remind_every and self.now >= alert.notified_at + owner.remind_every:
            events += [Event.REMINDER] if any(map(may_remind, unanswered)) else []
        if not events and content != alert.content:
            events.append(Event.REFRESHED)
        if not events and unresolved:
            return
        spec = self.config.channels.get(alert.channel)
        for event in events:
            if spec and event in EVENTS[spec.type]:
                message = compose(self.facts, alert, event, members, below)
                enqueue(self.db, alert.channel, message, self.wall, self._closed_at(members[0], event))
        loud = {Event.OPENED, Event.RAISED, Event.REMINDER}.intersection(events)
        update(
            self.db,
            alerts,
            alert.id,
            content=content,
            severity=highest([alert.severity, *(row.severity for row in members if alert.id in self.news)]),
            acknowledged=not unanswered,
            notified_at=self.now if loud else alert.notified_at,
            resolved_at=None if unresolved else alert.resolved_at or self.now,
            to_route=bool(unresolved),
            fallback_id=None if Event.RAISED in events else alert.fallback_id,
        )

    def _closed_at(self, incident: Record, event: Event) -> datetime | None:
        dataset = self.config.datasets.get(incident.dataset)
        return incident.until + dataset.due_after if dataset and event is Event.OPENED else None
