"""Reads incidents, and is the one place in which they are written."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import itemgetter

import sqlalchemy as sa

from ebbline.common.errors import NotFound
from ebbline.common.projections import grouped
from ebbline.store import tables as t
from ebbline.store.record_table import Condition, Db, Page
from ebbline_router.incidents import NEW, IncidentRecord, Note, Occurrence
from ebbline_router.owners import BETWEEN_OWNERS

_incident = t.incidents.c
UNRESOLVED = _incident.resolved_at.is_(None)
SEVERITY_ORDER = sa.case({"critical": 0, "warn": 1}, value=_incident.severity, else_=2)
GRAVEST_FIRST = ~UNRESOLVED, SEVERITY_ORDER, _incident.id.desc()
_STILL_BAD = t.incidents.view.where(UNRESOLVED | _incident.unrepaired.is_not(None))
_LASTING = sa.select(*_incident["check", "since", "dataset"]).where(
    UNRESOLVED, _incident.learned, _incident.value_exact != "0"
)
_FAILED_IN = sa.exists().where(
    t.occurrences.c.incident_id == _incident.id, t.occurrences.c.period.in_(sa.bindparam("periods", expanding=True))
)
_OPEN_OR_FAILED_IN = t.incidents.view.where(
    _incident.dataset == sa.bindparam("dataset"), UNRESOLVED | _FAILED_IN
).order_by(_incident.id)
_EVER_JUDGED = t.incidents.view.where(_incident.verdict.is_not(None) | _incident.news_at.is_not(None))


def awaits_verdict(table: sa.FromClause, seen: int | None = None) -> Condition:
    """Match the incidents that need a verdict, and with `seen` also those judged since the verdict of that id."""
    waits: Condition = table.c.verdict.is_(None)
    if seen is not None:
        waits |= table.c.id.in_(sa.select(t.verdicts.c.incident_id).where(t.verdicts.c.id > seen))
    return (table.c.kind == "check") & (table.c.severity != "info") & waits


def save(db: Db, before: IncidentRecord | None, after: IncidentRecord) -> IncidentRecord:
    return save_all(db, [(before, after)])[0]


def save_all(db: Db, changes: Sequence[tuple[IncidentRecord | None, IncidentRecord]]) -> list[IncidentRecord]:
    """Write what the router has made of incidents, and return them with their ids. Hold their datasets' locks."""
    t.incidents.change_all(db, [(before, after) for before, after in changes if before])
    new_ids = iter(t.incidents.add_all(db, [after for before, after in changes if not before]))
    saved = []
    notes: list[Note] = []
    changed: list[Occurrence] = []
    for before, after in changes:
        number = before.id if before else next(new_ids)
        episodes = tuple(t.episodes.add(db, episode) if episode.id == NEW else episode for episode in after.episodes)
        occurrences = tuple(
            o._replace(incident_id=number, episode_id=episodes[-1].id if o.episode_id == NEW else o.episode_id)
            for o in after.occurrences
        )
        stored = {o.snapshot_id: o for o in before.occurrences} if before else {}
        changed += [o for o in occurrences if stored.get(o.snapshot_id) != o]
        if dropped := stored.keys() - {o.snapshot_id for o in occurrences}:
            t.occurrences.delete(db, incident_id=number, snapshot_id=dropped)
        notes += [note._replace(incident_id=number) for note in after.notes]
        saved.append(after._replace(id=number, episodes=episodes, occurrences=occurrences, notes=()))
    t.occurrences.put(db, changed)
    t.notes.add_all(db, notes)
    return saved


def with_past(db: Db, incidents: list[IncidentRecord]) -> list[IncidentRecord]:
    """Return the incidents with their occurrences and episodes loaded."""
    if not incidents:
        return []
    by_period = sorted(t.occurrences.find(db, incident_id=[i.id for i in incidents]), key=lambda o: o.period)
    occurrences = grouped(by_period, lambda o: o.incident_id)
    with_news = [incident.id for incident in incidents if incident.news_at]
    episodes = grouped(t.episodes.find(db, incident_id=with_news) if with_news else (), lambda e: e.incident_id)
    return [
        i._replace(occurrences=tuple(occurrences.get(i.id, ())), episodes=tuple(episodes.get(i.id, ())))
        for i in incidents
    ]


def possible_ids(numbers: Iterable[int]) -> list[int]:
    """Return those of a user's numbers that fit an id column. A driver would refuse the others."""
    return [number for number in numbers if 0 < number < 2**63]


def find_incident(db: Db, number: int) -> IncidentRecord:
    return find_incidents(db, [number])[0]


def find_incidents(db: Db, numbers: Sequence[int]) -> list[IncidentRecord]:
    """Return these incidents in the order given, or raise `NotFound`."""
    by_id = {incident.id: incident for incident in t.incidents.find(db, id=possible_ids(numbers))}
    if missing := [number for number in numbers if number not in by_id]:
        raise NotFound(f"no incident {missing[0]}. See `ebbline incidents --all`.")
    return [by_id[number] for number in dict.fromkeys(numbers)]


def open_or_failed_in(db: Db, dataset: str, periods: Collection[int]) -> list[IncidentRecord]:
    return with_past(db, t.incidents.fetch(db, _OPEN_OR_FAILED_IN, {"dataset": dataset, "periods": list(periods)}))


def open_or_unrepaired(db: Db, dataset: str | Collection[str]) -> list[IncidentRecord]:
    return with_past(db, t.incidents.find_in(db, _STILL_BAD, dataset=dataset))


def incidents_on(db: Db, snapshots: Collection[int]) -> dict[tuple[int, str, str], int]:
    """Return the id of the last incident that failed on each of these snapshots, by snapshot, check and consumer."""
    query = sa.select(t.occurrences.c.snapshot_id, *_incident["check", "consumer", "id"]).join(t.incidents.sql)
    rows = db.execute(query.where(*t.occurrences.where(snapshot_id=snapshots)).order_by(_incident.id))
    return {(snapshot, check, consumer): number for snapshot, check, consumer, number in rows}


def lasting_failures(db: Db, dataset: str) -> dict[str, datetime]:
    """Return, by check, when a failure that goes on began. An outage has no level to learn, and is left out."""
    failing = t.incidents.cells(db, _LASTING, dataset=dataset)
    return {check: since for check, since, _ in sorted(failing, key=itemgetter(1), reverse=True)}


def ever_judged(db: Db, **wanted: object) -> list[IncidentRecord]:
    return with_past(db, t.incidents.find_in(db, _EVER_JUDGED, **wanted))


def matching(wanted: Mapping[str, object]) -> list[Condition]:
    """Match columns with values. An owner matches the incidents that it shares with others too."""
    conditions = list(t.incidents.where(**{key: value for key, value in wanted.items() if key != "owner"}))
    if owner := wanted.get("owner"):
        among = BETWEEN_OWNERS + _incident.owner + BETWEEN_OWNERS
        conditions.append(among.contains(f"{BETWEEN_OWNERS}{owner}{BETWEEN_OWNERS}", autoescape=True))
    return conditions


def gravest_first(
    db: Db, limit: int | None, offset: int, awaiting_verdict: bool, **wanted: object
) -> Page[IncidentRecord]:
    listed = t.incidents.view.where(
        awaits_verdict(t.incidents.sql) if awaiting_verdict else sa.true(), *matching(wanted)
    )
    return t.incidents.page(db, listed.order_by(*GRAVEST_FIRST), limit, offset)
