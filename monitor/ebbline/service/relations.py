"""Decides when each table's relations are looked for, and stores those that are found."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import chain

from ebbline.common.instants import DAY
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.config.discovered import LearnedRelation
from ebbline.config.discovery.relations.history import LEAST_PERIODS, Past, ProvenHistory
from ebbline.config.discovery.relations.search import RelationSearch
from ebbline.config.discovery.relations.summaries import TableSummary
from ebbline.config.model import Config
from ebbline.sources.session import Connections
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.discovered import change_discovered
from ebbline.store.locks import SERVICE
from ebbline.store.record_table import Db
from ebbline.store.records import RelationSchedule, StoredSummary

TOO_YOUNG_FOR = timedelta(hours=20)
SOONEST, LATEST = timedelta(days=7), timedelta(days=28)  # Between these, a search waits for half its history again.


def learn_relations(context: Context, now: datetime, due: Collection[str], connections: Connections) -> None:
    """Study these datasets, and match them with the summaries of all others."""
    config, bases = context.config, context.config.expansion.relation_bases
    # What does not apply now is kept until its dataset's turn, since its other table may only be out of reach.
    known, idle = [], []
    for relation in config.discovered.relations:
        if relation.retired_from or relation.bases.items() <= bases.items():
            known.append(relation)
        elif relation.dataset not in due:
            idle.append(relation)
    search = RelationSearch(config, connections, now, known)
    with context.store.read() as db:
        pasts = _pasts(db, known)
    histories = {name: search.study(name, pasts.get(name, Past())) for name in due}
    with context.store.read() as db:
        stored = t.table_summaries.find(db) if search.summaries else ()
    others = {each.dataset: _unpacked(each) for each in stored if bases.get(each.dataset) == each.basis}
    search.match({name: summary for name, summary in others.items() if name not in config.obstacles}, pasts)

    relations = {each[:2]: each for each in (*idle, *chain(*search.known.values()), *_found(search, now))}
    doubting = {relation.dataset for relation in relations.values() if relation.doubted_in}
    waits = dict.fromkeys(_out_of_date(config, search.summaries, others), timedelta(0))
    for name in (name for name in due if config.datasets[name].source not in connections.down):
        waits[name] = _wait(config.datasets[name], None if name in doubting else histories[name])
    with context.store.write(SERVICE) as db:
        after = config.discovered._replace(relations=[relations[key] for key in sorted(relations)])
        change_discovered(db, config.discovered, after, context.clock())
        t.table_summaries.put(db, [_packed(name, bases[name], summary) for name, summary in search.summaries.items()])
        t.relation_schedules.put(db, [RelationSchedule(name, bases[name], now + wait) for name, wait in waits.items()])
    context.refresh()


def _found(search: RelationSearch, now: datetime) -> Iterator[LearnedRelation]:
    bases = search.config.expansion.relation_bases
    for name, found in search.found.items():
        dataset = search.config.datasets[name]
        for check, kind, about, keys, is_broken in found:
            own_bases = {each: bases[each] for each in (name, str(keys.get("against", name)))}
            doubted_in = dataset.starts(dataset.newest_period(now)) if is_broken else None
            yield LearnedRelation(name, check, kind, about, keys, own_bases, now, doubted_in)


def _pasts(db: Db, known: Collection[LearnedRelation]) -> dict[str, Past]:
    failed, retired = defaultdict(set), defaultdict(list)
    for result in t.period_results.find(db, state="fail"):
        failed[result.dataset].add(result.period_start)
    for relation in known:
        if relation.retired_from:
            retired[relation.dataset].append(relation.retired_from)
    return {name: Past(failed[name], max(retired[name], default=None)) for name in failed.keys() | retired.keys()}


def _wait(dataset: DatasetSpec, history: ProvenHistory | None) -> timedelta:
    """Return the time until the next search. With no history to go by, that is about a period, or at most a day."""
    if not history:
        return min(dataset.period.nominal * 5 / 6, TOO_YOUNG_FOR)
    if history.span.whole:
        return LATEST
    if history.lacks:
        return min(history.lacks * dataset.period.nominal, LATEST)
    length = len(history.evidence) * dataset.period.nominal
    return min(max(length / 2, SOONEST if length > SOONEST else DAY), LATEST)


def _out_of_date(config: Config, new: Mapping[str, TableSummary], others: Mapping[str, TableSummary]) -> list[str]:
    """Return the tables whose stored totals end too soon to be matched with those of a table that is new."""
    starts: dict[object, int] = {}
    for name, summary in new.items():
        if name not in others and summary.periods:
            grain = config.datasets[name].period
            starts[grain] = max(starts.get(grain, 0), min(summary.periods[0] + LEAST_PERIODS, summary.settled))
    totalled = {name: summary for name, summary in others.items() if summary.periods and name not in new}
    return [name for name, summary in totalled.items() if summary.settled < starts.get(config.datasets[name].period, 0)]


def _packed(name: str, basis: str, summary: TableSummary) -> StoredSummary:
    return StoredSummary(name, basis, zlib.compress(summary.model_dump_json().encode(), 1))


def _unpacked(stored: StoredSummary) -> TableSummary:
    return TableSummary.model_validate_json(zlib.decompress(stored.packed))
