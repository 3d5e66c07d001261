"""Brings the list of a source's tables up to date, and gives a name to each that is to be watched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import count

from ebbline.common.words import fold
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.dbt.tables import declared_by, tables_above, tests_by_table
from ebbline.config.discovered import FoundTable, spelling
from ebbline.config.model import Config
from ebbline.sources.engines.base import Engine
from ebbline.sources.engines.listing import Listed

Tables = dict[tuple[str, str], FoundTable]  # by source and place
LEFT_BY_DBT = ("__dbt_tmp", "__dbt_backup")


def place_of(schema: str, name: str) -> str:
    return f"{schema}.{name}".lower()


def from_catalogue(engine: Engine, listing: Iterable[Listed], now: datetime) -> Tables:
    found: Tables = {}
    for listed in (each for each in listing if not each.name.endswith(LEFT_BY_DBT)):
        place = place_of(listed.schema, listed.name)
        if (engine.name, place) in found:  # two names that differ only in case
            place = f"{listed.schema}.{listed.name}" if not listed.name.islower() else f"{place} "
        parts = [listed.name] if listed.in_default_schema else [listed.schema, listed.name]
        spellings = [place, *([listed.name.lower()] if listed.in_default_schema else [])]
        size = listed.rows and int(float(f"{listed.rows:.1g}"))  # roughly, so that growth rewrites nothing
        reads = [place_of(*table) for table in listed.reads]
        table = ".".join(map(engine.written, parts))
        found[engine.name, place] = FoundTable(
            engine.name, place, table, spellings, now, listed.is_view, size, listed.indexed, reads
        )
    return found


def from_dbt(
    source: str, manifest: Manifest, listed: Mapping[tuple[str, str], FoundTable] | None, now: datetime
) -> Tables:
    """`listed` is None where the source's catalogue is not known."""
    nodes = {key: node for key, node in manifest.relations.items() if not node.is_ephemeral}
    places = {key: _place_in_dbt(key, manifest) for key in nodes}
    tested, exposures, found = tests_by_table(manifest), defaultdict(list), Tables()
    for key, name in manifest.exposures.items():
        for table in tables_above(manifest, key):
            exposures[table].append(name)
    for key in sorted(nodes, key=lambda key: nodes[key].resource_type == "source"):  # a model has the plain name
        node, place = nodes[key], places[key]
        unlisted = FoundTable(source, place, node.relation_name or node.table, [place], now)
        own = (listed or {}).get((source, place)) or unlisted._replace(exists=True if listed is None else None)
        found.setdefault(
            (source, place),
            own._replace(
                spellings=list(dict.fromkeys([*own.spellings, spelling(node.relation_name or place)])),
                reads=[places[above] for above in tables_above(manifest, key)],
                declared=declared_by(key, node),
                owners=node.owners,
                exposures=sorted(exposures[key]),
                tested=tested.get(key, []),
            ),
        )
    return found


def _place_in_dbt(key: str, manifest: Manifest) -> str:
    node = manifest.relations[key]
    if node.relation_name:
        return ".".join(spelling(node.relation_name).split(".")[-2:])
    return place_of(node.schema_name or "", node.table or key.rpartition(".")[2])


def give_names(tables: Tables, config: Config) -> None:
    """In the order of the entries. A dataset that is written out has the first right to its name."""
    drafts, spelt = (
        config.expansion.drafts,
        {(t.source, name): key for key, t in tables.items() for name in t.spellings},
    )
    written = {
        name: spelt.get((dataset.source or "", spelling(dataset.table or "")))
        for name, dataset in config.datasets.items()
        if drafts[name].is_written
    }
    for key, table in tables.items():
        if table.name in written and written[table.name] != key:
            tables[key] = table._replace(name=None)
    taken = {*written, *(table.name for table in tables.values())}
    order = list(config.discover)
    unnamed = [key for key, table in tables.items() if table.found_by in order and not table.name]
    for key in sorted(unnamed, key=lambda key: order.index(str(tables[key].found_by))):
        own = [name for name, place in written.items() if place == key]
        name = own[0] if own else next(name for name in _names(tables[key]) if name not in taken)
        tables[key] = tables[key]._replace(name=name)
        taken.add(name)


def _names(table: FoundTable) -> Iterator[str]:
    schema, _, name = (fold(part) for part in table.place.rpartition("."))
    yield from (name, f"{schema}_{name}", f"{fold(table.source)}_{schema}_{name}")
    yield from (f"{schema}_{name}_{number}" for number in count(2))
