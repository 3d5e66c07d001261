"""The way from a fault's origin to its consumers, as a tree of the tables that matter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ebbline.alerting.alerts.facts import Facts
from ebbline.app.datasets.consumers import ConsumerState
from ebbline.app.datasets.health import DatasetOverview, Estate
from ebbline.app.datasets.trust import TrustLevel, trust_levels
from ebbline.app.incidents.groups import IncidentGroup
from ebbline.store import tables as t
from ebbline.store.gates import last_offers
from ebbline_router.terms import DEFAULT_CONSUMER

MOST_TABLES, MOST_INPUTS = 12, 4


class Stop(NamedTuple):
    """One table on the way."""

    overview: DatasetOverview
    trust: TrustLevel
    is_failing_here: bool  # It has an open incident in this alert.
    rows: int | None  # in the failing period
    columns: list[str]  # that the fault lies in or reaches; none where that may be any
    consumers: list[ConsumerState]
    exposures: list[str]
    also_from: list[str]  # the other tables in the picture that feed it
    below: list["Stop"]


class Way(NamedTuple):
    origin: str | None  # None for an outage
    inputs: list[DatasetOverview]  # of the origin
    more_inputs: int
    stops: list[Stop]  # from which the tree hangs
    left_out: int  # tables that the fault may reach


def way_of(facts: Facts, group: IncidentGroup) -> Way | None:
    """Return the way, or None where it would be one table that nobody is known to read."""
    lead, config, lineage = group.lead, facts.config, facts.graph.lineage
    named = [*facts.datasets, *(child.dataset for child in group.folded)]
    failing = [name for name in named if name in config.datasets]
    if not failing:
        return None
    origin = lead.origin["dataset"] if lead.origin and lead.origin["dataset"] in config.datasets else failing[0]
    if lead.kind == "source":
        own = set(facts.datasets)
        roots = [name for name in failing if name in own and own.isdisjoint(lineage.parents.get(name, ()))]
        columns = dict.fromkeys(facts.datasets_below, frozenset[str]())
    else:
        roots = [origin]
        columns = {name: each or frozenset() for name, each in facts.reached.items()}
        columns[origin] = frozenset(lead.origin["columns"] if lead.origin else ())

    above = _spanning_tree(roots, lineage.children, {*columns, *failing})
    above |= {name: roots[0] for name in failing if name not in above}  # A tie joins tables that no lineage does.
    held = [offer.dataset for offer in last_offers(facts.db, above.keys()) if offer.decision == "hold"]
    read = [
        name
        for name in above
        if facts.graph.exposures.get(name) or DEFAULT_CONSUMER not in config.datasets[name].consumers
    ]
    shown = _nearest([*roots[:1], failing[0], *held, *failing, *read, *above], above)

    inputs = [] if lead.kind == "source" else lineage.parents.get(origin, [])
    estate = Estate(facts.db, config, list({*shown, *inputs}), facts.now)
    rows = {row.dataset: row.rows for row in t.snapshots.find(facts.db, dataset=shown, period_start=lead.latest)}

    levels = trust_levels(estate.current, shown)
    still_open = {each.dataset for each in group.open_with_folded}
    if lead.kind == "source" and group.open:
        still_open.update(facts.datasets)

    def stops_under(parent: str | None) -> list[Stop]:
        return [
            Stop(
                overview=estate.overviews[name],
                trust=levels[name],
                is_failing_here=name in still_open,
                rows=rows.get(name),
                columns=sorted(columns.get(name, ())),
                consumers=[
                    each
                    for each in estate.current.consumers.of(name)
                    if each.name != DEFAULT_CONSUMER or each.hold or each.published
                ],
                exposures=facts.graph.exposures_of([name]),
                also_from=[other for other in lineage.parents.get(name, ()) if other in shown and other != parent],
                below=stops_under(name),
            )
            for name in shown
            if above[name] == parent
        ]

    stops = stops_under(None)
    if len(shown) == 1 and not (inputs or stops[0].consumers or stops[0].exposures):
        return None
    worst_inputs = [overview for name, overview in estate.overviews.items() if name in inputs][:MOST_INPUTS]
    origin_name = None if lead.kind == "source" else origin
    return Way(origin_name, worst_inputs, len(inputs) - len(worst_inputs), stops, len(above) - len(shown))


def _spanning_tree(roots: Sequence[str], children: Mapping[str, list[str]], within: set[str]) -> dict[str, str | None]:
    """Return each table below the roots with the one by which it is first reached, the nearest first."""
    above: dict[str, str | None] = dict.fromkeys(roots)
    queue = list(roots)
    for parent in queue:
        fresh = [child for child in sorted(children.get(parent, ())) if child in within and child not in above]
        above |= dict.fromkeys(fresh, parent)
        queue += fresh
    return above


def _nearest(wanted: Iterable[str], above: Mapping[str, str | None]) -> list[str]:
    """Take the wanted tables in turn, each with its way up, as long as that fits."""
    shown: list[str] = []
    for name in wanted:
        path: list[str] = []
        table = name if name in above else None
        while table and table not in shown and len(path) <= MOST_TABLES:
            path.append(table)
            table = above[table]
        if len(shown) + len(path) <= MOST_TABLES:
            shown += reversed(path)
        if len(shown) == MOST_TABLES:
            break
    return shown
