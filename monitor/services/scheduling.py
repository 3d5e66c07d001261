"""One tick of the scheduler. It walks each dataset's calendar, so absence is found, and two at once do no harm."""

import logging
from datetime import datetime, timedelta

import httpx

from monitor import words
from monitor.alerts.outbox import announce
from monitor.alerts.routing import route
from monitor.config.model import Config
from monitor.context import Context
from monitor.deadlines import Overdue, within
from monitor.evaluation.versions import rules_digest
from monitor.reports.digest import weekly_digest
from monitor.services.health import stalls
from monitor.services.running import close_orphans
from monitor.store import jobs
from monitor.store.connection import Db, Record
from monitor.store.marks import AHEAD, PUSHED, SCHEDULER, read_marks, set_mark
from monitor.store.tables import dataset_states
from router.channels.base import WHOLE_CALL
from router.message import Event, Message
from router.notices import next_multiple

SHORTEST_GAP = timedelta(minutes=5)  # a restart is not worth a notice
WEEKLY_DIGEST = "weekly digest"
log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self) -> None:
        self.config: Config | None = None
        self.rules: dict[str, str] = {}

    def tick(self, context: Context) -> int:
        """Return the number of evaluations that are owed."""
        config, changed = context.config, context.config is not self.config
        if changed:
            self.rules = {name: rules_digest(dataset) for name, dataset in config.datasets.items()}
        with context.store.write() as db:
            now, marks = context.clock(), read_marks(db)
            if (last := marks.get(SCHEDULER)) and now - last.at > max(SHORTEST_GAP, context.tick_allowance):
                _announce_gap(db, config, last.at, now)
            set_mark(db, SCHEDULER, now)
            states = {row.dataset: row for row in db.execute(dataset_states.select())}
            owed = {job.dataset for job in jobs.unfinished(db)}
            due = [
                name
                for name in config.graph.lineage.order()
                if name not in owed
                and (
                    AHEAD + name in marks or self._is_due(config, name, states.get(name), marks.get(PUSHED + name), now)
                )
            ]
            jobs.request(db, {name: config.datasets[name].source for name in due}, None, now)
            if changed:
                close_orphans(db, context, now)
            last = marks.get(WEEKLY_DIGEST)
            if config.review.digest_to and (not last or now >= next_multiple(last.at, timedelta(weeks=1))):
                set_mark(db, WEEKLY_DIGEST, now)
                announce(db, config.review.digest_to if last else (), weekly_digest(db, config, now), now)
        self.config = config
        route(context)
        return len(owed) + len(due)

    def _is_due(self, config: Config, name: str, state: Record, push: Record, now: datetime) -> bool:
        dataset = config.datasets[name]
        if not state or dataset.is_behind(state.period_start, now) or state.rules != self.rules[name]:
            return True
        if push and push.at > state.evaluated_at:
            return True
        # On a common beat, so that a cause and its effects are looked at together.
        every = dataset.recheck_every
        return bool(state.recheck and every and now >= next_multiple(state.evaluated_at, every))


def _announce_gap(db: Db, config: Config, since: datetime, now: datetime) -> None:
    channels = config.service.notify or [
        name for owner in config.owners.values() for name in owner.warn or owner.critical
    ]
    summary = f"Ebbline was not watching for {words.duration(now - since)}, from {words.moment(since)}."
    facts = {"Next": "Every dataset is measured again. Periods that closed meanwhile are judged now."}
    announce(
        db,
        dict.fromkeys(channels),
        Message("", "gap", Event.OPENED, now.isoformat(), "warn", summary, facts=facts),
        now,
    )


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
        set_mark(db, SCHEDULER, context.clock(), "stopped")
