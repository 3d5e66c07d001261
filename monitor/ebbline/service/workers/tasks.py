"""What a Celery worker's processes do. They take their settings from the environment."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from celery import signals

from ebbline.alerting.alerts import delivery
from ebbline.alerting.alerts.routing import route
from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.service.broker import DELIVER, EVALUATE, MESSAGES_AT_A_TIME, Broker, build_app
from ebbline.service.config_versions import Follower
from ebbline.service.work import work
from ebbline.service.workers.logs import log_as_json
from ebbline.store.connection import Store, store_url
from ebbline.store.context import Context
from ebbline.store.jobs import Worker

log = logging.getLogger(__name__)
app = build_app(os.environ["EBBLINE_BROKER_URL"])
gc.set_threshold(200_000)  # a batch makes millions of objects, and no cycles
signals.setup_logging.connect(log_as_json)
signals.worker_process_init.connect(log_as_json)


@cache
def follower() -> Follower:
    path = loader.locate()
    return Follower(path, Store(store_url(loader.home_of(path))).ready())


@cache
def broker() -> Broker:
    return Broker(app, follower().store)


@contextmanager
def _put_off_on_error() -> Iterator[None]:
    try:
        yield
    except EbblineError as error:  # the store or the broker is away, and the scheduler will wake us again
        log.error("work is put off", extra={"cause": str(error)})


def _route_and_wake_senders(context: Context) -> None:
    route(context)
    for channel in delivery.due_channels(context):
        broker().wake_sender(channel)


@app.task(name=f"ebbline.{EVALUATE}")  # type: ignore[untyped-decorator]
def evaluate() -> None:
    with _put_off_on_error():
        context = Context(follower().current(), follower().store)
        name, _, slots = os.environ["EBBLINE_WORKER"].rpartition(":")
        if not work(context, worker=Worker(name, int(slots))):
            return
        broker().wake_evaluators(2)  # one for this process, and one so that idle workers join in
        with context.store.read() as db:
            running = context.service_is_running(db)
        if running:  # otherwise the `run` that asked for the work routes it, at its own evaluation time
            _route_and_wake_senders(context)


@app.task(name=f"ebbline.{DELIVER}")  # type: ignore[untyped-decorator]
def deliver(channel: str) -> None:
    with _put_off_on_error():
        context = Context(follower().current(), follower().store)
        if delivery.deliver(context, [channel], MESSAGES_AT_A_TIME):
            _route_and_wake_senders(context)
