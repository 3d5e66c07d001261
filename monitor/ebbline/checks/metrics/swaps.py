"""Finds two columns that have changed places, by trying a broken rule with the one in place of the other."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from ebbline.checks.metrics.queries import summarize
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.table import Table

Pair = tuple[str, str]
MOST_PAIRS = 60
LEAST_ROWS = 3
MENDED = 0.95  # of the bad rows


def find_swap(table: Table, bad_rows: str, names: Sequence[str], is_bad_if: Callable[[Pair], str]) -> Pair | None:
    """Return a rule's column and any other, if the bad rows would be good with their values exchanged."""
    own = list({name: table.column(name) for name in names}.values())
    others = [column for column in table.columns if column not in own and not column.ambiguity]
    pairs = [(first, second) for place, first in enumerate(own) for second in own[place + 1 :]]
    pairs += [(first, second) for second in others for first in own]
    alike = [(a.name, b.name) for a, b in pairs if (a.numeric and b.numeric) or (a.temporal and a.kind == b.kind)]
    if not (alike := alike[:MOST_PAIRS]):
        return None
    try:
        rows, *left = summarize(table, f"{table.relation} WHERE {bad_rows}", (count_if(is_bad_if(p)) for p in alike))
    except Unmeasurable:  # Another column may make the rule divide by zero.
        return None
    return alike[left.index(min(left))] if rows >= LEAST_ROWS and min(left) <= (1 - MENDED) * rows else None


def swapped(table: Table, text: str, pair: Pair) -> str:
    """Return a column's name, or a user's SQL, with each of two columns in place of the other."""
    partners = {pair[0]: pair[1], pair[1]: pair[0]}
    if column := table.find(text):
        return partners.get(column.name, text)
    tree = table.sql.parse(text).copy()
    for node in tree.find_all(exp.Column):
        if (column := table.find(node.name)) and column.name in partners:
            node.set("this", exp.to_identifier(partners[column.name], quoted=True))
    return tree.sql(table.sql.name)


def describe_swap(pair: Pair) -> str:
    """Return the sentence that follows a failure's message, after a space."""
    return f" `{pair[0]}` and `{pair[1]}` seem to have changed places."
