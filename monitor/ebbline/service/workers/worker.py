"""Starts a Celery worker."""

import logging
import os
import uuid
from pathlib import Path

DELIVERY_PROCESSES = 2
MEMORY_PER_PROCESS = 400_000  # kB, after which a process is replaced between tasks

log = logging.getLogger(__name__)


def run_worker(config: Path, queue: str | None, concurrency: int) -> None:
    """Serve one queue or both. On both, some processes never evaluate, so that a long scan cannot delay a page."""
    os.environ |= {"EBBLINE_CONFIG": str(config.resolve()), "EBBLINE_WORKER": f"{uuid.uuid4().hex[:8]}:{concurrency}"}
    from ebbline.service.workers import tasks

    names = tasks.broker().queues
    tasks.app.conf.update(
        task_time_limit=tasks.follower().current().service.time_limit.total_seconds(),
        worker_max_memory_per_child=MEMORY_PER_PROCESS,
        imports=["ebbline.service.workers.tasks"],
    )
    tasks.follower().config = None  # this process only supervises
    processes = concurrency + (0 if queue else DELIVERY_PROCESSES)
    listens = names[queue] if queue else ",".join(names.values())
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    log.info("worker starting", extra={"queues": listens, "processes": processes})
    tasks.app.worker_main(["--quiet", "worker", "--queues", listens, "--concurrency", str(processes), *quiet])
