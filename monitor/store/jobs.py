"""Datasets that are owed an evaluation, and the leases on them."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from monitor.store.connection import Db, Record, among, insert_all
from monitor.store.leases import is_held, this_process
from monitor.store.tables import dataset_states, jobs

BATCH = 40
BATCH_SECONDS = 5.0  # datasets share a batch while their last scans add up to less than this
LOOK_AHEAD = 500


class Worker(NamedTuple):
    name: str
    slots: int  # the processes that may evaluate at once; the rest are kept free to deliver


def unfinished(db: Db) -> list[Record]:
    return list(db.execute(jobs.select().where(jobs.c.done_at.is_(None)).order_by(jobs.c.id)))


def request(db: Db, sources: Mapping[str, str | None], as_of: datetime | None, now: datetime) -> list[int]:
    """Owe an evaluation to each dataset, given with its source. One that nobody has begun is not owed twice."""
    waiting = {job.dataset: job.id for job in unfinished(db) if job.as_of == as_of and not is_held(job, now)}
    fresh = [
        {"dataset": name, "source": source, "as_of": as_of, "attempts": 0, "requested_at": now}
        for name, source in sources.items()
        if name not in waiting
    ]
    return [waiting[name] for name in sources if name in waiting] + insert_all(db, jobs, fresh)


def claim(
    db: Db,
    now: datetime,
    lease: timedelta,
    max_queries: Mapping[str, int],
    only: Collection[str] | None = None,
    worker: Worker | None = None,
) -> list[Record]:
    """Take the oldest job that may run, and the quick ones after it, whose baselines can then be stepped together."""
    leased = db.execute(jobs.select().where(jobs.c.done_at.is_(None), jobs.c.lease_until > now))
    held = [job for job in leased if is_held(job, now)]
    if worker and len({job.claim for job in held if job.worker == worker.name}) >= worker.slots:
        return []
    readers = defaultdict(set)
    for job in held:
        readers[job.source].add(job.claim)
    full = [source for source, most in max_queries.items() if len(readers[source]) >= most]
    owed = (
        sa.select(jobs, dataset_states.c.seconds)
        .outerjoin(dataset_states, dataset_states.c.dataset == jobs.c.dataset)
        .where(jobs.c.done_at.is_(None), jobs.c.dataset.not_in({job.dataset for job in held}))
        .where(jobs.c.source.is_(None) | jobs.c.source.not_in(full))
        .where(sa.true() if only is None else jobs.c.dataset.in_(only))
    )
    batch: dict[str, int] = {}
    seconds = 0.0
    for job in db.execute(owed.order_by(jobs.c.id).limit(LOOK_AHEAD)).all():
        # Work that has died before runs alone, so that it takes no other with it.
        seconds += BATCH_SECONDS if job.attempts or job.seconds is None else job.seconds
        if batch and (seconds >= BATCH_SECONDS or len(batch) >= BATCH or job.dataset in batch):
            break
        batch[job.dataset] = job.id
    if not batch:
        return []
    taken = jobs.update().where(among(jobs.c.id, batch.values())).returning(jobs)
    values = {"claim": uuid.uuid4().hex, "holder": this_process(), "worker": worker and worker.name}
    claimed = db.execute(taken.values(**values, claimed_at=now, lease_until=now + lease, attempts=jobs.c.attempts + 1))
    return sorted(claimed, key=lambda job: job.id)


def _claimed(claim: str) -> sa.Update:
    return jobs.update().where(jobs.c.done_at.is_(None), jobs.c.claim == claim)


def renew(db: Db, claim: str, until: datetime) -> None:
    db.execute(_claimed(claim).values(lease_until=until))


def release(db: Db, claim: str, blameless: bool, keep: int | None = None) -> None:
    db.execute(
        _claimed(claim)
        .where(jobs.c.id != keep)
        .values(lease_until=None, claim=None, attempts=jobs.c.attempts - int(blameless))
    )


def finish(db: Db, job: Record, now: datetime) -> bool:
    """Mark a job done, unless its lease lapsed and another has claimed it since."""
    return db.execute(_claimed(job.claim).where(jobs.c.id == job.id).values(done_at=now)).rowcount == 1
