"""Finds the columns by which two tables' rows are matched."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

from ebbline.checks.metrics.comparing.columns import ColumnPair, MatchedColumns
from ebbline.checks.metrics.comparing.pairs import selecting
from ebbline.checks.metrics.queries import may_be_key
from ebbline.common.errors import EbblineError, suggest
from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import all_of

SAMPLED_ROWS = 5_000
MOST_COLUMNS, LONGEST_KEY = 12, 4  # that are tried, and that a key may have
MOST_TRIES = 4  # on the whole table
CountRepeats = Callable[[Sequence[ColumnPair], int], int]  # of a key, on one side


def named_key(matched: MatchedColumns, names: Sequence[str]) -> list[ColumnPair]:
    key = []
    for name in names:
        alike = [pair for pair in matched.pairs if name_key(pair.name) == name_key(name)]
        if not alike:
            raise EbblineError(
                f"the key {name!r} is not a column of both sides. {suggest(name, [p.name for p in matched.pairs])}"
            )
        key.append(next((pair for pair in alike if pair.name == name), alike[0]))
    return key


def find_key(
    matched: MatchedColumns, pairs: Sequence[ColumnPair], where: str | None, repeats: CountRepeats
) -> list[ColumnPair]:
    """Return the likeliest columns that are unique in the base. Repeats in the head are a finding."""
    usable = [pair for pair in pairs if _may_identify(pair)]
    usable = sorted(usable, key=lambda pair: not may_be_key(pair.base))[:MOST_COLUMNS]
    if not usable:
        return []
    table = matched.tables[0]
    query = selecting((), [matched.cell(pair, 0) for pair in usable], f"{table.relation} WHERE {all_of(where)}")
    sample = table.engine.fetch(table.engine.limited(query, SAMPLED_ROWS))
    for key in islice(_unique_in(sample, usable, pairs), MOST_TRIES):
        if not repeats(key, 0):
            return key
    return []


def _may_identify(pair: ColumnPair) -> bool:
    return pair.form != "float" and not (pair.base.is_json or pair.base.kind == "number" or pair.base.ambiguity)


def _unique_in(
    sample: Sequence[Sequence[object]], usable: Sequence[ColumnPair], pairs: Sequence[ColumnPair]
) -> Iterator[list[ColumnPair]]:
    """Yield the keys of a sample: one that is named like a key, the first few columns, and then any few labels."""
    places = {pair: place for place, pair in enumerate(usable)}
    named = [[pair] for pair in usable if may_be_key(pair.base)]
    leading = [list(pairs[:size]) for size in range(1, LONGEST_KEY + 1) if all(pair in places for pair in pairs[:size])]
    # A count or an amount that happens to be unique would turn each change of it into another row.
    labels = [pair for pair in usable if pair.form != "exact" or may_be_key(pair.base)]
    others = (list(key) for size in range(1, LONGEST_KEY) for key in combinations(labels, size))
    tried = []
    for candidates in (named, [key for key in leading if key[-1] in labels or len(key) == 1], others, leading):
        for key in candidates:
            if key not in tried and len({tuple(row[places[pair]] for pair in key) for row in sample}) == len(sample):
                tried.append(key)
                yield key
