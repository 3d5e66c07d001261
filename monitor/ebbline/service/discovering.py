"""Runs discovery, and keeps what it finds in the store, where every process takes it up."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing
from datetime import datetime, timedelta

from ebbline.common.errors import Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.config import loader
from ebbline.config.discovered import DiscoveredState, TableKey
from ebbline.config.discovery.discovery_pass import DiscoveryPass
from ebbline.config.model import Config
from ebbline.config.tracing.statements import find_statements
from ebbline.sources.engines.listing import CatalogueEntry
from ebbline.sources.session import Connections
from ebbline.store import tables as t
from ebbline.store.changes import record_statements, unseen_statements
from ebbline.store.context import Context
from ebbline.store.discovered import change_discovered
from ebbline.store.locks import SERVICE
from ebbline.store.record_table import Between
from ebbline.store.timestamps import LISTED, stamp

SAVE_EVERY_SECONDS = 10.0  # A long first pass then loses little when it is cut short.
SPREAD_OVER, LEAST_AT_ONCE = 14, 20  # the runs that it takes to search all tables again; and tables in each


def discover(
    context: Context,
    now: datetime,
    names: Collection[str] | None = None,
    down: dict[str, Unmeasurable] | None = None,
    eagerly: bool = True,
) -> None:
    """List the tables, infer the standard template of the datasets in `names`, and give `context` the new config."""
    if not context.config.explores:
        _keep_statements(context, {}, now)
        return
    config = context.refresh().config
    with closing(Connections({} if down is None else down, {})) as connections:
        discovery = DiscoveryPass(now, connections)
        save_discovered(context, discovery.list_tables(config, _sources_to_explore(config), _retired(context)))
        _keep_statements(context, discovery.listed, now)
        discovered, saved_at = context.config.discovered, time.monotonic()
        for inference in discovery.infer(context.config, names, eagerly):
            discovered = discovered.with_inferences([inference])
            if time.monotonic() > saved_at + SAVE_EVERY_SECONDS:
                discovered = save_discovered(context, discovered)
                saved_at = time.monotonic()
        save_discovered(context, discovered)
        if due := _due_for_relations(context, now, names):
            from ebbline.service.relations import learn_relations

            learn_relations(context, now, due, connections)


def list_every_source(context: Context, now: datetime, unless_within: timedelta = timedelta(0)) -> None:
    """List the tables of all sources for the reports, those that nothing explores too."""
    config = context.refresh().config
    lately = Between(context.clock() - unless_within, context.clock())
    with context.store.read() as db:
        listed = t.timestamps.find(db, name=[LISTED + source for source in config.sources], at=lately)
    if not config.sources or (unless_within and len(listed) == len(config.sources)):
        return
    discovery = DiscoveryPass(now, Connections())
    save_discovered(context, discovery.list_tables(config, config.sources, _retired(context)))
    with context.store.write() as db:
        for source in config.sources:
            failure = discovery.failures.get(source)
            stamp(db, LISTED + source, context.clock(), scrub(str(failure)) if failure else None)


def follow_sql(context: Context, now: datetime, name: str) -> None:
    """Take up a change of SQL before one dataset is judged, without discovering anything else."""
    draft = context.refresh().config.expansion.drafts.get(name)
    discovery = DiscoveryPass(now, Connections())
    if draft and draft.found and draft.found.is_view:
        discovery.list_tables(context.config, [draft.found.source])
    _keep_statements(context, discovery.listed, now)


def _keep_statements(context: Context, listed: Mapping[TableKey, CatalogueEntry], now: datetime) -> None:
    """Store the SQL that is new. A dataset whose SQL has changed gets a check, which measures the change."""
    if not (found := find_statements(context.config, listed, now)):
        return
    with context.store.read() as db:
        unseen = unseen_statements(db, context.config, found)
    if unseen:
        with context.store.write() as db:
            record_statements(db, context.config, unseen, now)
        context.refresh()


def _due_for_relations(context: Context, now: datetime, names: Collection[str] | None) -> list[str]:
    """Return the datasets whose relations were never looked for, and a few of those whose turn has come again."""
    config = context.config
    bases = config.expansion.relation_bases
    wanted = [name for name in bases if (names is None or name in names) and name not in config.obstacles]
    with context.store.read() as db:
        turns = {
            each.dataset: each.due_at for each in t.relation_schedules.find(db) if bases.get(each.dataset) == each.basis
        }
    again = sorted((name for name in wanted if name in turns and turns[name] <= now), key=turns.__getitem__)
    return [name for name in wanted if name not in turns] + again[: max(len(bases) // SPREAD_OVER, LEAST_AT_ONCE)]


def save_discovered(context: Context, discovered: DiscoveredState) -> DiscoveredState:
    """Store the discovered state, and return it together with what other processes have stored meanwhile."""
    if discovered != context.config.discovered:
        with context.store.write(SERVICE) as db:
            change_discovered(db, context.config.discovered, discovered, context.clock())
        context.refresh()
    return context.config.discovered


def as_discovered(config: Config, now: datetime) -> Config:
    """Return the config as the next run would have it. Nothing is stored."""
    with closing(Connections({}, {})) as connections:
        discovery = DiscoveryPass(now, connections)
        config = loader.with_discovered(config, discovery.list_tables(config, _sources_to_explore(config)))
        return loader.with_discovered(config, config.discovered.with_inferences(discovery.infer(config)))


def infer_again(context: Context, name: str, now: datetime) -> None:
    discovered = context.refresh().config.discovered
    others = {dataset: inference for dataset, inference in discovered.inferences.items() if dataset != name}
    kept = [relation for relation in discovered.relations if relation.dataset != name or relation.retired_from]
    save_discovered(context, discovered._replace(inferences=others, relations=kept))
    with context.store.write(SERVICE) as db:
        t.relation_schedules.delete(db, dataset=name)
        t.table_summaries.delete(db, dataset=name)
    discover(context, now, [name])


def _sources_to_explore(config: Config) -> list[str]:
    used: list[object] = [entry.source for entry in config.discover.values()]
    used += [draft.standard_inputs.get("source") for draft in config.expansion.drafts.values()]
    return [source for source in config.sources if source in used]


def _retired(context: Context) -> set[str]:
    """Return the datasets whose absence was called the new normal. A verdict on an earlier absence does not count."""
    tables = context.config.discovered.tables
    gone_since = {table.name: table.found_at for table in tables if table.found_by and table.exists is False}
    if not gone_since:
        return set()
    with context.store.read() as db:
        accepted = t.incidents.find(db, dataset=gone_since.keys(), closed_as="new_normal", state="unknown")
    return {incident.dataset for incident in accepted if incident.seen_at >= gone_since[incident.dataset]}
