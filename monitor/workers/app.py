"""The Celery application. A message only wakes a worker: what is owed is a row, so an emptied broker loses nothing."""

import logging
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError

from monitor import secrets
from monitor.errors import EbblineError
from monitor.store.connection import Store
from monitor.store.marks import read_marks, set_mark

EVALUATE, DELIVER = "evaluate", "deliver"
MOST_WAKE_UPS = 4  # a worker that finds work wakes another
log = logging.getLogger(__name__)


def build_app(broker: str) -> Any:
    secrets.remember(broker)
    app = Celery("ebbline", broker=broker, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        worker_pool_start_method="spawn",  # polars and DuckDB do not survive a fork
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 5, "max_retries": 1},
    )
    return app


def queue_names(store: Store) -> dict[str, str]:
    """Named after the store, so that two installations may share a broker."""
    with store.write() as db:
        if "identity" not in read_marks(db):
            set_mark(db, "identity", datetime.now(UTC), uuid.uuid4().hex[:8])
        identity = read_marks(db)["identity"].note
    return {kind: f"ebbline.{identity}.{kind}" for kind in (EVALUATE, DELIVER)}


def wake(app: Any, queues: dict[str, str], kind: str, *ids: str) -> None:
    try:
        app.send_task(f"ebbline.{kind}", ids, queue=queues[kind])
    except OperationalError as error:
        raise EbblineError(secrets.scrub(f"the broker cannot be reached: {error}")) from None


def waker(broker: str, store: Store) -> Callable[[int], None]:
    app, queues = build_app(broker), queue_names(store)

    def wake_evaluators(owed: int) -> None:
        for _ in range(min(owed, MOST_WAKE_UPS)):
            wake(app, queues, EVALUATE)

    return wake_evaluators
