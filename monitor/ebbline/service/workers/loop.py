"""The scheduler's process or, with no broker, the whole service in threads."""

import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from ebbline.alerting.alerts import delivery
from ebbline.alerting.alerts.routing import route
from ebbline.common.errors import EbblineError
from ebbline.service.broker import MESSAGES_AT_A_TIME, Broker, build_app
from ebbline.service.config_versions import Publisher
from ebbline.service.discovering import discover, list_every_source
from ebbline.service.retention import prune
from ebbline.service.scheduler import Scheduler, mark_stopped, send_heartbeat
from ebbline.service.work import work
from ebbline.service.workers.slack_sockets import SlackSockets
from ebbline.store import tables as t
from ebbline.store.context import Context, wall_clock
from ebbline.store.locks import SERVICE
from ebbline.store.records import Delivery
from ebbline.store.timestamps import stamp

POLL_SECONDS = 0.5
DISCOVER_TICKS = 6  # between discoveries, unless the config says otherwise
PRUNED, PRUNE_EVERY = "pruned", timedelta(days=1)
log = logging.getLogger(__name__)


class ServiceLoop:
    """The loops that tick the schedule. With a broker they wake the workers; without one they do the work too."""

    def __init__(self, publisher: Publisher, broker: str | None) -> None:
        self.publisher = publisher
        self.scheduler = Scheduler()
        self.stopping = threading.Event()
        self.context = Context(publisher.refresh(wall_clock()), publisher.store)
        self.broker = Broker(build_app(broker), publisher.store) if broker else None
        self.senders = ThreadPoolExecutor(8)
        self.sending: dict[str, Future[list[Delivery]]] = {}
        self.woken_at: dict[str, datetime] = {}
        self.threads: list[threading.Thread] = []
        self.discovered_at = wall_clock()
        self.discovered_for: dict[str, str] | None = None  # the texts of the config
        self.sockets = SlackSockets(lambda: self.context)

    def start(self) -> None:
        self.scheduler.tick(self.context)  # The service is then healthy from its first answer.
        self._repeat(self._tick)
        self._repeat(self._send, POLL_SECONDS)
        self._repeat(lambda: send_heartbeat(self.context))
        self._repeat(self.sockets.keep_open)
        self._repeat(self._prune, 600)
        self._repeat(self._discover)
        if not self.broker:
            self._repeat(self._evaluate, POLL_SECONDS)
        log.info("scheduler started")

    def stop(self) -> None:
        """Stop the loops. Work that is cut short keeps its row, and is taken up again."""
        self.stopping.set()
        for thread in self.threads:
            thread.join(10)
        self.sockets.close()
        self.senders.shutdown(cancel_futures=True)
        with suppress(EbblineError):
            mark_stopped(self.context)
        log.info("scheduler stopped")

    def run_until_signalled(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stopping.set())
        self.start()
        self.stopping.wait()
        self.stop()

    def _repeat(self, step: Callable[[], object], seconds: float | None = None) -> None:
        """Start a thread that repeats a step, pausing for `seconds` or else for one tick."""

        def loop() -> None:
            while not self.stopping.is_set():
                try:
                    step()
                except EbblineError as error:
                    log.error("work is put off", extra={"cause": str(error)})
                except Exception:
                    log.exception("a step of the service failed")
                self.stopping.wait(seconds or self.context.config.service.tick.total_seconds())

        self.threads.append(threading.Thread(target=loop, daemon=True))
        self.threads[-1].start()

    def _tick(self) -> None:
        self.context = Context(self.publisher.refresh(wall_clock()), self.publisher.store)
        pending = self.scheduler.tick(self.context)
        if self.broker:
            self.broker.wake_evaluators(pending)

    def _discover(self) -> None:
        context = replace(self.context)  # Discovery changes its context, and other threads use the shared one.
        service = context.config.service
        now = wall_clock()
        every = DISCOVER_TICKS * service.tick if service.discover_every is None else service.discover_every
        if self.discovered_for != context.config.texts or now - self.discovered_at >= every:
            self.discovered_at = now
            self.discovered_for = context.config.texts
            discover(context, now, eagerly=False)

    def _evaluate(self) -> None:
        while not self.stopping.is_set() and work(self.context, meanwhile=self._evaluate):
            route(self.context)

    def _send(self) -> None:
        for channel in delivery.due_channels(self.context):
            if self.broker:
                now = wall_clock()
                if channel not in self.woken_at or now - self.woken_at[channel] >= timedelta(seconds=1):
                    self.broker.wake_sender(channel)
                    self.woken_at[channel] = now
            elif channel not in self.sending or self.sending[channel].done():
                self.sending[channel] = self.senders.submit(
                    delivery.deliver, self.context, [channel], MESSAGES_AT_A_TIME
                )

    def _prune(self) -> None:
        context = self.context
        with context.store.write(SERVICE) as db:
            now = context.clock()
            last = t.timestamps.last(db, name=PRUNED)
            if last and now - last.at < PRUNE_EVERY:
                return
            stamp(db, PRUNED, now)
        if last:
            list_every_source(replace(context), now)
            log.info("pruned", extra={"rows": prune(context.store, context.config, now).total()})
