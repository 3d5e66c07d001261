"""`backtest --all`: runs a config day by day on the tables as they were, in a scratch store, and gathers its alerts."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from ebbline.alerting.alerts.dispatch import dispatch
from ebbline.alerting.alerts.facts import causes_of
from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import DAY, from_micros
from ebbline.common.projections import Json
from ebbline.common.readings import Cause
from ebbline.config import loader
from ebbline.config.discovery.standard import LEARNS_FROM
from ebbline.config.document import merge
from ebbline.config.model import Config
from ebbline.config.replaying import why_not_replayed
from ebbline.service.discovering import as_discovered, discover
from ebbline.service.runs import Progress
from ebbline.service.work import work
from ebbline.sources.horizon import Horizon
from ebbline.sources.session import SourceSession
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.connection import Store, embedded_url, has_store, store_url
from ebbline.store.context import Context
from ebbline.store.records import StoredPush
from ebbline_router.message import Event, Message
from ebbline_router.terms import Severity

MOST_RUNS = 1000  # If short periods would take more, there is one run a day, which catches up on them.


@dataclass
class ReplayedAlert:
    """A message that would have notified somebody."""

    dataset: str
    period: str
    summary: str
    severity: Severity
    event: str
    at: datetime
    owner: str | None
    checks: list[str]
    causes: list[Cause]
    facts: dict[str, str]
    incident: int  # the leading one, in the scratch store
    resolved_at: datetime | None = None


@dataclass
class ReplayReport:
    context: Context  # of the scratch store
    since: datetime
    until: datetime
    runs: int = 0
    datasets: list[str] = field(default_factory=list)
    alerts: list[ReplayedAlert] = field(default_factory=list)
    not_replayed: list[Json] = field(default_factory=list)


@contextmanager
def replay_all(config: Config, now: datetime, span: timedelta, progress: Progress) -> Iterator[ReplayReport]:
    """Yield the replay, whose store lasts until the block ends. The config's own store is at most read."""
    today = as_discovered(config, now)
    pushes = _stored_pushes(today)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(embedded_url(Path(scratch))).ready()) as store,
        closing(Horizon(now, today.datasets)) as horizon,
    ):
        context = Context(loader.rewritten(config, _sending_nothing(config), horizon), store, lambda: horizon.until)
        replay = ReplayReport(context, now, now)
        starts = _first_runs(today, pushes, replay.not_replayed)
        with store.write() as db:
            t.pushes.put(db, pushes)
        times = _times_of_runs(today, starts, now - span, now)
        for done, moment in enumerate(times):
            horizon.until = moment
            progress(done, len(times))
            _run(replay, [name for name, start in starts.items() if start <= horizon.until])
        replay.since, replay.runs = times[0] if times else now, len(times)
        replay.datasets = [name for name, start in starts.items() if start <= now]
        with store.read() as db:
            for alert in replay.alerts:
                alert.resolved_at = t.incidents.one(db, id=alert.incident).resolved_at
        yield replay


def _stored_pushes(config: Config) -> list[StoredPush]:
    pushed = [name for name, dataset in config.datasets.items() if dataset.pushed and dataset.measured_checks]
    if not (pushed and has_store(config.home)):
        return []
    with closing(Store(store_url(config.home)).ready()) as store, store.read() as db:
        return t.pushes.find(db, dataset=pushed)


def _sending_nothing(config: Config) -> Json:
    """Return the written config with channels that go nowhere. An owner who has none yet is told everything."""
    owners = {}
    for name, owner in config.owners.items():
        owners[name] = {"critical": [name], "warn": [name] if owner.warn or not owner.critical else []}
    channels = {name: {"type": "file", "path": os.devnull} for name in owners}
    written = {
        key: value for key, value in merge(config.provenance.documents).items() if key not in ("service", "review")
    }
    return written | {"owners": owners, "channels": channels}


def _first_runs(config: Config, pushes: list[StoredPush], left_out: list[Json]) -> dict[str, datetime]:
    """Return when each dataset is first judged, and add to `left_out` what cannot be replayed."""
    starts = {}
    with SourceSession(config) as session:
        for name, dataset in config.datasets.items():
            causes = {key: why_not_replayed(config, name, check) for key, check in dataset.checks.items()}
            try:
                if not all(causes.values()):
                    # Its standard checks are chosen from the rows before its first run, so there must be some.
                    is_inferred = config.expansion.drafts[name].standard_inputs
                    first = dataset.period_at(_oldest_row(session, name, pushes))
                    starts[name] = dataset.closes(first + (LEARNS_FROM if is_inferred else 0))
            except Unmeasurable as error:
                causes = dict.fromkeys(causes, str(error))
            left_out += [{"dataset": name, "check": key, "reason": cause} for key, cause in causes.items() if cause]
    return starts


def _oldest_row(session: SourceSession, name: str, pushes: list[StoredPush]) -> datetime:
    if session.config.datasets[name].pushed:
        oldest = min((push.period_start for push in pushes if push.dataset == name), default=None)
    else:
        table = session.table(name)
        ((micros,),) = table.engine.fetch(f"SELECT MIN({table.time().raw}) FROM {table.relation}")
        oldest = None if micros is None else from_micros(max(int(micros), 0))
    if not oldest:
        raise Unmeasurable("no_rows", "It has no history.")
    return oldest


def _times_of_runs(config: Config, starts: dict[str, datetime], since: datetime, now: datetime) -> list[datetime]:
    """Go back from now in steps of the shortest period, or of a day."""
    if not starts:
        return []
    span = now - max(since, min(starts.values()))
    step = min(DAY, *(config.datasets[name].period.nominal for name in starts))
    step = step if span / step <= MOST_RUNS else DAY
    return [now - back * step for back in range(span // step, -1, -1)]


def _run(replay: ReplayReport, names: list[str]) -> None:
    """Do as `run` does, and note the alerts that it sent."""
    context = replay.context
    now = context.clock()
    discover(context, now, names)
    config = context.refresh().config
    sources = {name: config.datasets[name].source for name in config.graph.lineage.order() if name in names}
    with context.store.write() as db:
        jobs.request(db, sources, None, now)
    while work(context, sources):
        pass
    notifying = [each.id for each in dispatch(context, now, now).sent if each.event in (Event.OPENED, Event.RAISED)]
    with context.store.read() as db:
        messages = (Message.from_json(delivery.message) for delivery in t.deliveries.find(db, id=notifying))
        # Several owners each get the same message.
        for message in {tuple(item.id for item in each.incidents): each for each in messages}.values():
            lead = t.incidents.one(db, id=message.incidents[0].id)
            replay.alerts.append(
                ReplayedAlert(
                    dataset=lead.dataset,
                    period=(lead.snapshot or "").rpartition("@")[0],
                    summary=message.summary,
                    severity=message.severity,
                    event=message.event,
                    at=now,
                    owner=message.owner,
                    checks=list(dict.fromkeys(f"{item.dataset}.{item.check}" for item in message.incidents)),
                    causes=causes_of(lead.details),
                    facts={heading: text for heading, text in message.sections() if heading not in ("Next", "Owner")},
                    incident=lead.id,
                )
            )
