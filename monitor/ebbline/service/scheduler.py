"""One tick of the scheduler. It walks each dataset's calendar, so absence is found, and two at once do no harm."""

import logging
from datetime import datetime, timedelta
from itertools import groupby

import httpx

from ebbline.alerting.alerts.routing import announce, route
from ebbline.channels.base import WHOLE_CALL
from ebbline.common import words
from ebbline.common.deadlines import Overdue, within
from ebbline.config.model import Config, Dataset
from ebbline.service.health import stalls
from ebbline.service.reports.formats import weekly_digest
from ebbline.service.runs import close_orphans
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import SERVICE
from ebbline.store.record_table import Db
from ebbline.store.records import DatasetState, Timestamp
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
        """Queue and route what is due, and return the number of pending evaluations."""
        config = context.config
        if config is not self.config:
            close_orphans(context, context.clock())
        with context.store.write(SERVICE) as db:
            now = context.clock()
            times = read_timestamps(db)
            if (last := times.get(SCHEDULER)) and now - last.at > max(SHORTEST_GAP, context.max_tick_gap):
                _announce_gap(db, config, last.at, now)
            stamp(db, SCHEDULER, now)
            last = times.get(WEEKLY_DIGEST)
            if config.review.digest_to and (not last or now >= next_multiple(last.at, timedelta(weeks=1))):
                stamp(db, WEEKLY_DIGEST, now)
                if last:  # The first tick only starts the week.
                    announce(db, config.review.digest_to, weekly_digest(db, config, now), now)
            pending = _request_due(db, config, times, now)
        self.config = config
        route(context)
        return pending


def _request_due(db: Db, config: Config, times: dict[str, Timestamp], now: datetime) -> int:
    """Queue the datasets that are due, upstream ones first, and return how many are pending."""
    pending = {job.dataset for job in jobs.unfinished(db)}  # These are read first, as one may finish meanwhile.
    states = {state.dataset: state for state in t.dataset_states.find(db)}
    is_recheck: dict[str, bool] = {}
    for name in config.graph.lineage.order():
        if name in pending:
            continue
        dataset = config.datasets[name]
        if name not in states or _is_due(dataset, states[name], times, now):
            is_recheck[name] = False
        elif _is_recheck_due(dataset, states[name], now):
            is_recheck[name] = True
    for recheck, names in groupby(is_recheck, is_recheck.__getitem__):
        jobs.request(db, {name: config.datasets[name].source for name in names}, None, now, recheck)
    return len(pending) + len(is_recheck)


def _is_due(dataset: Dataset, state: DatasetState, times: dict[str, Timestamp], now: datetime) -> bool:
    if dataset.is_behind(state.period_start, now) or state.rules != dataset.rules_digest:
        return True
    pushed = times.get(PUSHED + state.dataset)
    return AHEAD + state.dataset in times or bool(pushed and pushed.at > state.evaluated_at)


def _is_recheck_due(dataset: Dataset, state: DatasetState, now: datetime) -> bool:
    # Rechecks fall on multiples of their interval, so that a cause and its effects are looked at together.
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
