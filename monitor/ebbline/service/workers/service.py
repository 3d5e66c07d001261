"""The scheduler's process or, with no broker, the whole service in threads."""

import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ebbline.alerting.alerts import delivery
from ebbline.alerting.alerts.routing import route
from ebbline.common.errors import EbblineError
from ebbline.service.broker import Broker, build_app
from ebbline.service.config_versions import Publisher
from ebbline.service.discovering import discover
from ebbline.service.retention import prune
from ebbline.service.scheduler import Scheduler, mark_stopped, send_heartbeat
from ebbline.service.work import work
from ebbline.service.workers.slack_sockets import SlackSockets
from ebbline.store.context import Context, wall_clock
from ebbline.store.locks import SERVICE
from ebbline.store.records import Delivery
from ebbline.store.timestamps import read_timestamps, stamp

POLL_SECONDS, DISCOVER_TICKS = 0.5, 6
PRUNED, PRUNE_EVERY = "pruned", timedelta(days=1)
log = logging.getLogger(__name__)


class ServiceLoop:
    """Ticks the schedule. With a broker it wakes the workers; without one it does their work in threads."""

    def __init__(self, publisher: Publisher, broker: str | None) -> None:
        self.publisher, self.scheduler, self.stopping = publisher, Scheduler(), threading.Event()
        self.context = Context(publisher.refresh(wall_clock()), publisher.store)
        self.broker = Broker(build_app(broker), publisher.store) if broker else None
        self.senders = ThreadPoolExecutor(8)
        self.sending: dict[str, Future[list[Delivery]]] = {}
        self.woken: dict[str, datetime] = {}
        self.threads: list[threading.Thread] = []
        self.discovered: tuple[datetime, object] | None = None  # when, and under which config
        self.sockets = SlackSockets(lambda: self.context)

    def start(self) -> None:
        def tick_seconds() -> float:
            return self.context.config.service.tick.total_seconds()

        loops: list[tuple[Callable[[], object], Callable[[], float]]] = [
            (self._tick, tick_seconds),
            (self._send, lambda: POLL_SECONDS),
            (lambda: send_heartbeat(self.context), tick_seconds),
            (self.sockets.keep_open, tick_seconds),
            (self._prune, lambda: 600),
            (self._discover, tick_seconds),
        ]
        self.scheduler.tick(self.context)  # so that the service is healthy from its first answer
        loops += [] if self.broker else [(self._evaluate, lambda: POLL_SECONDS)]
        self.threads = [threading.Thread(target=self._repeat, args=loop, daemon=True) for loop in loops]
        for thread in self.threads:
            thread.start()
        log.info("scheduler started")

    def stop(self) -> None:
        """Work that is cut short keeps its row, and is taken up again."""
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

    def _repeat(self, step: Callable[[], object], pause: Callable[[], float]) -> None:
        while not self.stopping.is_set():
            try:
                step()
            except EbblineError as error:
                log.error("work is put off", extra={"cause": str(error)})
            except Exception:
                log.exception("a step of the service failed")
            self.stopping.wait(pause())

    def _tick(self) -> None:
        self.context = Context(self.publisher.refresh(wall_clock()), self.publisher.store)
        owed = self.scheduler.tick(self.context)
        if self.broker:
            self.broker.wake_evaluators(owed)

    def _discover(self) -> None:
        context, now = replace(self.context), wall_clock()
        service, texts = context.config.service, context.config.texts
        every = DISCOVER_TICKS * service.tick if service.discover_every is None else service.discover_every
        if not self.discovered or self.discovered[1] != texts or now - self.discovered[0] >= every:
            self.discovered = now, texts
            discover(context, now, eagerly=False)

    def _evaluate(self) -> None:
        while not self.stopping.is_set() and work(self.context, meanwhile=self._evaluate):
            route(self.context)

    def _send(self) -> None:
        for channel in delivery.due_channels(self.context):
            if self.broker:
                now = wall_clock()
                if now - self.woken.get(channel, datetime.min.replace(tzinfo=UTC)) >= timedelta(seconds=1):
                    self.broker.wake_sender(channel)
                    self.woken[channel] = now
            elif channel not in self.sending or self.sending[channel].done():
                self.sending[channel] = self.senders.submit(delivery.deliver, self.context, [channel], 20)

    def _prune(self) -> None:
        context = self.context
        with context.store.write(SERVICE) as db:
            now, last = context.clock(), read_timestamps(db).get(PRUNED)
            if last and now - last.at < PRUNE_EVERY:
                return
            stamp(db, PRUNED, now)
        if last:
            discover(replace(context), now, (), every_source=True)  # for the reports
            log.info("pruned", extra={"rows": prune(context.store, context.config, now).total()})
