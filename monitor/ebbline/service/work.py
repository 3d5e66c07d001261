"""Does one batch of pending evaluations: claim with a lease, compute outside any transaction, commit briefly."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from functools import partial

from ebbline.common import words
from ebbline.common.deadlines import Overdue, in_thread, within
from ebbline.common.errors import StoreUnavailable, Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.evaluation.coincidences import excuse_coincidences
from ebbline.evaluation.gates.upkeep import upkeep_checks
from ebbline.evaluation.housekeeping import clear_redacted, rewind_future_runs
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.pipeline import judge_learned
from ebbline.evaluation.scheduled.recording import record_run
from ebbline.evaluation.scheduled.run import AbandonedRun, explain_learned, measure
from ebbline.sources.session import Connections
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.records import Job

MAX_ATTEMPTS = 5
SEARCH_SECONDS = 120
SLOW_SECONDS, HELP_EVERY = 3.0, 0.5
_helpers = threading.Semaphore(5)  # more than the queries that one source takes at once by default
log = logging.getLogger(__name__)


def work(
    context: Context,
    only: Collection[str] | None = None,
    worker: jobs.Worker | None = None,
    down: dict[str, Unmeasurable] | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> int:
    """Return the number of jobs claimed. While one of them is slow, another thread keeps calling `meanwhile`."""
    caps = {name: source.max_queries for name, source in context.config.sources.items()}
    with context.store.write() as db:
        batch = jobs.claim(db, context.clock(), context.store.lease, caps, only, worker)
    if not batch:
        return 0
    with _leased(context, batch[0]), closing(Connections({} if down is None else down, {})) as shared:
        try:
            _evaluate(context, batch, shared, meanwhile)
        except StoreUnavailable:
            raise
        except Exception as error:
            log.exception("an evaluation failed")
            if len(batch) == 1:  # in a larger batch, each is tried again alone
                cause = scrub(f"Ebbline failed to judge this: {error!r}")
                _commit(context, (batch[0], _abandoned(context, batch[0], cause)))
            else:
                with context.store.write() as db:
                    jobs.release(db, batch[0], blameless=False)
    return len(batch)


def _abandoned(context: Context, job: Job, cause: str) -> Evaluation:
    return AbandonedRun(context, job.dataset, job.as_of or context.clock(), cause).run()


def _evaluate(context: Context, batch: list[Job], shared: Connections, meanwhile: Callable[[], object] | None) -> None:
    known = [job for job in batch if job.dataset in context.config.datasets]
    rewind_future_runs(context, {job.dataset: job.as_of or context.clock() for job in known})
    clear_redacted(context, [job.dataset for job in known])
    evaluations: dict[int, Evaluation] = {}
    for job in known:
        if job.attempts > MAX_ATTEMPTS:
            cause = f"Measuring was started {MAX_ATTEMPTS} times and never finished. Look for a lack of memory or time."
            evaluations[job.id] = _abandoned(context, job, cause)
            continue
        measuring = in_thread(
            partial(measure, context, job.dataset, job.as_of or context.clock(), shared, bool(job.is_recheck))
        )
        if not wait([measuring], SLOW_SECONDS).done:
            batch, evaluations = [job], {job.id: _sit_out(context, job, measuring, meanwhile)}
            break
        evaluations[job.id] = measuring.result()
    judge_learned(evaluations.values(), context.store)
    excuse_coincidences(context, evaluations.values())
    calm = {job.id: job for job in batch if job.id in evaluations and evaluations[job.id].is_calm}
    # These have nothing to explain, so they share a transaction.
    _commit(context, *((job, evaluations[job.id]) for job in calm.values()))
    for job in (job for job in batch if job.id not in calm):
        if evaluation := evaluations.get(job.id):
            with suppress(Overdue):  # the failure is told all the same, without its place
                within(SEARCH_SECONDS, partial(explain_learned, context, evaluation, shared))
        _commit(context, (job, evaluation))


def _sit_out(
    context: Context, job: Job, measuring: Future[Evaluation], meanwhile: Callable[[], object] | None
) -> Evaluation:
    """Wait for a slow dataset alone: the rest of its batch goes back to the queue."""
    with context.store.write() as db:
        jobs.release(db, job, blameless=True, keep=True)
    over = threading.Event()
    if meanwhile and _helpers.acquire(blocking=False):
        in_thread(partial(_help, meanwhile, over))
    limit = context.config.service.time_limit
    try:
        # A lease later than the limit, so that health reports it first.
        if wait([measuring], (limit + context.store.lease).total_seconds()).done:
            return measuring.result()
    finally:
        over.set()
    return _abandoned(context, job, f"Measuring ran past the time limit of {words.duration(limit)}.")


def _help(meanwhile: Callable[[], object], over: threading.Event) -> None:
    try:
        while not over.is_set():
            meanwhile()
            over.wait(HELP_EVERY)
    except Exception:
        log.exception("work beside a slow dataset failed")
    finally:
        _helpers.release()


def _commit(context: Context, *done: tuple[Job, Evaluation | None]) -> None:
    if not done:
        return
    with context.store.write(*(dataset_lock(job.dataset) for job, _ in done)) as db:
        finished, gated = (
            jobs.finish(db, [job for job, _ in done], context.clock()),
            t.pointers.count_by(db, "dataset", dataset=[job.dataset for job, _ in done]),
        )
        results = []
        for job, evaluation in done:
            if job.id not in finished:
                log.info("a stale claim was refused", extra={"dataset": job.dataset})
            elif evaluation:
                evaluation.checks += upkeep_checks(db, context.config, evaluation) if job.dataset in gated else []
                results.append((job, job._replace(result_ids=record_run(db, context.config, evaluation))))
                log.info("evaluated", extra={"dataset": job.dataset, "seconds": round(evaluation.seconds, 3)})
        t.jobs.change_all(db, results)


@contextmanager
def _leased(context: Context, job: Job) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(context.store.lease.total_seconds() / 3):
            with suppress(StoreUnavailable), context.store.write() as db:
                jobs.renew(db, job, context.clock() + context.store.lease)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    except (KeyboardInterrupt, StoreUnavailable):
        with suppress(StoreUnavailable), context.store.write() as db:
            jobs.release(db, job, blameless=True)
        raise
    finally:
        done.set()
