"""Turns a model's statement into a query that can be run again, with nothing written."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.dialect import stored_tables
from ebbline.sources.statements.columns import KnownTable, find_table, listed_columns
from ebbline.sources.statements.versions import Statement, query_of


class Rerun(NamedTuple):
    sql: str
    own_filters: list[str]  # the conditions on its own table, which were left out


def rerun_of(sql: str, statement: Statement, own: KnownTable, earlier_rows: str | None) -> Rerun:
    """Return a query for all that a statement builds. `earlier_rows` selects its own table as it was before."""
    dialect = statement.dialect or None
    if not (query := query_of(sql, statement.dialect)):
        raise Unmeasurable("invalid_sql", "It is not a single query that can be read.")
    is_whole_text, names = query.parent is None, listed_columns(query)
    as_parsed = query.copy()
    filters = _drop_own_filters(query, own) if statement.is_incremental else []
    for table in stored_tables(query):
        if statement.is_incremental and earlier_rows and find_table(table, [own]):
            table.replace(exp.maybe_parse(earlier_rows, dialect=dialect).subquery(table.alias_or_name))
        elif statement.schema and not table.db:
            table.set("db", exp.to_identifier(statement.schema, quoted=True))
    if names and names != query.named_selects:
        columns = [exp.to_identifier(name, quoted=True) for name in names]
        alias = exp.TableAlias(this=exp.to_identifier("ebbline_named"), columns=columns)
        named = exp.CTE(this=query.copy(), alias=alias)
        query = exp.select("*").from_("ebbline_named")
        query.set("with_", exp.With(expressions=[named]))
    # The author's own text is safer than a translation of it.
    return Rerun(sql if is_whole_text and query == as_parsed else query.sql(dialect), filters)


def _drop_own_filters(query: exp.Query, own: KnownTable) -> list[str]:
    """Take out the conditions by which an incremental model skips the rows that it already has."""
    dropped = []
    for where in list(query.find_all(exp.Where)):
        for condition in list(_conjuncts(where.this)):
            if any(find_table(table, [own]) for table in stored_tables(condition)):
                dropped.append(condition.sql(normalize=True, comments=False))
                condition.replace(exp.condition("1 = 1"))
    return dropped


def _conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(inner := condition.unnest(), exp.And):
        yield from _conjuncts(inner.left)
        yield from _conjuncts(inner.right)
    else:
        yield condition
