"""One tick of the scheduler. It walks each dataset's calendar, so absence is found, and two at once do no harm."""

import logging
from datetime import datetime, timedelta
from itertools import groupby

import httpx

from ebbline.alerting.alerts.outbox import announce
from ebbline.alerting.alerts.routing import route
from ebbline.channels.base import WHOLE_CALL
from ebbline.common import words
from ebbline.common.deadlines import Overdue, within
from ebbline.config.model import Config, Dataset
from ebbline.service.health import stalls
from ebbline.service.reports.digest import weekly_digest
from ebbline.service.runs import close_orphans
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import SERVICE
from ebbline.store.records import DatasetState, Timestamp
from ebbline.store.table import Db
from ebbline.store.timestamps import AHEAD, PUSHED, SCHEDULER, read_timestamps, stamp
from ebbline_router.message import Event, Message
from ebbline_router.notices import next_multiple

SHORTEST_GAP = timedelta(minutes=5)  # a restart is not worth a notice
WEEKLY_DIGEST = "weekly digest"
log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self) -> None:
        self.config: Config | None = None

    def tick(self, context: Context) -> int:
        """Return the number of evaluations that are owed."""
        config, changed = context.config, context.config is not self.config
        if changed:
            close_orphans(context, context.clock())
        with context.store.write(SERVICE) as db:
            now, times = context.clock(), read_timestamps(db)
            if (last := times.get(SCHEDULER)) and now - last.at > max(SHORTEST_GAP, context.tick_allowance):
                _announce_gap(db, config, last.at, now)
            stamp(db, SCHEDULER, now)
            last = times.get(WEEKLY_DIGEST)
            if config.review.digest_to and (not last or now >= next_multiple(last.at, timedelta(weeks=1))):
                stamp(db, WEEKLY_DIGEST, now)
                announce(db, config.review.digest_to if last else (), weekly_digest(db, config, now), now)
            owed = {job.dataset for job in jobs.unfinished(db)}  # first, as one of them may finish meanwhile
            states = {state.dataset: state for state in t.dataset_states.find(db)}
            idle = {name: config.datasets[name] for name in config.graph.lineage.order() if name not in owed}
            due = {n: dataset.source for n, dataset in idle.items() if _is_due(n, dataset, states.get(n), times, now)}
            again = {n: each.source for n, each in idle.items() if n not in due and _is_on_beat(each, states[n], now)}
            for is_recheck, run in groupby((name for name in idle if name in due or name in again), again.__contains__):
                jobs.request(db, {name: idle[name].source for name in run}, None, now, is_recheck)
        self.config = config
        route(context)
        return len(owed) + len(due) + len(again)


def _is_due(
    name: str, dataset: Dataset, state: DatasetState | None, times: dict[str, Timestamp], now: datetime
) -> bool:
    if not state or dataset.is_behind(state.period_start, now) or state.rules != dataset.rules_digest:
        return True
    return AHEAD + name in times or (PUSHED + name in times and times[PUSHED + name].at > state.evaluated_at)


def _is_on_beat(dataset: Dataset, state: DatasetState, now: datetime) -> bool:
    """The beat is common to all, so that a cause and its effects are looked at together."""
    every = dataset.recheck_every
    return bool(state.recheck and every and now >= next_multiple(state.evaluated_at, every))


def _announce_gap(db: Db, config: Config, since: datetime, now: datetime) -> None:
    routes = (name for owner in config.owners.values() for name in owner.warn or owner.critical)
    summary = f"Ebbline was not watching for {words.duration(now - since)}, from {words.moment(since)}."
    facts = {"Next": "Every dataset is measured again. Periods that closed meanwhile are judged now."}
    message = Message("", "gap", Event.OPENED, now.isoformat(), "warn", summary, facts=facts)
    announce(db, dict.fromkeys(config.service.notify or routes), message, now)


def send_heartbeat(context: Context) -> None:
    """Tell an outside monitor that all is well, and only while work is being done."""
    if not (url := context.config.service.heartbeat_url):
        return
    with context.store.read() as db:
        if stalled := stalls(db, context):
            log.warning("no heartbeat was sent", extra={"cause": "; ".join(stalled)})
            return
    try:
        within(WHOLE_CALL, lambda: httpx.get(url.get_secret_value(), timeout=5)).raise_for_status()
    except (httpx.HTTPError, Overdue) as error:
        log.warning("the heartbeat was not taken", extra={"cause": type(error).__name__})


def mark_stopped(context: Context) -> None:
    with context.store.write() as db:
        stamp(db, SCHEDULER, context.clock(), "stopped")
