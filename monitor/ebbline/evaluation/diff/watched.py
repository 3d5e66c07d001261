"""Adds to a diff what the store knows of a watched dataset: what it reaches, and which checks would fail."""

from collections.abc import Callable, Collection, Iterator, Mapping

from ebbline.checks.metrics.deploys.effects import largest_share
from ebbline.checks.metrics.deploys.versions import SqlComparer
from ebbline.common.errors import Unmeasurable
from ebbline.common.words import name_key
from ebbline.evaluation.diff.report import TableDiff, columns_at_stake
from ebbline.evaluation.diff.request import DiffRequest
from ebbline.evaluation.diff.trial import newly_failing
from ebbline.sources.engines.base import Relation
from ebbline.sources.table import Table
from ebbline.store.context import Context
from ebbline.store.lineage import current_graph, sql_lineage
from ebbline_router.columns import ColumnLineage


def add_reach(context: Context, name: str, diff: TableDiff) -> None:
    with context.store.read() as db:
        graph = current_graph(db, context.config)
        reached = follow(sql_lineage(db, context.config, graph).columns, name, diff, str)
    diff["exposures"] = graph.exposures_of(reached)


def follow(lineage: ColumnLineage, start: str, diff: TableDiff, name_of: Callable[[str], str]) -> list[str]:
    """Fill in the columns that a difference reaches, and return the tables that it shows in."""
    at_stake = columns_at_stake(diff)
    if at_stake == []:  # Only a column is new.
        return []
    reached = lineage.below(start, None if at_stake is None else frozenset(map(name_key, at_stake)))
    for name, columns in reached.items():
        diff["reaches"] += [f"{name_of(name)}.{column}" for column in sorted(columns)] if columns else [name_of(name)]
    return [start, *reached]


def _as_dataset(request: DiffRequest, name: str, sides: tuple[Table, Table]) -> Iterator[Table]:
    """Yield each side's rows as those of the dataset, so that its checks read them."""
    assert request.context
    dataset, narrowing = request.context.config.datasets[name], request.narrowing.for_tables(*sides)
    for table in sides:
        where = narrowing.on(table, narrowing.time)
        rows = f"(SELECT * FROM {table.relation} WHERE {where}) AS narrowed" if where else table.relation
        yield Table(name, dataset, table.engine, Relation(rows, table.columns, rows, table.inferred))


def shown_size(request: DiffRequest, name: str, sides: tuple[Table, Table], ignored: Collection[str]) -> float:
    """Return how far the sides' counts and totals are apart, as the deploy's will be measured."""
    base, head = _as_dataset(request, name, sides)
    comparer = SqlComparer(base, request.as_of or request.now, request.redacted)
    return largest_share(comparer.compare_built(base, head, ignored)) or 0.0


def add_failing(
    request: DiffRequest, tables: Mapping[str, tuple[Table, Table]], diffs: Mapping[str, TableDiff]
) -> None:
    """Try each dataset's checks. A check that compares two of these datasets reads both on the same side."""
    assert request.context
    sides: list[dict[str, Table]] = [{}, {}]
    for name, both in tables.items():
        sides[0][name], sides[1][name] = _as_dataset(request, name, both)
    for name, diff in diffs.items():
        if diff["status"] != "different":
            diff["fails"] = []
            continue
        try:
            diff["fails"] = newly_failing(request.context, name, diff, sides, request.as_of)
        except Unmeasurable as error:
            diff["notes"].append(f"Its checks could not be tried. {error}")
