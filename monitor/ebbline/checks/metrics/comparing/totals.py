"""Sums up one side of a comparison: its rows and each column's total and fingerprint, by period."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from ebbline.checks.metrics.comparing.columns import ColumnPair, MatchedColumns
from ebbline.checks.metrics.past.fingerprints import LARGEST, ROW_COLUMNS, Fingerprint, Fingerprinter
from ebbline.checks.metrics.queries import may_be_key
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import exact
from ebbline.sources.engines.base import Relation
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of, only_if
from ebbline.sources.scanner import MAX_AGGREGATES
from ebbline.sources.table import Table

UNDATED = -1  # in place of a period: all other rows
WHOLE_ROWS = ""  # in place of a column: a hash of each row
AGGREGATES_A_COLUMN = 6


class RowSelection(NamedTuple):
    where: str | None = None
    period: str | None = None  # SQL for each row's period


@dataclass
class PeriodTotals:
    rows: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)  # by column, of numbers that are neither keys nor personal
    sizes: dict[str, float] = field(default_factory=dict)  # the mean size of each column of floats
    prints: dict[str, Fingerprint] = field(default_factory=dict)


SideTotals = dict[int, PeriodTotals]


class TotalsReader:
    """Reads either side. Fingerprints cost a hash of every cell, and can be compared only within one engine."""

    def __init__(
        self, matched: MatchedColumns, pairs: Sequence[ColumnPair], redacted: Collection[str], with_prints: bool
    ) -> None:
        self.matched, self.pairs, self.redacted, self.with_prints = matched, pairs, redacted, with_prints

    def read(self, side: int, rows: RowSelection) -> SideTotals:
        try:
            return self._read(side, rows, "")
        except Unmeasurable as error:
            if "overflow" not in str(error).lower():
                raise
            return self._read(side, rows, " * 1e0")

    def _read(self, side: int, rows: RowSelection, widened: str) -> SideTotals:
        own = self.matched.tables[side]
        table = Table(
            own.name, own.dataset, own.engine, Relation(own.relation, [_hashable(p, side) for p in self.pairs], "")
        )
        prints, totals = Fingerprinter(table, (), self.redacted), SideTotals()
        step = MAX_AGGREGATES // AGGREGATES_A_COLUMN
        for start in range(0, max(len(self.pairs), 1), step):
            aggregates = {"rows": "COUNT(*)"}
            for pair in self.pairs[start : start + step]:
                aggregates |= self._sums(pair, side, widened)
            hashed = [c for c in table.columns[start : start + step] if self.with_prints and not c.ambiguity]
            for column in hashed:
                aggregates |= prints.aggregates(column)
            if prints.can_hash and len(hashed) > 1 and not start:
                aggregates[WHOLE_ROWS] = f"SUM({prints.hash(hashed[:ROW_COLUMNS], float_digits=3)})"
            for period, *values in table.engine.fetch(_query(table, aggregates.values(), rows)):
                group = dict(zip(aggregates, values, strict=True))
                if count := int(group["rows"]):
                    entry = totals.setdefault(int(period), PeriodTotals(count))
                    entry.sums |= {key[4:]: exact(it or 0) for key, it in group.items() if key.startswith("sum ")}
                    entry.sizes |= {key[5:]: float(it or 0) for key, it in group.items() if key.startswith("size ")}
                    entry.prints |= {column.name: prints.read(column, group) for column in hashed}
                    entry.prints |= (
                        {WHOLE_ROWS: Fingerprint(count, int(group[WHOLE_ROWS]))} if WHOLE_ROWS in group else {}
                    )
        return totals

    def _sums(self, pair: ColumnPair, side: int, widened: str) -> dict[str, str]:
        if pair.form not in ("exact", "float"):
            return {}
        cell, aggregates = self.matched.cell(pair, side), {}
        if pair.form == "float" or pair.base.floating or pair.head.floating:
            cell = only_if(cell, f"ABS({cell}) < {LARGEST}")
            aggregates[f"size {pair.name}"] = f"AVG(ABS({cell}))"
        if not (may_be_key(pair.head) or pair.is_private(self.redacted)):
            aggregates[f"sum {pair.name}"] = f"SUM({cell}{widened})"
        return aggregates


def _hashable(pair: ColumnPair, side: int) -> Column:
    """Return a side's column under the pair's name. Equal numbers of two types hash apart, unless as floats."""
    column = replace(pair.sides[side], name=pair.name)
    has_no_scale = column.native.lower() in ("numeric", "decimal")  # The same sum may then end in other digits.
    if pair.base.numeric and pair.head.numeric and (pair.base.native != pair.head.native or has_no_scale):
        return replace(column, kind="number", native="double")
    return column


def _query(table: Table, aggregates: Collection[str], rows: RowSelection) -> str:
    listed, where = ", ".join(aggregates), all_of(rows.where)
    if not rows.period:
        return f"SELECT {UNDATED}, {listed} FROM {table.relation} WHERE {where}"
    selected = f"(SELECT * FROM {table.relation} WHERE {where}) AS selected"
    dated = f"(SELECT selected.*, {rows.period} AS ebbline_period FROM {selected}) AS dated"
    return f"SELECT ebbline_period, {listed} FROM {dated} GROUP BY ebbline_period"


def changed_columns(before: SideTotals, after: SideTotals) -> dict[str, list[int]]:
    """Return the periods in which each column's fingerprint differs, among those that have as many rows."""
    changed: dict[str, list[int]] = {}
    for period in sorted(before.keys() & after.keys()):
        old, new = before[period], after[period]
        for name in new.prints if old.rows == new.rows else ():
            if name in old.prints and new.prints[name].differs_from(old.prints[name]):
                changed.setdefault(name, []).append(period)
    if len(changed) > 1:  # Any changed column changes the rows' hash too.
        changed.pop(WHOLE_ROWS, None)
    return changed
