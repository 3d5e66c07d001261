"""Asks a table for its totals by segment. The failures of one period share a query where they can."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.profiling.naming import FEW
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import ReadingKey
from ebbline.sources.engines.dialect import all_of, only_if
from ebbline.sources.scanner import Span
from ebbline.sources.table import Table
from ebbline_baselines.segments.terms import HOURS

MOST_CELLS = 20_000  # of one grouping, in one period
MOST_SHARED = 20  # conditions in one query
Dimensions = tuple[str, ...]  # that are grouped by together. Each is a column with few values, or the hour of the day
FetchedNumber = int | float | Decimal | None


class FetchedCell(NamedTuple):
    period: int
    texts: Sequence[str | bytes | None]  # a value of each dimension
    weight: FetchedNumber
    total: FetchedNumber


FetchedCells = dict[Dimensions, list[FetchedCell]]


class SelectedRows(NamedTuple):
    table: Table
    where: str
    periods: tuple[int, ...]
    is_whole: bool = False  # All rows count, in its one period.


def fetch_cells(
    rows: SelectedRows, groupings: Sequence[Dimensions], subject: Subject, totals: Sequence[str]
) -> list[FetchedCells]:
    """Return the cells for each of `totals`, which are of the subject's sort. A grouping with too many gets none."""
    fetched: list[FetchedCells] = [{dimensions: [] for dimensions in groupings} for _ in totals]
    for number, period, weight, *rest in rows.table.engine.fetch(_query(rows, groupings, subject, totals)):
        dimensions = groupings[number]
        texts = rest[len(totals) :][: len(dimensions)]
        for cells, total in zip(fetched, rest, strict=False) if period is not None else ():
            cells[dimensions].append(FetchedCell(int(period), texts, weight, total))
    return fetched


def _query(rows: SelectedRows, groupings: Sequence[Dimensions], subject: Subject, totals: Sequence[str]) -> str:
    table, span = rows.table, (min(rows.periods), max(rows.periods))
    window = None if rows.is_whole else table.time().among(rows.periods)
    names = dict.fromkeys(name for dimensions in groupings for name in dimensions)
    aliases = {name: f"ebbline_{number}" for number, name in enumerate(names)}
    cells = [f"{span[0] if rows.is_whole else table.time().period(*span)} AS ebbline_period"]
    cells += [f"{table.time().hour(*span) if n == HOURS else table.key(n)} AS {aliases[n]}" for n in names]
    if subject.is_condition:
        cells += [f"{only_if('1', condition)} AS ebbline_mark_{n}" for n, condition in enumerate(totals)]
        totals = [f"COUNT(ebbline_mark_{n})" for n in range(len(totals))]
    else:
        cells.insert(0, "*")
    selected = f"SELECT {', '.join(cells)} FROM {table.relation} WHERE {all_of(window, rows.where)}"
    width = max(map(len, groupings))

    def branch(number: int, dimensions: Dimensions) -> str:
        keys = [aliases[name] for name in dimensions]
        padded = [*keys, *["NULL"] * (width - len(keys))]
        values = [f"{total} AS t{n}" for n, total in enumerate(totals)]
        values += [f"{table.sql('exact', table.sql('text', key))} AS v{n}" for n, key in enumerate(padded)]
        size = "COUNT(*) OVER (PARTITION BY ebbline_period)"
        most = FEW if len(keys) == 1 else MOST_CELLS
        return (
            f"SELECT {number} AS d, ebbline_period AS p, {subject.weight} AS n, "
            f"{', '.join(values)}, {size} AS size, {most} AS most "
            f"FROM ebbline_rows GROUP BY ebbline_period, {', '.join(keys)}"
        )

    branches = " UNION ALL ".join(branch(number, dimensions) for number, dimensions in enumerate(groupings))
    columns = ", ".join(["d, p, n", *(f"t{n}" for n in range(len(totals))), *(f"v{n}" for n in range(width))])
    return f"WITH ebbline_rows AS ({selected}) SELECT {columns} FROM ({branches}) AS cells WHERE size <= most"


class SharedCounts:
    """The bad rows of several failures, counted by segment in one scan. Give the failures in the order of search."""

    def __init__(self, failures: Iterable[tuple[Scope, ReadingKey, Subject]] = ()) -> None:
        self._waiting = defaultdict[tuple[Span, ReadingKey, str | None], list[str]](list)
        self._counted = defaultdict[tuple[SelectedRows, str], FetchedCells](dict)
        for scope, key, subject in failures:
            if subject.is_condition and subject.total:
                self._waiting[scope.span, key, subject.where].append(subject.total)

    def cells(
        self, scope: Scope, key: ReadingKey, subject: Subject, rows: SelectedRows, groupings: Sequence[Dimensions]
    ) -> FetchedCells:
        """Return a subject's cells. Those that must be fetched are fetched for the failures after it too."""
        if not subject.is_condition:
            return fetch_cells(rows, groupings, subject, [subject.total])[0]
        counted = self._counted[rows, subject.total]
        if lacking := [dimensions for dimensions in groupings if _taken_from(counted, dimensions) is None]:
            waiting = self._waiting[scope.span, key, subject.where]
            conditions = waiting[waiting.index(subject.total) :] if subject.total in waiting else [subject.total]
            try:
                self._count(rows, lacking, subject, conditions[:MOST_SHARED])
            except Unmeasurable:
                if len(conditions) == 1:
                    raise
                waiting.clear()  # It may be another's condition that fails, or is too slow.
                self._count(rows, lacking, subject, [subject.total])
        return {dimensions: _taken_from(counted, dimensions) or [] for dimensions in groupings}

    def _count(self, rows: SelectedRows, groupings: list[Dimensions], subject: Subject, conditions: list[str]) -> None:
        for condition, cells in zip(conditions, fetch_cells(rows, groupings, subject, conditions), strict=True):
            self._counted[rows, condition] |= cells


def _taken_from(counted: FetchedCells, wanted: Dimensions) -> list[FetchedCell] | None:
    """Return a grouping's cells, if it or a finer one was counted. Cells that then look alike are to be added up."""
    if wanted in counted:
        return counted[wanted]
    for dimensions, cells in counted.items():
        if cells and set(wanted) <= set(dimensions):
            places = list(map(dimensions.index, wanted))
            return [cell._replace(texts=[cell.texts[place] for place in places]) for cell in cells]
    return None
