"""Judges Ebbline's own health by the work that it finishes, and gives the figures for Prometheus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from shlex import quote
from typing import get_args

from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.alerts import heads, last_sent, longest_delay, unsent
from ebbline.store.context import Context
from ebbline.store.jobs import is_held
from ebbline.store.record_table import NOT_NULL, Db
from ebbline.store.timestamps import CONFIG_REFUSED, SCHEDULER, read_timestamps
from ebbline_router.routing_input import QueuedMessage
from ebbline_router.terms import Severity, State

DELAY_WINDOW = timedelta(days=1)
SHOWN_CHANNELS = 3  # in full; the others are only named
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
    """Say what has stopped, if anything. A receiver that is down is not a fault of ours."""
    now = context.clock()
    allowance = max(2 * context.store.lease, context.max_tick_gap)
    stalled = [] if context.service_is_running(db) else ["no scheduler is ticking"]

    pending = jobs.unfinished(db)
    running = [job for job in pending if is_held(job, now)]
    if pending and not running:
        last = t.jobs.last(db, "done_at", done_at=NOT_NULL)
        idle = now - max(filter(None, [pending[0].requested_at, last.done_at if last else None]))
        if idle > allowance:
            stalled.append(f"no evaluation has finished for {words.duration(idle)}")
    limit = context.config.service.time_limit
    if any(now - (job.claimed_at or now) > limit for job in running):
        stalled.append(f"an evaluation has run for over {words.duration(limit)}")

    waiting = heads(db)
    busy = {head.channel for head in waiting if is_held(head, now)}
    if due_at := min((head.due_at for head in waiting if head.channel not in busy), default=None):
        idle = now - max(due_at, last_sent(db) or due_at)
        if idle > allowance:
            stalled.append(f"a message has been due for {words.duration(idle)}")
    return stalled


def troubles(db: Db, context: Context) -> list[str]:
    """Say all that is wrong with Ebbline itself."""
    failed = [message for message in unsent(db) if message.error]
    lines = [*_undelivered([message for message in failed if message.status == "dead"], GIVEN_UP)]
    lines += [f"Ebbline is not keeping up: {stall}." for stall in stalls(db, context)]
    lines += _undelivered([message for message in failed if message.status != "dead"], RETRIED)
    if refused := t.timestamps.last(db, name=CONFIG_REFUSED):
        lines.append(f"The config was refused; the last good one runs. {refused.note}")
    return lines


def _undelivered(messages: list[QueuedMessage], wording: str) -> Iterator[str]:
    by_channel = grouped(messages, lambda message: message.channel)
    for channel, failed in list(by_channel.items())[:SHOWN_CHANNELS]:
        cause = str(failed[-1].error).rstrip(".").replace("`", "'")
        yield wording.format(
            count=words.count(len(failed), "message"), channel=channel, cause=cause, name=quote(channel)
        )
    if others := list(by_channel.items())[SHOWN_CHANNELS:]:
        counted = ", ".join(f"{channel} ({words.count(len(failed), 'message')})" for channel, failed in others)
        yield f"So it is for {counted}. `ebbline status` gives the causes."


def gauges(db: Db, context: Context) -> Iterator[Gauge]:
    now = context.clock()
    times = read_timestamps(db)
    messages = unsent(db)
    queues = {
        "evaluate": [job.requested_at for job in jobs.unfinished(db)],
        "deliver": [message.created_at for message in messages if message.status == "pending"],
    }
    ages = {queue: (now - min(since, default=now)).total_seconds() for queue, since in queues.items()}
    lengths = {queue: len(since) for queue, since in queues.items()}
    datasets = context.config.datasets
    states = dict.fromkeys(get_args(State), 0) | t.newest_results.count_by(db, "state", dataset=datasets.keys())
    expected = sum(len(dataset.checks) * len(dataset.consumers) for dataset in datasets.values())
    states["unknown"] += max(expected - sum(states.values()), 0)
    severities = dict.fromkeys(get_args(Severity), 0) | t.incidents.count_by(db, "severity", resolved_at=None)
    delay = {"": longest_delay(db, now - DELAY_WINDOW)}

    yield Gauge("healthy", "1 while work is being done", {"": not stalls(db, context)})
    yield Gauge("oldest_work_owed_seconds", "Age of the oldest work not yet done", ages, "queue")
    yield Gauge("work_owed", "Work not yet done", lengths, "queue")
    yield Gauge("dead_deliveries", "Messages that were given up", {"": len(messages) - lengths["deliver"]})
    yield Gauge("checks", "Checks by their newest state, once for each consumer", states, "state")
    yield Gauge("open_incidents", "Unresolved incidents", severities, "severity")
    yield Gauge("close_to_delivery_seconds", "Longest time from a period's close to its alert, in the last day", delay)
    yield Gauge("config_refused", "1 while the config on disk is refused", {"": CONFIG_REFUSED in times})
    if SCHEDULER in times:
        yield Gauge("last_tick_timestamp_seconds", "The scheduler's last tick", {"": times[SCHEDULER].at.timestamp()})
