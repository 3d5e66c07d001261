"""Reads a subject's totals by segment, for a period and for what it is compared with."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.causes.cells import Dimensions, FetchedCells, SelectedRows, SharedCounts, fetch_cells
from ebbline.checks.metrics.profiling.counting import LONGEST_VALUE
from ebbline.checks.metrics.profiling.naming import FEW
from ebbline.checks.metrics.profiling.traits import VERSION_NAME
from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import is_personal_column, is_personal_value
from ebbline.common.readings import ReadingKey
from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table
from ebbline_baselines.periods import Grain
from ebbline_baselines.segments.terms import HOURS, UNNAMED, Breakdown, CellTotal, CellTotals

TotalsByPeriod = dict[int, dict[tuple[Hashable, ...], CellTotal]]


class Peers(NamedTuple):
    """The earlier periods that a period is compared with, and how they looked when they were as young."""

    periods: Sequence[int]
    maturity: float = 1.0  # the share of their totals that they had
    mixes: Mapping[str, Mapping[Hashable, float]] = {}  # of the columns that depend on age; empty where not known


class BreakdownReader:
    def __init__(self, scope: Scope, key: ReadingKey, subject: Subject, peers: Peers, shared: SharedCounts) -> None:
        self.scope, self.table, self.subject, self.peers = scope, scope.table, subject, peers
        self.period, self.slice = key
        self.shared = shared
        self.other = scope.session.table(subject.against) if subject.against else None

    def usable(self, names: Sequence[str]) -> list[str]:
        """Return those of the dimensions that can say something of this subject."""
        left_out = set(map(name_key, [*self.subject.left_out, *json.loads(self.slice or "{}")]))
        tables = [self.table, *filter(None, [self.other])]
        return [
            name
            for name in dict.fromkeys(names)
            if all(self._has_hours(table) if name == HOURS else table.find(name) for table in tables)
            if name == HOURS or name_key(name) not in left_out
        ]

    def _has_hours(self, table: Table) -> bool:
        if self.scope.span.with_changes or self.subject.of_whole_table:
            return False
        return table.dataset.period is Grain.DAY and bool(table.dataset.time) and not table.time().dates_only

    def read(self, groupings: Sequence[Dimensions]) -> list[Breakdown]:
        """Return a breakdown for each grouping that has something to compare. Each table is asked once."""
        scope, subject = self.scope, self.subject
        where = self._selected(self.table, subject.where)
        window = scope.window(self.table, self.period)
        if scope.span.with_changes:
            where = all_of(where, window)
        rows = SelectedRows(self.table, where, (self.period,), is_whole=not window or scope.span.with_changes)
        cells = self.shared.cells(scope, (self.period, self.slice), subject, rows, groupings)
        present = self._totals(self.table, cells)
        earlier = self._usual_totals(where, groupings)
        breakdowns = []
        for dimensions in groupings:
            now = present[dimensions].get(self.period)
            before: list[CellTotals] = list(earlier.get(dimensions, {}).values())
            if before and not self.other:
                before = self._at_one_age(dimensions, before)
            elif now and subject.kind == "share" and subject.has_history:
                rate = subject.cause["expected"] or 0
                before = [{cell: CellTotal(each.weight, rate * each.weight) for cell, each in now.items()}]
            if now and (before or (subject.kind == "share" and not subject.has_history)):
                breakdowns.append(_with_few_values(Breakdown(dimensions, now, before, is_exact=bool(self.other))))
        return [breakdown for breakdown in breakdowns if breakdown.dimensions]

    def _selected(self, table: Table, where: str | None) -> str:
        return all_of(table.condition(where), table.in_slice(self.slice))

    def _usual_totals(self, where: str, groupings: Sequence[Dimensions]) -> Mapping[Dimensions, TotalsByPeriod]:
        subject, other = self.subject, self.other
        if other:
            where = self._selected(other, subject.against_where)
            rows = SelectedRows(other, where, (self.period,), is_whole=not other.dataset.time)
            return self._totals(other, *fetch_cells(rows, groupings, subject, [subject.against_total or subject.total]))
        if subject.has_history and self.peers.periods:
            with suppress(Unmeasurable):  # a gate's candidate is compared with the dataset's own table, if it has one
                rows = SelectedRows(self.scope.session.table(self.table.name), where, tuple(self.peers.periods))
                return self._totals(rows.table, *fetch_cells(rows, groupings, subject, [subject.total]))
        return {}

    def _at_one_age(self, dimensions: Dimensions, before: Sequence[CellTotals]) -> list[CellTotals]:
        """Make the earlier periods look as they did at this one's age. Return none where that is not known."""
        subject, peers = self.subject, self.peers
        share = peers.maturity if subject.kind in ("rows", "sum") else 1
        if (mix := peers.mixes.get(dimensions[0])) is None:  # A column that depends on age is grouped by alone.
            return [{cell: each._replace(total=each.total * share) for cell, each in then.items()} for then in before]
        if not mix or subject.kind != "rows" or subject.where or self.slice:
            return []
        sizes = (share * sum(each.weight for each in then.values()) for then in before)
        return [{(value,): CellTotal(rows * part, rows * part) for value, part in mix.items()} for rows in sizes]

    def _totals(self, table: Table, fetched: FetchedCells) -> Mapping[Dimensions, TotalsByPeriod]:
        """Return the totals by grouping, period and cell, with the values as they may be named."""
        totals: dict[Dimensions, TotalsByPeriod] = defaultdict(lambda: defaultdict(dict))
        values: dict[tuple[str, str | bytes | None], Hashable] = {}
        for dimensions in fetched:
            for period, texts, rows, amount in fetched[dimensions]:
                if not math.isfinite(amount or 0) or not math.isfinite(rows or 0):
                    continue
                named = list(zip(dimensions, texts, strict=True))
                values |= {pair: self._value(table, *pair) for pair in named if pair not in values}
                weight, found = float(rows or 0), float(amount or 0)
                if self.subject.kind == "mean" and not self.subject.adds_up:
                    weight, found = weight * (amount is not None), found * weight
                cells, cell = totals[dimensions][period], tuple(values[pair] for pair in named)
                so_far = cells.get(cell, CellTotal(0, 0))
                cells[cell] = CellTotal(so_far.weight + weight, so_far.total + found)
        return totals

    def _value(self, table: Table, name: str, text: str | bytes | None) -> Hashable:
        """Hide long and personal values. A personal column has a search of its own, which masks what it finds."""
        if name == HOURS:
            return int(text or 0)
        value = table.from_text(name, text)
        is_harmless = name in self.subject.segments or VERSION_NAME.search(name) or not is_personal_value(value)
        return value if len(str(value)) <= LONGEST_VALUE and (is_harmless or is_personal_column(name)) else UNNAMED


def _with_few_values(breakdown: Breakdown) -> Breakdown:
    """Hide the values of a column that has many after all. If no column is left, return no dimensions."""
    periods = [breakdown.now, *breakdown.before]
    counts = [len(set(values)) for values in zip(*(cell for period in periods for cell in period), strict=True)]
    if not any(1 < count <= FEW for count in counts):
        return breakdown._replace(dimensions=())
    if max(counts) <= FEW:
        return breakdown

    def merged(period: CellTotals) -> CellTotals:
        cells: dict[tuple[Hashable, ...], CellTotal] = defaultdict(lambda: CellTotal(0, 0))
        for cell, each in period.items():
            key = tuple(value if count <= FEW else UNNAMED for value, count in zip(cell, counts, strict=True))
            cells[key] = CellTotal(cells[key].weight + each.weight, cells[key].total + each.total)
        return dict(cells)

    return breakdown._replace(now=merged(breakdown.now), before=list(map(merged, breakdown.before)))
