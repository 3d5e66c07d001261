"""The queue of pending evaluations, and the leases under which work is done."""

import os
import socket
import uuid
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.locks import JOBS, take
from ebbline.store.record_table import Between, Db, Query
from ebbline.store.records import Job
from ebbline_router.incidents import NEW
from ebbline_router.routing_input import QueuedMessage

MAX_BATCH = 60
SMALL_BATCH = 15  # A worker takes half of a short queue, so that workers finish together, but may take this many.
BATCH_SECONDS = 5.0  # Datasets share a batch while their last scans add up to less than this.
LOOK_AHEAD = 500


@cache
def _machine() -> str:
    """Name the space in which process ids are unique. Containers may share a host name, but not their ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def this_process() -> str:
    return f"{_machine()}:{os.getpid()}"


def is_held(row: Job | QueuedMessage, now: datetime) -> bool:
    """Tell whether a lease still holds. It ends on time, or at once if its holder on this machine has died."""
    if row.lease_until is None or not row.holder or row.lease_until <= now:
        return False
    machine, _, pid = row.holder.rpartition(":")
    if machine == _machine() and os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True


class Worker(NamedTuple):
    name: str
    slots: int  # The processes that may evaluate at once. The rest are kept free to deliver.


def unfinished(db: Db) -> list[Job]:
    return t.jobs.find(db, done_at=None)


def request(
    db: Db, sources: Mapping[str, str | None], as_of: datetime | None, now: datetime, is_recheck: bool = False
) -> list[int]:
    """Queue a job for each dataset, given with its source, unless the same job already waits. Return their ids."""
    if not sources:
        return []
    take(db, JOBS)
    alike = (job for job in unfinished(db) if (job.as_of, bool(job.is_recheck)) == (as_of, is_recheck))
    waiting = {job.dataset: job.id for job in alike if not is_held(job, now)}
    new = [Job(NEW, name, sources[name], as_of, now, is_recheck=is_recheck) for name in sources if name not in waiting]
    return [waiting[name] for name in sources if name in waiting] + t.jobs.add_all(db, new)


def claim(
    db: Db,
    now: datetime,
    lease: timedelta,
    max_queries: Mapping[str, int],
    only: Collection[str] | None = None,
    worker: Worker | None = None,
) -> list[Job]:
    """Take the oldest job that may run, and the quick ones after it, whose baselines can then be stepped together."""
    take(db, JOBS)
    running = [job for job in t.jobs.find(db, done_at=None, lease_until=Between(now)) if is_held(job, now)]
    if worker and len({job.claim for job in running if job.worker == worker.name}) >= worker.slots:
        return []
    runnable = db.execute(_runnable(running, max_queries, only)).all()
    max_size = min(max(len(runnable) // 2, SMALL_BATCH), MAX_BATCH) if worker else MAX_BATCH
    if not (ids := _next_batch(runnable, max_size)):
        return []
    claiming = _update_unlocked(id=ids).values(
        claim=uuid.uuid4().hex,
        holder=this_process(),
        worker=worker and worker.name,
        attempts=t.jobs.c.attempts + 1,
        claimed_at=now,
        lease_until=now + lease,
    )
    return sorted(t.jobs.read(db, claiming.returning(t.jobs.sql)))


def _runnable(running: Sequence[Job], max_queries: Mapping[str, int], only: Collection[str] | None) -> Query:
    """Select the oldest jobs whose dataset is idle and whose source can take another query."""
    claims = Counter(source for source, _ in {(job.source, job.claim) for job in running})
    busy_sources = [source for source, limit in max_queries.items() if claims[source] >= limit]
    c = t.jobs.c
    query = (
        sa.select(c.id, c.dataset, c.attempts, t.dataset_states.c.seconds)
        .outerjoin(t.dataset_states.sql, t.dataset_states.c.dataset == c.dataset)
        .where(c.done_at.is_(None), c.dataset.not_in({job.dataset for job in running}))
        .where(c.source.is_(None) | c.source.not_in(busy_sources), sa.true() if only is None else c.dataset.in_(only))
    )
    return query.order_by(c.id).limit(LOOK_AHEAD)


def _next_batch(runnable: Sequence[tuple[Any, ...]], max_size: int) -> list[int]:
    batch: dict[str, int] = {}
    seconds = 0.0
    for job_id, dataset, attempts, last_seconds in runnable:
        # Work that has died before runs alone, so that it takes no other with it.
        seconds += BATCH_SECONDS if attempts or last_seconds is None else last_seconds
        if batch and (seconds >= BATCH_SECONDS or len(batch) >= max_size or dataset in batch):
            break
        batch[dataset] = job_id
    return list(batch.values())


def _update_unlocked(**filters: object) -> sa.Update:
    """Begin an update of unfinished jobs, which skips those that another transaction is committing."""
    unlocked = sa.select(t.jobs.c.id).where(*t.jobs.where(done_at=None, **filters)).with_for_update(skip_locked=True)
    return t.jobs.sql.update().where(t.jobs.c.id.in_(unlocked.correlate(None)))


def renew(db: Db, job: Job, until: datetime) -> None:
    """Extend the lease of every job that was claimed with this one."""
    db.execute(_update_unlocked(claim=job.claim).values(lease_until=until))


def release(db: Db, job: Job, blameless: bool, keep: bool = False) -> None:
    """Give back the jobs that were claimed with this one, and this one too unless `keep` is set.

    If they are `blameless`, the attempt is not counted.
    """
    releasing = _update_unlocked(claim=job.claim).where(t.jobs.c.id != job.id if keep else sa.true())
    db.execute(releasing.values(lease_until=None, claim=None, attempts=t.jobs.c.attempts - int(blameless)))


def finish(db: Db, batch: Sequence[Job], now: datetime) -> set[int]:
    """Mark jobs of one claim done, and return their ids. Skip any that another has claimed since its lease lapsed."""
    still_claimed = t.jobs.where(id=[job.id for job in batch], claim=batch[0].claim, done_at=None)
    return set(db.scalars(t.jobs.sql.update().where(*still_claimed).values(done_at=now).returning(t.jobs.c.id)))
