"""Routes and delivers on behalf of a command that is about to end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ebbline.alerting.alerts import delivery
from ebbline.alerting.alerts.routing import route
from ebbline.store import tables as t
from ebbline.store.alerts import heads, retry_now, sent_since, unsent
from ebbline.store.context import Context
from ebbline.store.jobs import is_held
from ebbline.store.locks import ALERTS
from ebbline_router.incidents import Notice
from ebbline_router.retries import FALL_BACK_AFTER
from ebbline_router.routing_input import MayWaitFor, QueuedMessage

WAIT_WITHOUT_PROGRESS = timedelta(seconds=20)
MAX_ROUNDS = 10
BUSY_SECONDS = 0.2  # for another writer to finish with a dataset


@dataclass(frozen=True)
class Dispatch:
    """What became of a command's notifications."""

    sent: list[QueuedMessage]
    undelivered: list[QueuedMessage]
    untold: dict[str, int]  # unresolved incidents that have not notified anybody, by their notice
    left_to_service: bool

    @property
    def stuck(self) -> list[QueuedMessage]:
        """The undelivered messages, less those that the running service has yet to try."""
        return [row for row in self.undelivered if row.error or not self.left_to_service]


def dispatch(context: Context, now: datetime, started: datetime) -> Dispatch:
    """Route, and deliver too unless a service is running. Report what has been sent since `started`."""
    with context.store.write(ALERTS) as db:
        running = context.service_is_running(db)
        if not running:
            retry_now(db, context.clock())
    if running:
        route(context, now)
    else:
        _flush(context, now)
    with context.store.read() as db:
        untold = t.incidents.count_by(db, "notice", to_route=True, notice=[n for n in Notice if not n.is_final])
        return Dispatch(sent_since(db, started), unsent(db), untold, running)


def _flush(context: Context, now: datetime) -> None:
    """Send the causes first, so that their children can fold under them. Then let nothing wait any longer."""
    waiting = route(context, now, MayWaitFor.CAUSE_BEING_SENT)
    sender = _Sender(context)
    for _ in range(MAX_ROUNDS):
        happened = sender.send()
        if not happened and not waiting:
            return
        # Route again even with nothing waiting, since a failure may call for a fallback.
        waiting = route(context, now, MayWaitFor.CAUSE_BEING_SENT if happened else MayWaitFor.NOTHING)
        if waiting and not happened:
            context.sleep(BUSY_SECONDS)
    route(context, now, MayWaitFor.NOTHING)
    delivery.deliver(context)


class _Sender:
    """Sits out short pauses and a few quick retries, for as long as something still gets through."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.time_left = WAIT_WITHOUT_PROGRESS

    def send(self) -> bool:
        """Return whether anything was tried, here or by another process."""
        context = self.context
        happened = False
        while True:
            began = context.clock()
            tried = delivery.deliver(context)
            now = context.clock()
            sent = any(row.status == "sent" for row in tried)
            self.time_left = WAIT_WITHOUT_PROGRESS if sent else self.time_left - (now - began)
            with context.store.read() as db:
                waiting = heads(db)
            busy = {head.channel for head in waiting if is_held(head, now)}
            happened |= bool(tried or busy)
            hopeless = {head.channel for head in waiting if head.failures >= FALL_BACK_AFTER} - busy
            if not (times := [head.due_at for head in waiting if head.channel not in hopeless]):
                return happened
            if (wait := max(min(times) - now, timedelta(seconds=0.05))) > self.time_left:
                return happened
            self.time_left -= wait
            context.sleep(wait.total_seconds())
