"""`run` and `gate`: have the work done, here or by workers, and then see to the notices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ebbline.alerting.alerts.delivery import deliver
from ebbline.alerting.alerts.dispatch import Dispatch, dispatch
from ebbline.alerting.alerts.routing import route
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.evaluation.redacting import clear_redacted
from ebbline.evaluation.results import Result, read_results
from ebbline.evaluation.rewinding import keep_to_the_clock
from ebbline.service.discovering import discover
from ebbline.service.work import work
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import save
from ebbline.store.leases import is_held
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


@dataclass(frozen=True)
class Run:
    results: list[Result]
    earlier: list[Result]  # of the earlier periods that were judged, where they do not pass
    notices: Dispatch
    awaiting_gate: list[tuple[str, str]]  # datasets and consumers whose checks pass again, after a gate saw them fail


def run(
    context: Context, names: Sequence[str] = (), as_of: datetime | None = None, progress: Progress | None = None
) -> Run:
    started, down = context.clock(), dict[str, Unmeasurable]()
    discover(context, as_of or started, names or None, down)
    config = context.refresh().config
    wanted = {name: config.dataset(name) for name in names} or config.datasets
    sources = {name: wanted[name].source for name in config.graph.lineage.order() if name in wanted}
    wake = None
    if context.broker:
        from ebbline.service.broker import Broker, build_app
        from ebbline.service.config_versions import publish

        publish(context)
        wake = Broker(build_app(context.broker), context.store).wake_evaluators
    with context.store.write() as db:
        ids = jobs.request(db, sources, as_of, started)
    if not names:
        close_orphans(context, as_of or started)
    _see_through(context, ids, sources, as_of, wake, progress or (lambda done, total: None), down)
    with context.store.read() as db:
        finished = t.jobs.find(db, id=ids)
        if lost := [job.dataset for job in finished if job.result_ids is None]:
            raise EbblineError(f"the workers' config has no dataset {lost[0]!r}")
        judged = read_results(db, [number for job in finished for number in job.result_ids or ()])
        gated = {(each.dataset, each.consumer) for each in t.incidents.find(db, gated=True, resolved_at=None)}
    newest = {result.dataset: result.period for result in reversed(judged)}
    results = [result for result in judged if result.period == newest[result.dataset]]
    earlier = sorted((result for result in judged if result.period != newest[result.dataset]), key=attrgetter("period"))
    failing = {
        (r.dataset, r.consumer) for r in results if r.holds or r.state == "fail" or r.reason_code == "unusual_day"
    }
    awaiting_gate = sorted(gated & {(r.dataset, r.consumer) for r in results} - failing)
    return Run(results, earlier, dispatch(context, as_of or context.clock(), started), awaiting_gate)


def _see_through(
    context: Context,
    ids: list[int],
    names: dict[str, str | None],
    as_of: datetime | None,
    wake: Callable[[int], None] | None,
    progress: Progress,
    down: dict[str, Unmeasurable],
) -> None:
    last_sign, last_wake = context.clock(), None
    left = left_at_wake = len(ids)

    def send_what_is_due() -> None:
        route(context, as_of)
        deliver(context)

    def meanwhile() -> None:
        send_what_is_due()
        work(context, names, down=down, meanwhile=meanwhile)

    while True:
        progress(len(ids) - left, len(ids))
        worked = not wake and work(context, names, down=down, meanwhile=meanwhile)
        with context.store.read() as db:
            now, unfinished = context.clock(), jobs.unfinished(db)
        before, left = left, len({job.id for job in unfinished}.intersection(ids))
        if not left:
            return
        if left < before or any(is_held(job, now) for job in unfinished):
            last_sign = now
        if wake and now - last_sign > context.store.lease:
            raise EbblineError("no worker has taken the work. Start `ebbline worker`; the work stays queued.")
        if wake and (last_wake is None or now - last_wake > WAKE_EVERY):
            wake(left)
            if last_wake and left == left_at_wake:
                send_what_is_due()
            last_wake, left_at_wake = now, left
        if not worked:
            context.sleep(POLL_SECONDS + POLL_SECONDS_PER_JOB * left)


def close_orphans(context: Context, now: datetime) -> None:
    watched = {*context.config.datasets, *(SOURCE_PREFIX + name for name in context.config.sources)}
    with context.store.write() as db:
        gone = t.incidents.count_by(db, "dataset", to_route=True, resolved_at=None).keys() - watched
        take(db, *map(dataset_lock, gone))
        for incident in t.incidents.find(db, dataset=gone, resolved_at=None):
            save(db, incident, incident.closed(now, "rule_changed", NOT_IN_CONFIG))


class Offer(NamedTuple):
    """With no file, table or frame: the dataset's own period."""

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
    context.config.consumer(name, consumer)
    started, candidate = context.clock(), candidates.offer(context.config, name, offer.file, offer.table, offer.frame)
    keep_to_the_clock(context, {name: (now := as_of or started)})
    clear_redacted(context, [name])
    with context.store.read() as db:
        upstream = current_graph(db, context.config).lineage.ancestors(name)
    decision = deciding.decide(context, name, consumer, offer.snapshot, candidate, offer.period, upstream, now, author)
    return decision, dispatch(context, as_of or context.clock(), started)
