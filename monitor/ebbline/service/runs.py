"""`run` and `gate`: have the work done, here or by workers, and then see to the notices."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ebbline.alerting.alerts.delivery import deliver
from ebbline.alerting.alerts.dispatch import Dispatch, dispatch
from ebbline.alerting.alerts.routing import route
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.evaluation.housekeeping import clear_redacted, rewind_future_runs
from ebbline.evaluation.results import Result, read_results
from ebbline.service.discovering import discover, follow_sql
from ebbline.service.work import work
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import save
from ebbline.store.jobs import is_held
from ebbline.store.lineage import current_graph
from ebbline.store.locks import dataset_lock, take
from ebbline_router.incidents import NOT_IN_CONFIG
from ebbline_router.terms import SOURCE_PREFIX

if TYPE_CHECKING:
    import polars as pl

    from ebbline.evaluation.gates.deciding import Decision

POLL_SECONDS, POLL_SECONDS_PER_JOB = 0.1, 0.003  # looking often would take the workers' processor time
WAKE_EVERY = timedelta(seconds=5)
Progress = Callable[[int, int], None]
_AUDIENCE = attrgetter("dataset", "consumer")


@dataclass(frozen=True)
class Run:
    results: list[Result]
    earlier: list[Result]  # of the earlier periods that were judged, where they do not pass
    notices: Dispatch
    awaiting_gate: list[tuple[str, str]]  # datasets and consumers whose checks pass again, after a gate saw them fail


def run(
    context: Context, names: Sequence[str] = (), as_of: datetime | None = None, progress: Progress | None = None
) -> Run:
    """Evaluate these datasets, or all, and send the notices that follow."""
    started = context.clock()
    down: dict[str, Unmeasurable] = {}  # A source that is down is tried only once in a run.
    discover(context, as_of or started, names or None, down)
    config = context.refresh().config
    wanted = {name: config.dataset(name) for name in names} or config.datasets
    sources = {name: wanted[name].source for name in config.graph.lineage.order() if name in wanted}
    wake = _connect_to_workers(context, context.broker) if context.broker else None
    with context.store.write() as db:
        ids = jobs.request(db, sources, as_of, started)
    if not names:
        close_orphans(context, as_of or started)
    progress = progress or (lambda done, total: None)
    if wake:
        _wait_for_workers(context, ids, as_of, wake, progress)
    else:
        _work_here(context, ids, sources, as_of, down, progress)
    return _report(context, ids, as_of, started)


def _connect_to_workers(context: Context, broker: str) -> Callable[[int], None]:
    """Publish the config, and return the function that wakes the workers."""
    from ebbline.service.broker import Broker, build_app
    from ebbline.service.config_versions import publish

    publish(context)
    return Broker(build_app(broker), context.store).wake_evaluators


def _send_due(context: Context, as_of: datetime | None) -> None:
    route(context, as_of)
    deliver(context)


def _poll(context: Context, ids: list[int]) -> tuple[int, bool]:
    """Return how many of these jobs are left, and whether anybody is at work on any job."""
    with context.store.read() as db:
        unfinished = jobs.unfinished(db)
    now = context.clock()
    return len({job.id for job in unfinished}.intersection(ids)), any(is_held(job, now) for job in unfinished)


def _work_here(
    context: Context,
    ids: list[int],
    names: Collection[str],
    as_of: datetime | None,
    down: dict[str, Unmeasurable],
    progress: Progress,
) -> None:
    def meanwhile() -> None:
        _send_due(context, as_of)
        work(context, names, down=down, meanwhile=meanwhile)

    left = len(ids)
    while left:
        progress(len(ids) - left, len(ids))
        worked = work(context, names, down=down, meanwhile=meanwhile)
        left, _ = _poll(context, ids)
        if left and not worked:  # Another process has claimed the rest.
            context.sleep(POLL_SECONDS + POLL_SECONDS_PER_JOB * left)


def _wait_for_workers(
    context: Context, ids: list[int], as_of: datetime | None, wake: Callable[[int], None], progress: Progress
) -> None:
    active_at = context.clock()
    woken_at = None
    left = left_at_wake = len(ids)
    while True:
        progress(len(ids) - left, len(ids))
        left_before = left
        left, is_busy = _poll(context, ids)
        if not left:
            return
        now = context.clock()
        if is_busy or left < left_before:
            active_at = now
        if now - active_at > context.store.lease:
            raise EbblineError("no worker has taken the work. Start `ebbline worker`; the work stays queued.")
        if woken_at is None or now - woken_at > WAKE_EVERY:
            wake(left)
            if woken_at and left == left_at_wake:  # A slow dataset must not delay the alerts of the others.
                _send_due(context, as_of)
            woken_at, left_at_wake = now, left
        context.sleep(POLL_SECONDS + POLL_SECONDS_PER_JOB * left)


def _report(context: Context, ids: list[int], as_of: datetime | None, started: datetime) -> Run:
    with context.store.read() as db:
        finished = t.jobs.find(db, id=ids)
        if lost := [job.dataset for job in finished if job.result_ids is None]:
            raise EbblineError(f"the workers' config has no dataset {lost[0]!r}")
        judged = read_results(db, [number for job in finished for number in job.result_ids or ()])
        gated = set(map(_AUDIENCE, t.incidents.find(db, gated=True, resolved_at=None)))
    newest = {result.dataset: result.period for result in reversed(judged)}
    results = [result for result in judged if result.period == newest[result.dataset]]
    earlier = [result for result in judged if result.period != newest[result.dataset]]
    failing = [each for each in results if each.holds or each.state == "fail" or each.reason_code == "unusual_day"]
    passing = set(map(_AUDIENCE, results)) - set(map(_AUDIENCE, failing))
    notices = dispatch(context, as_of or context.clock(), started)
    return Run(results, sorted(earlier, key=attrgetter("period")), notices, sorted(gated & passing))


def close_orphans(context: Context, now: datetime) -> None:
    """Close the incidents of datasets and sources that have left the config."""
    watched = {*context.config.datasets, *(SOURCE_PREFIX + name for name in context.config.sources)}
    with context.store.write() as db:
        gone = t.incidents.count_by(db, "dataset", to_route=True, resolved_at=None).keys() - watched
        take(db, *map(dataset_lock, gone))
        for incident in t.incidents.find(db, dataset=gone, resolved_at=None):
            save(db, incident, incident.closed(now, "rule_changed", NOT_IN_CONFIG))


class Offer(NamedTuple):
    """What a gate is asked to judge. With no file, table or frame, it is a period of the dataset itself."""

    snapshot: str
    file: Path | None = None
    table: str | None = None
    frame: "pl.DataFrame | None" = None
    period: str | None = None


def gate(
    context: Context, name: str, consumer: str, offer: Offer, as_of: datetime | None, author: str
) -> tuple["Decision", Dispatch]:
    from ebbline.evaluation.gates import candidates, deciding

    draft = context.config.expansion.drafts.get(name)
    if not draft or draft.obstacle or draft.lacks_standard:
        discover(context, as_of or context.clock(), [name])
    else:
        follow_sql(context, as_of or context.clock(), name)
    context.config.consumer(name, consumer)  # This raises for a name that is not known.
    started = context.clock()
    now = as_of or started
    candidate = candidates.offer(context.config, name, offer.file, offer.table, offer.frame)
    rewind_future_runs(context, {name: now})
    clear_redacted(context, [name])
    with context.store.read() as db:
        upstream = current_graph(db, context.config).lineage.ancestors(name)
    decision = deciding.decide(context, name, consumer, offer.snapshot, candidate, offer.period, upstream, now, author)
    return decision, dispatch(context, as_of or context.clock(), started)
