"""Watches the watcher: judges health by finished work, and gives the figures for Prometheus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from shlex import quote
from typing import get_args

from ebbline.common import words
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.alerts import heads, last_sent, longest_delay, unsent
from ebbline.store.context import Context
from ebbline.store.leases import is_held
from ebbline.store.table import NOT_NULL, Db
from ebbline.store.timestamps import CONFIG_REFUSED, SCHEDULER, read_timestamps
from ebbline_router.routing_input import Queued
from ebbline_router.terms import Severity, State

DELAY_WINDOW = timedelta(days=1)
SHOWN_CHANNELS = 3
GIVEN_UP = (
    "{count} to {channel} failed for good: {cause}. "
    "Once it is mended, resend with `ebbline channel retry {name}`, or drop with `ebbline channel dismiss {name}`."
)
RETRIED = "{count} to {channel} not delivered yet, and being retried: {cause}."


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str
    values: Mapping[str, float]  # by the value of `label`, or under "" where there is none
    label: str = ""


def stalls(db: Db, context: Context) -> list[str]:
    """What has stopped, if anything. A receiver that is down is not a fault of ours."""
    now, found = context.clock(), []
    allowance = max(2 * context.store.lease, context.tick_allowance)
    if not context.service_is_running(db):
        found.append("no scheduler is ticking")
    owed = jobs.unfinished(db)
    last_done = last.done_at if (last := t.jobs.last(db, "done_at", done_at=NOT_NULL)) else None
    if owed and not any(is_held(job, now) for job in owed):
        idle = now - max(owed[0].requested_at, last_done or owed[0].requested_at)
        found += [f"no evaluation has finished for {words.duration(idle)}"] if idle > allowance else []
    limit = context.config.service.time_limit
    if any(is_held(job, now) and now - (job.claimed_at or now) > limit for job in owed):
        found.append(f"an evaluation has run for over {words.duration(limit)}")
    waiting = heads(db)
    busy = {head.channel for head in waiting if is_held(head, now)}
    if due := [head.due_at for head in waiting if head.channel not in busy]:
        idle = now - max(min(due), last_sent(db) or min(due))
        found += [f"a message has been due for {words.duration(idle)}"] if idle > allowance else []
    return found


def troubles(db: Db, context: Context) -> list[str]:
    """All that is wrong with Ebbline itself, in words."""
    failed = [row for row in unsent(db) if row.error]
    found = [*_undelivered([row for row in failed if row.status == "dead"], GIVEN_UP)]
    found += [f"Ebbline is not keeping up: {stall}." for stall in stalls(db, context)]
    found += _undelivered([row for row in failed if row.status != "dead"], RETRIED)
    if refused := read_timestamps(db).get(CONFIG_REFUSED):
        found.append(f"The config was refused; the last good one runs. {refused.note}")
    return found


def _undelivered(messages: list[Queued], wording: str) -> Iterator[str]:
    for channel in list(dict.fromkeys(row.channel for row in messages))[:SHOWN_CHANNELS]:
        own = [row for row in messages if row.channel == channel]
        cause = str(own[-1].error).rstrip(".").replace("`", "'")
        yield wording.format(count=words.count(len(own), "message"), channel=channel, cause=cause, name=quote(channel))


def gauges(db: Db, context: Context) -> Iterator[Gauge]:
    now, owed, times, messages = context.clock(), jobs.unfinished(db), read_timestamps(db), unsent(db)
    pending, datasets = [each.created_at for each in messages if each.status == "pending"], context.config.datasets
    oldest = {"evaluate": owed[0].requested_at if owed else now, "deliver": min(pending, default=now)}
    ages = {queue: (now - at).total_seconds() for queue, at in oldest.items()}
    states = dict.fromkeys(get_args(State), 0) | t.newest_results.count_by(db, "state", dataset=datasets.keys())
    expected = sum(len(dataset.checks) * len(dataset.consumers) for dataset in datasets.values())
    states["unknown"] += max(expected - sum(states.values()), 0)
    severities = dict.fromkeys(get_args(Severity), 0) | t.incidents.count_by(db, "severity", resolved_at=None)
    delay = {"": longest_delay(db, now - DELAY_WINDOW)}

    yield Gauge("healthy", "1 while work is being done", {"": not stalls(db, context)})
    yield Gauge("oldest_work_owed_seconds", "Age of the oldest work not yet done", ages, "queue")
    yield Gauge("work_owed", "Work not yet done", {"evaluate": len(owed), "deliver": len(pending)}, "queue")
    yield Gauge("dead_deliveries", "Messages that were given up", {"": len(messages) - len(pending)})
    yield Gauge("checks", "Checks by their newest state, once for each consumer", states, "state")
    yield Gauge("open_incidents", "Unresolved incidents", severities, "severity")
    yield Gauge("close_to_delivery_seconds", "Longest time from a period's close to its alert, in the last day", delay)
    yield Gauge("config_refused", "1 while the config on disk is refused", {"": CONFIG_REFUSED in times})
    if SCHEDULER in times:
        yield Gauge("last_tick_timestamp_seconds", "The scheduler's last tick", {"": times[SCHEDULER].at.timestamp()})
