"""Says what a dataset or one of its columns is made from, and what it reaches."""

from collections.abc import Iterator

from ebbline.common.errors import NotFound, suggest
from ebbline.common.projections import Json
from ebbline.common.words import name_key
from ebbline.config.model import Config
from ebbline.config.tracing.columns import SqlLineage
from ebbline.store.context import Context
from ebbline.store.lineage import current_graph, sql_lineage
from ebbline_router.columns import ANY


def lineage_of(context: Context, target: str, column: str | None = None, nearest: int | None = None) -> Json:
    """Return the lineage of a dataset or of its `column`, which may also be named as `DATASET.COLUMN`.

    Where `columns` is None, any of them may be meant. With `nearest`, only so many datasets downstream are followed.
    """
    config = context.config
    name, column = _split(config, f"{target}.{column}" if column else target)
    with context.store.read() as db:
        graph = current_graph(db, config)
        lineage = sql_lineage(db, config, graph)
        known = lineage.facts_of(name).columns
        if column and known and name_key(column).partition(".")[0] not in map(name_key, known):
            raise NotFound(f"{name} has no column {column!r}. {suggest(column, known)}")
        made_from = list(_made_from(lineage, name, column and name_key(column)))
        reaches = list(_reaches(lineage, name, column and name_key(column), nearest))
        for entry in (*made_from, *reaches):
            spelled = {name_key(each): each for each in lineage.facts_of(entry["dataset"]).columns}
            entry |= {
                key: [spelled.get(each, each) for each in entry[key]] for key in ("columns", "keys") if entry.get(key)
            }
    exposures = graph.exposures_of([name, *(each["dataset"] for each in reaches)])
    return {"dataset": name, "column": column, "made_from": made_from, "reaches": reaches, "exposures": exposures}


def _split(config: Config, target: str) -> tuple[str, str | None]:
    """Split at the dot after a dataset's name, since either part may have dots of its own."""
    if target in config.datasets or "." not in target:
        config.dataset(target)
        return target, None
    name = max((name for name in config.datasets if target.startswith(f"{name}.")), key=len, default=None)
    config.dataset(name := name or target.partition(".")[0])
    return name, target.removeprefix(f"{name}.")


def _reaches(lineage: SqlLineage, name: str, column: str | None, nearest: int | None) -> Iterator[Json]:
    for below in lineage.tables.descendants(name)[:nearest]:
        reach = lineage.columns.reach(name, frozenset([column]) if column else None, below)
        if not reach.is_empty:
            yield {"dataset": below, "columns": reach.columns and sorted(reach.columns), "followed": reach.is_traced}


def _made_from(lineage: SqlLineage, name: str, column: str | None) -> Iterator[Json]:
    """Walk upstream, each dataset after all that it feeds. `keys` are its columns that decide which rows there are."""
    above = lineage.tables.ancestors(name)
    values: dict[str, set[str]] = {each: set() for each in above} | {name: {column or ANY}}
    keys: dict[str, set[str]] = {each: set() for each in values}
    unfollowed = set()
    for child in (each for each in reversed(lineage.tables.order()) if each in values):
        query = lineage.of(child)
        for parent in lineage.tables.parents.get(child, ()):
            if not query or not lineage.columns.feed_of(parent, child):
                unfollowed.add(parent)
                continue
            for wanted in (values, keys):
                wanted[parent] |= query.sources_of(wanted[child], parent)
            keys[parent] |= {source.column for source in query.decisive if source.table == parent}
        if child in unfollowed:
            unfollowed.update(lineage.tables.parents.get(child, ()))
    for each in above:
        is_any = each in unfollowed or ANY in values[each]
        columns, decisive = None if is_any else sorted(values[each]), sorted(keys[each] - {ANY})
        yield {"dataset": each, "columns": columns, "keys": decisive, "followed": each not in unfollowed}
