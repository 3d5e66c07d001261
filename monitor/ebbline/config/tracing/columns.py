"""Joins the lineage of each dataset's SQL into one between the datasets' columns."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from ebbline.common.words import name_key
from ebbline.sources.statements.columns import KnownTable, QueryLineage, follow_columns
from ebbline.sources.statements.run_values import run_values
from ebbline.sources.statements.versions import Statement
from ebbline_router.columns import ColumnLineage, Feed
from ebbline_router.lineage import Lineage

KEPT_STATEMENTS = 4096


class TableFacts(NamedTuple):
    spellings: Sequence[str]  # by which SQL may name it, in lower case
    columns: Sequence[str]  # empty if they are not known
    time: str | None


class _Followed(NamedTuple):
    query: QueryLineage | None
    feeds: dict[str, Feed]  # by parent


@lru_cache(maxsize=KEPT_STATEMENTS)  # A server is asked about the same ones on every page.
def _follow(statement: Statement, known: tuple[KnownTable, ...], time: str | None) -> _Followed:
    filled_in = run_values(statement.compiled, statement.at, statement.template)
    of_the_run = sorted((value.text for value in filled_in if value.names_its_run), key=len, reverse=True)
    query = follow_columns(statement.compiled, statement.dialect, known, of_the_run)
    # A parent that the SQL does not name is read through a table that nobody watches. One that it names may be too.
    if not query or query.has_unknown_tables:
        return _Followed(query, {})
    return _Followed(query, {parent: _feed(query, parent, name_key(time or "")) for parent in query.tables})


def _feed(query: QueryLineage, parent: str, time: str) -> Feed:
    targets: Mapping[str, set[str]] = defaultdict(set)
    for column, sources in query.made_from.items():
        for source in (each for each in sources if each.table == parent):
            targets[source.column].add(column)
    decisive = {source.column for source in query.decisive if source.table == parent}
    return Feed(dict(targets), decisive | {column for column, made in targets.items() if time in made})


class SqlLineage:
    """Parses a table's SQL when it is first asked about."""

    def __init__(
        self,
        tables: Lineage,
        statements_of: Callable[[str], Sequence[Statement]],
        facts_of: Callable[[str], TableFacts],
    ) -> None:
        self.tables, self.statements_of, self.facts_of = tables, statements_of, cache(facts_of)
        self._followed = cache(self._read)
        self.columns = ColumnLineage(tables, lambda parent, child: self._followed(child).feeds.get(parent))

    def of(self, name: str) -> QueryLineage | None:
        """Return the lineage of a table's SQL. With several writers, no one statement tells it."""
        return self._followed(name).query

    def _read(self, name: str) -> _Followed:
        statements = self.statements_of(name)
        if len(statements) != 1 or not statements[0].compiled:
            return _Followed(None, {})
        facts = {each: self.facts_of(each) for each in (name, *self.tables.parents.get(name, ()))}
        known = (KnownTable(each, tuple(its.spellings), tuple(its.columns)) for each, its in facts.items())
        return _follow(statements[0], tuple(known), facts[name].time)

    def stamp(self, name: str, column: str) -> str | None:
        """Return a column's SQL if it holds only the time or the id of a build: of this table, or of one upstream."""
        if not (query := self.of(name)):
            return None
        copied = query.copies.get(name_key(column))
        return self.stamp(*copied) if copied and copied.table != name else query.stamps.get(name_key(column))
