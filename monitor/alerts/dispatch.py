"""Routes and delivers on behalf of a command that is about to end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from monitor.alerts import delivery
from monitor.alerts.routing import route
from monitor.context import Context
from monitor.store.connection import Db, Record
from monitor.store.leases import is_held
from monitor.store.tables import deliveries, incidents
from router.notices import Notice, Patience
from router.retries import FALL_BACK_AFTER

WAIT_WITHOUT_PROGRESS = timedelta(seconds=20)
MAX_ROUNDS = 10
LISTED = sa.select(*deliveries.c["channel", "event", "status", "error"]).order_by(deliveries.c.id)


@dataclass(frozen=True)
class Dispatch:
    """What became of the notices."""

    sent: list[Record]
    undelivered: list[Record]
    untold: dict[str, int]  # unresolved incidents that nobody was told of directly, by the reason
    left_to_service: bool

    @property
    def stuck(self) -> list[Record]:
        """A message that the running service has yet to try is only on its way."""
        return [row for row in self.undelivered if row.error or not self.left_to_service]


def undelivered(db: Db) -> list[Record]:
    return list(db.execute(LISTED.where(deliveries.c.status.in_(["pending", "dead"]))))


def dispatch(context: Context, now: datetime, started: datetime) -> Dispatch:
    with context.store.write() as db:
        running = context.service_is_running(db)
        if not running:
            delivery.retry_now(db, context.clock())
    if running:
        route(context, now)
    else:
        _flush(context, now)
    with context.store.read() as db:
        untold = sa.select(incidents.c.notice, sa.func.count()).group_by(incidents.c.notice)
        untold = untold.where(incidents.c.to_route, incidents.c.notice.not_in([Notice.ROUTED, Notice.RECORDED]))
        return Dispatch(
            list(db.execute(LISTED.where(deliveries.c.sent_at >= started))),
            undelivered(db),
            dict(db.execute(untold).all()),
            running,
        )


def _flush(context: Context, now: datetime) -> None:
    """Causes go first, and their children fold under them once they have arrived. Then nothing waits any longer."""
    waiting = route(context, now, Patience.CAUSE_BEING_SENT)
    sender = _Sender(context)
    for _ in range(MAX_ROUNDS):
        happened = sender.send()
        if not happened and not waiting:
            return
        # Routed again even with nothing waiting: a failure may call for a fallback.
        waiting = route(context, now, Patience.CAUSE_BEING_SENT if happened else Patience.NOTHING)
    route(context, now, Patience.NOTHING)
    delivery.deliver(context)


class _Sender:
    """Sits out short pauses and a few quick retries, for as long as something still gets through."""

    def __init__(self, context: Context) -> None:
        self.context, self.patience = context, WAIT_WITHOUT_PROGRESS

    def send(self) -> bool:
        """Return whether anything was tried, here or by another process."""
        context, happened = self.context, False
        while True:
            began, tried = context.clock(), delivery.deliver(context)
            now = context.clock()
            sent = any(row.status == "sent" for row in tried)
            self.patience = WAIT_WITHOUT_PROGRESS if sent else self.patience - (now - began)
            with context.store.read() as db:
                heads = delivery.heads(db)
            busy = {head.channel for head in heads if is_held(head, now)}
            happened |= bool(tried or busy)
            hopeless = {head.channel for head in heads if head.failures >= FALL_BACK_AFTER} - busy
            if not (times := [delivery.ready_at(head) for head in heads if head.channel not in hopeless]):
                return happened
            if (wait := max(min(times) - now, timedelta(seconds=0.05))) > self.patience:
                return happened
            self.patience -= wait
            context.sleep(wait.total_seconds())
