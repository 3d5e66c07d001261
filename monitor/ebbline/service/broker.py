"""Wakes Celery workers. Pending work is a row in the store, so an emptied broker loses nothing."""

import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError

from ebbline.common import secrets
from ebbline.common.errors import EbblineError
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.locks import SERVICE
from ebbline.store.timestamps import stamp

EVALUATE, DELIVER = "evaluate", "deliver"
MESSAGES_AT_A_TIME = 20  # that a sender takes at one wake-up
MOST_WAKE_UPS = 4  # a worker that finds work wakes another
LONGEST_QUEUE = 200  # so that the broker does not fill up while no worker runs


def _verified(broker: str) -> str:
    """Make a `rediss://` URL verify the certificate, which Celery would not. The URL's own options still win."""
    address = urlsplit(broker)
    if address.scheme != "rediss":
        return broker
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(address.query))
    options.setdefault("ssl_check_hostname", str(options["ssl_cert_reqs"].lower() not in ("none", "cert_none")))
    return address._replace(query=urlencode(options)).geturl()


def build_app(broker: str) -> Celery:
    secrets.remember(broker)
    app = Celery("ebbline", broker=_verified(broker), set_as_current=False)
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


def _queue_names(store: Store) -> dict[str, str]:
    """Name the queues after the store, so that two installations may share a broker."""
    with store.write(SERVICE) as db:
        if not t.timestamps.last(db, name="identity"):
            stamp(db, "identity", datetime.now(UTC), uuid.uuid4().hex[:8])
        identity = t.timestamps.one(db, name="identity").note
    return {kind: f"ebbline.{identity}.{kind}" for kind in (EVALUATE, DELIVER)}


class Broker:
    def __init__(self, app: Celery, store: Store) -> None:
        self.app = app
        self.queues = _queue_names(store)

    def wake_evaluators(self, pending: int) -> None:
        for _ in range(min(pending, MOST_WAKE_UPS)):
            self._wake(EVALUATE)

    def wake_sender(self, channel: str) -> None:
        self._wake(DELIVER, channel)

    def _wake(self, kind: str, *names: str) -> None:
        queue = self.queues[kind]
        with self.app.producer_or_acquire() as producer:
            connection = producer.connection
            try:
                if producer.channel.queue_declare(queue, durable=True, auto_delete=False).message_count < LONGEST_QUEUE:
                    self.app.send_task(f"ebbline.{kind}", names, queue=queue, producer=producer)
            except (OperationalError, *connection.connection_errors) as error:
                raise EbblineError(secrets.scrub(f"the broker cannot be reached: {error}")) from None
