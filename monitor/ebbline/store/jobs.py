"""Datasets that are owed an evaluation, and the leases on them."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.leases import is_held, this_process
from ebbline.store.locks import JOBS, take
from ebbline.store.records import Job
from ebbline.store.table import Between, Db
from ebbline_router.incidents import NEW

BATCH, SMALL_BATCH = 60, 15
BATCH_SECONDS = 5.0  # datasets share a batch while their last scans add up to less than this
LOOK_AHEAD = 500


class Worker(NamedTuple):
    name: str
    slots: int  # the processes that may evaluate at once; the rest are kept free to deliver


def unfinished(db: Db) -> list[Job]:
    return t.jobs.find(db, done_at=None)


def request(
    db: Db, sources: Mapping[str, str | None], as_of: datetime | None, now: datetime, is_recheck: bool = False
) -> list[int]:
    """Owe an evaluation to each dataset, given with its source. One that nobody has begun is not owed twice."""
    if not sources:
        return []
    take(db, JOBS)
    alike = (job for job in unfinished(db) if (job.as_of, bool(job.is_recheck)) == (as_of, is_recheck))
    waiting = {job.dataset: job.id for job in alike if not is_held(job, now)}
    fresh = [
        Job(NEW, name, sources[name], as_of, now, is_recheck=is_recheck) for name in sources if name not in waiting
    ]
    return [waiting[name] for name in sources if name in waiting] + t.jobs.add_all(db, fresh)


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
    held = [job for job in t.jobs.find(db, done_at=None, lease_until=Between(now)) if is_held(job, now)]
    if worker and len({job.claim for job in held if job.worker == worker.name}) >= worker.slots:
        return []
    readers = defaultdict(set)
    for job in held:
        readers[job.source].add(job.claim)
    full = [source for source, most in max_queries.items() if len(readers[source]) >= most]
    own, states = t.jobs.c, t.dataset_states
    owed = sa.select(own.id, own.dataset, own.attempts, states.c.seconds)
    owed = owed.outerjoin(states.sql, states.c.dataset == own.dataset)
    owed = owed.where(own.done_at.is_(None), own.dataset.not_in({job.dataset for job in held}))
    owed = owed.where(
        own.source.is_(None) | own.source.not_in(full), sa.true() if only is None else own.dataset.in_(only)
    )
    batch: dict[str, int] = {}
    seconds = 0.0
    waiting = db.execute(owed.order_by(own.id).limit(LOOK_AHEAD)).all()
    most = min(max(len(waiting) // 2, SMALL_BATCH), BATCH) if worker else BATCH  # so that workers finish together
    for number, dataset, attempts, last_took in waiting:
        # Work that has died before runs alone, so that it takes no other with it.
        seconds += BATCH_SECONDS if attempts or last_took is None else last_took
        if batch and (seconds >= BATCH_SECONDS or len(batch) >= most or dataset in batch):
            break
        batch[dataset] = number
    if not batch:
        return []
    values = {"claim": uuid.uuid4().hex, "holder": this_process(), "worker": worker and worker.name}
    taken = _not_being_committed(id=batch.values()).values(**values, attempts=own.attempts + 1)
    return sorted(t.jobs.read(db, taken.values(claimed_at=now, lease_until=now + lease).returning(t.jobs.sql)))


def _not_being_committed(**wanted: object) -> sa.Update:
    free = sa.select(t.jobs.c.id).where(*t.jobs.where(done_at=None, **wanted)).with_for_update(skip_locked=True)
    return t.jobs.sql.update().where(t.jobs.c.id.in_(free.correlate(None)))


def renew(db: Db, job: Job, until: datetime) -> None:
    """For every job of its claim, as `release`."""
    db.execute(_not_being_committed(claim=job.claim).values(lease_until=until))


def release(db: Db, job: Job, blameless: bool, keep: bool = False) -> None:
    released = _not_being_committed(claim=job.claim).where(t.jobs.c.id != job.id if keep else sa.true())
    db.execute(released.values(lease_until=None, claim=None, attempts=t.jobs.c.attempts - int(blameless)))


def finish(db: Db, batch: Sequence[Job], now: datetime) -> set[int]:
    """Mark jobs of one claim done, but for any whose lease lapsed and that another has claimed since."""
    own = t.jobs.sql.update().where(*t.jobs.where(id=[job.id for job in batch], claim=batch[0].claim, done_at=None))
    return set(db.execute(own.values(done_at=now).returning(t.jobs.c.id)).scalars())
