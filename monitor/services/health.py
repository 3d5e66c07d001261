"""Watches the watcher: judges health by finished work, and gives the figures for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from monitor import words
from monitor.alerts.delivery import heads, ready_at
from monitor.alerts.dispatch import undelivered
from monitor.context import Context
from monitor.store import jobs
from monitor.store.connection import Db
from monitor.store.leases import is_held
from monitor.store.marks import CONFIG_REFUSED, SCHEDULER, read_marks
from monitor.store.tables import deliveries, incidents, standings
from monitor.store.tables import jobs as job_table

DELAY_WINDOW = timedelta(days=1)


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str
    values: dict[str, float]  # by the value of `label`, or under "" where there is none
    label: str = ""


def stalls(db: Db, context: Context) -> list[str]:
    """What has stopped, if anything. A receiver that is down is not a fault of ours."""
    now, found = context.clock(), []
    allowance = max(2 * context.store.lease, context.tick_allowance)
    if not context.service_is_running(db):
        found.append("no scheduler is ticking")
    owed = jobs.unfinished(db)
    last_done = db.execute(sa.select(sa.func.max(job_table.c.done_at))).scalar()
    if owed and not any(is_held(job, now) for job in owed):
        idle = now - max(owed[0].requested_at, last_done or owed[0].requested_at)
        found += [f"no evaluation has finished for {words.duration(idle)}"] if idle > allowance else []
    limit = context.config.service.time_limit
    if any(is_held(job, now) and now - (job.claimed_at or now) > limit for job in owed):
        found.append(f"an evaluation has run for over {words.duration(limit)}")
    waiting = heads(db)
    busy = {head.channel for head in waiting if is_held(head, now)}
    last_sent = db.execute(sa.select(sa.func.max(deliveries.c.sent_at))).scalar()
    if due := [ready_at(head) for head in waiting if head.channel not in busy]:
        idle = now - max(min(due), last_sent or min(due))
        found += [f"a message has been due for {words.duration(idle)}"] if idle > allowance else []
    return found


def troubles(db: Db, context: Context) -> list[str]:
    """All that is wrong with Ebbline itself, in words."""
    found = [f"Ebbline is not keeping up: {stall}." for stall in stalls(db, context)]
    if stuck := [row for row in undelivered(db) if row.error]:
        found.append(f"{words.count(len(stuck), 'message')} not delivered. {stuck[0].channel}: {stuck[0].error}")
    if refused := read_marks(db).get(CONFIG_REFUSED):
        found.append(f"The config was refused; the last good one runs. {refused.note}")
    return found


def gauges(db: Db, context: Context) -> Iterator[Gauge]:
    now, owed, marks = context.clock(), jobs.unfinished(db), read_marks(db)

    def counted(column: sa.Column[str], keys: tuple[str, ...], *where: sa.ColumnElement[bool]) -> dict[str, float]:
        return dict.fromkeys(keys, 0) | dict(
            db.execute(sa.select(column, sa.func.count()).where(*where).group_by(column)).all()
        )

    unsent = deliveries.c.status.in_(["pending", "dead"])
    oldest_message = db.execute(sa.select(sa.func.min(deliveries.c.created_at)).filter_by(status="pending")).scalar()
    ages = {"evaluate": owed[0].requested_at if owed else now, "deliver": oldest_message or now}
    sent = sa.select(deliveries.c.sent_at, deliveries.c.period_closed_at).where(
        deliveries.c.sent_at > now - DELAY_WINDOW
    )
    delay = max(((at - closed).total_seconds() for at, closed in db.execute(sent) if closed), default=0)
    by_status = counted(deliveries.c.status, ("pending", "dead"), unsent)
    states = counted(standings.c.state, ("pass", "fail", "unknown"), standings.c.dataset.in_(context.config.datasets))
    expected = sum(len(dataset.checks) * len(dataset.consumers) for dataset in context.config.datasets.values())
    states["unknown"] += max(expected - sum(states.values()), 0)
    severities = counted(incidents.c.severity, ("critical", "warn", "info"), incidents.c.resolved_at.is_(None))

    yield Gauge("healthy", "1 while work is being done", {"": not stalls(db, context)})
    yield Gauge(
        "oldest_work_owed_seconds",
        "Age of the oldest work not yet done",
        {k: (now - at).total_seconds() for k, at in ages.items()},
        "queue",
    )
    yield Gauge("work_owed", "Work not yet done", {"evaluate": len(owed), "deliver": by_status["pending"]}, "queue")
    yield Gauge("dead_deliveries", "Messages that were given up", {"": by_status["dead"]})
    yield Gauge("checks", "Checks by their newest state, once for each consumer", states, "state")
    yield Gauge("open_incidents", "Unresolved incidents", severities, "severity")
    yield Gauge(
        "close_to_delivery_seconds", "Longest time from a period's close to its alert, in the last day", {"": delay}
    )
    yield Gauge("config_refused", "1 while the config on disk is refused", {"": CONFIG_REFUSED in marks})
    if SCHEDULER in marks:
        yield Gauge("last_tick_timestamp_seconds", "The scheduler's last tick", {"": marks[SCHEDULER].at.timestamp()})
