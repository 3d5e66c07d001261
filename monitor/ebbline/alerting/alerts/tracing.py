"""Loads what the router needs to trace new incidents to their origins."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, cast

from ebbline.config.model import Config
from ebbline.sources.engines.dialect import ANY_DIALECT
from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Between, Db
from ebbline_router.changes import LEAST_LOOK_BACK, Change
from ebbline_router.damage import DatedDamage
from ebbline_router.incidents import ACCEPTING, IncidentRecord
from ebbline_router.ties import KnownTie, TieSide

if TYPE_CHECKING:
    from ebbline.checks.types.reconciliation import Reconciliation


def recent_changes(db: Db, config: Config, incidents: Collection[IncidentRecord]) -> list[Change]:
    """Return the changes that came late enough to lie behind one of these incidents."""

    def look_back(incident: IncidentRecord) -> timedelta:
        dataset = config.datasets.get(incident.dataset)
        return max(2 * dataset.period.nominal, LEAST_LOOK_BACK) if dataset else LEAST_LOOK_BACK

    since: datetime | None = min((incident.latest - look_back(incident) for incident in incidents), default=None)
    reported = t.changes.c.id.in_([number for incident in incidents for number in incident.deployed])
    return t.changes.find(db, (t.changes.c.seen_at >= since) | reported) if since else []


def accepted_for(db: Db, changes: Sequence[Change]) -> set[tuple[int, str, str]]:
    """Return the checks that have failed from each accepted change, and were accepted with it."""
    if not (times := [change.seen_at for change in changes if change.accepted]):
        return set()
    judged = t.incidents.find(db, changes=NOT_NULL, verdict=ACCEPTING, seen_at=Between(min(times)))
    return {(change["id"], each.dataset, each.check) for each in judged for change in each.changes or ()}


def known_ties(db: Db, config: Config, damage: Mapping[int, Sequence[DatedDamage]]) -> list[KnownTie]:
    """Return the ties that hold or are broken now, if any comparison has failed."""
    if not any("against" in part.damage for parts in damage.values() for part in parts):
        return []
    states = {(each.dataset, each.check): each.state for each in t.newest_results.find(db)}
    failing = {(each.dataset, each.check) for each in t.incidents.find(db, resolved_at=None, state="fail")}
    judged = ((sides, "fail" if key in failing else states.get(key)) for key, sides in _ties(config))
    return [KnownTie(sides, holds=state == "pass") for sides, state in judged if state in ("pass", "fail")]


def _ties(config: Config) -> Iterator[tuple[tuple[str, str], tuple[TieSide, TieSide]]]:
    for name, dataset in config.datasets.items():
        for key, check in dataset.checks.items():
            if check.type == "reconciliation":
                check = cast("Reconciliation", check)
                here, there = check.metric.columns_read(ANY_DIALECT), check.metric.other_columns(ANY_DIALECT)
                if check.sum:
                    yield (name, key), (TieSide(name, frozenset(here)), TieSide(check.against, frozenset(there)))
                if check.count:
                    yield (name, key), (TieSide(name, frozenset()), TieSide(check.against, frozenset()))
