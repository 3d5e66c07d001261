"""Compares two tables, in their engine if they share one, and reports what differs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache

from ebbline.checks.metrics.comparing.columns import ColumnPair, MatchedColumns, is_single_precision
from ebbline.checks.metrics.comparing.pairs import CellRows, CellRule, count_repeats, pair_rows, selecting
from ebbline.checks.metrics.comparing.ranges import DifferingRanges, HashedSide
from ebbline.checks.metrics.comparing.totals import UNDATED, PeriodTotals, RowSelection, TotalsReader, changed_columns
from ebbline.checks.metrics.past.fingerprints import DUST
from ebbline.common import words
from ebbline.common.words import name_key
from ebbline.evaluation.diff.cells import as_fetched, as_number
from ebbline.evaluation.diff.findings import PairReader
from ebbline.evaluation.diff.keys import find_key, named_key
from ebbline.evaluation.diff.narrowing import time_column
from ebbline.evaluation.diff.report import BothSides, ColumnChange, RowCounts, TableDiff, blank_diff
from ebbline.evaluation.diff.request import DiffRequest
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.engines.duck import FileEngine
from ebbline.sources.table import Table

SINGLE_DUST = 3e-7  # of a float with seven digits
STORED_DUST = 2e-15  # of a decimal that is kept as a float
MOST_DUST = 1e-9  # around zero, where a relative one is of no use
UNSCALED_DUST = 1e-14  # of a decimal whose division is cut off anywhere
STEPS = 4  # that `progress` is told of


def diff_tables(name: str, base: Table, head: Table, request: DiffRequest, progress: Callable[[], None]) -> TableDiff:
    with ExitStack() as scratch:
        return _TableDiffer(base, head, request, scratch).diff(name, progress)


class _TableDiffer:
    def __init__(self, base: Table, head: Table, request: DiffRequest, scratch: ExitStack) -> None:
        self.tables, self.request, self.scratch = (base, head), request, scratch
        self.matched = MatchedColumns(base, head, request.now)
        self.ignored = [pair for pair in self.matched.pairs if name_key(pair.name) in map(name_key, request.ignore)]
        self.time = time_column(self.matched, request.narrowing.time, [*request.ignore, *request.redacted])
        self.wheres = [request.narrowing.condition(self.matched, self.time, side) for side in (0, 1)]
        self.is_in_one_engine = base.engine is head.engine
        self._repeats = cache(self._count_repeats)
        for table in self.tables:
            table.engine.bound_memory()

    def diff(self, name: str, progress: Callable[[], None]) -> TableDiff:
        matched, request = self.matched, self.request
        compared = [pair for pair in matched.pairs if pair not in self.ignored]
        key = named_key(matched, request.key) or find_key(matched, compared, self.wheres[0], self._repeats_of)
        repeats = [self._repeats_of(key, side) if key else 0 for side in (0, 1)]
        progress()
        values = [pair for pair in compared if pair not in key]
        reader = TotalsReader(matched, values, request.redacted, with_prints=not key and self.is_in_one_engine)
        totals = [reader.read(side, RowSelection(self.wheres[side])) for side in (0, 1)]
        before, after = (side.get(UNDATED, PeriodTotals()) for side in totals)
        progress()
        cells = matched.with_unreadable(values) + matched.with_unreadable(key)[len(key) :]
        rows = self._cell_rows(key, cells, [self._cell(pair, before) for pair in cells])
        pairs = PairReader(matched, rows, pair_rows(rows, any(repeats)), key, cells, self.time, request.redacted)
        progress()
        diff = blank_diff(name, "same")
        diff["key"] = [pair.name for pair in key]
        diff["rows"] = counts = RowCounts(base=before.rows, head=after.rows, added=0, removed=0, changed=0)
        changed: dict[str, int | None] = dict(pairs.read_into(diff, request.examples, self.wheres))
        progress()

        sums = {
            n: BothSides(base=as_number(before.sums.get(n, 0)), head=as_number(after.sums.get(n, 0)))
            for n in before.sums | after.sums
        }
        is_moved = bool(counts["added"] or counts["removed"])
        diff["totals"] = {
            n: both for n, both in sums.items() if both["base"] != both["head"] and (is_moved or n in changed)
        }
        if not key and is_moved and before.rows == after.rows:  # Whole rows do not tell which of their values changed.
            changed = dict.fromkeys([*changed_columns(*totals), *diff["totals"]])
        diff["columns"] = self._columns(changed, sums)
        if any(repeats):
            diff["repeated_keys"] = BothSides(base=repeats[0], head=repeats[1])
        diff["ignored"] = [pair.name for pair in self.ignored if pair not in key]
        diff["notes"] = _notes(diff, repeats)
        if is_moved or counts["changed"] or diff["columns"]:
            diff["status"] = "different"
        elif any(self.wheres) and not before.rows:
            return blank_diff(name, "failed", "Neither side has any rows that meet the condition or the period.")
        return diff

    def _rows(self, side: int) -> str:
        return f"{self.tables[side].relation} WHERE {all_of(self.wheres[side])}"

    def _repeats_of(self, key: Sequence[ColumnPair], side: int) -> int:
        return self._repeats(tuple(key), side)

    def _count_repeats(self, key: tuple[ColumnPair, ...], side: int) -> int:
        is_whole = len(key) == 1 and key[0].base.kind == key[0].head.kind == "integer"
        cells = [self.matched.cell(pair, side) for pair in key]
        return count_repeats(self.tables[side].engine, cells, self._rows(side), is_whole)

    def _cell(self, pair: ColumnPair, base: PeriodTotals) -> CellRule:
        if pair.form == "float" and not pair.has_floats:
            return CellRule("float", STORED_DUST)
        if pair.form == "float":
            relative = SINGLE_DUST if is_single_precision(pair, self.tables) else DUST
            return CellRule("float", relative, min(DUST * base.sizes.get(pair.name, 0), MOST_DUST))
        is_unscaled = pair.form == "exact" and any(c.native.lower() in ("numeric", "decimal") for c in pair.sides)
        return CellRule(pair.form, absolute=UNSCALED_DUST if is_unscaled else 0)

    def _cell_rows(self, key: Sequence[ColumnPair], values: Sequence[ColumnPair], cells: list[CellRule]) -> CellRows:
        """Return both sides in one engine. If there is a time column, each row's period is its last cell."""
        cells = [*cells, *[CellRule("exact", is_compared=False)] * bool(self.time)]
        if self.is_in_one_engine:
            base, head = (selecting(*self._selected(key, values, side), self._rows(side)) for side in (0, 1))
            return CellRows(self.tables[0].engine, base, head, len(key), cells)
        ranges = DifferingRanges(*(self._hashed(key, values, side) for side in (0, 1)))
        scratch = self.scratch.enter_context(closing(FileEngine()))
        scratch.bound_memory()
        return ranges.fetch_into(scratch, len(key), cells)

    def _selected(
        self, key: Sequence[ColumnPair], values: Sequence[ColumnPair], side: int
    ) -> tuple[list[str], list[str]]:
        cells = [self.matched.cell(pair, side) for pair in values]
        if self.time:
            dataset = self.tables[side].dataset
            newest = dataset.period_at(self.request.now)
            time = self.tables[side].time(self.time.sides[side].name)
            cells.append(time.period(newest - 10 * dataset.history_periods, newest))
        return [self.matched.cell(pair, side) for pair in key], cells

    def _hashed(self, key: Sequence[ColumnPair], values: Sequence[ColumnPair], side: int) -> HashedSide:
        matched = self.matched
        key_cells, cells = self._selected(key, values, side)
        converters = [as_fetched(pair, is_key=True) for pair in key]
        converters += [as_fetched(pair, is_key=False) for pair in values]
        converters += [as_fetched(None, is_key=True)] * bool(self.time)

        def convert(row: Row) -> Row:
            return tuple(None if cell is None else each(cell) for each, cell in zip(converters, row, strict=True))

        key_texts, texts = ([matched.hashed(pair, side) for pair in pairs] for pairs in (key, values))
        whole_key = key_cells[0] if key and key[0].base.kind == key[0].head.kind == "integer" else None
        return HashedSide(
            self.tables[side], self.wheres[side], key_texts, texts, [*key_cells, *cells], convert, whole_key
        )

    def _columns(self, changed: dict[str, int | None], sums: dict[str, BothSides]) -> list[ColumnChange]:
        columns = [ColumnChange(name=column.name, change="added", changed=None) for column in self.matched.added]
        columns += [ColumnChange(name=column.name, change="removed", changed=None) for column in self.matched.removed]
        for pair in self.matched.pairs:
            if pair.is_retyped or pair.name in changed:
                column = ColumnChange(name=pair.name, change="values", changed=changed.get(pair.name, 0))
                if pair.name in sums:
                    column["sum"] = sums[pair.name]
                if pair.is_retyped:
                    column["change"] = "retyped"
                    column["type"] = BothSides(base=_type_name(pair.base), head=_type_name(pair.head))
                columns.append(column)
        return columns


def _type_name(column: Column) -> str:
    return f"number in {column.currency}" if column.currency else column.native.lower()


def _notes(diff: TableDiff, repeats: Sequence[int]) -> list[str]:
    rows = diff["rows"]
    notes = ["Neither side has any rows."] if rows and not (rows["base"] or rows["head"]) else []
    if any(repeats):
        sides = (
            f"{words.count(count, 'row')} of the {side}"
            for side, count in zip(("base", "head"), repeats, strict=True)
            if count
        )
        notes.append(
            f"The key ({', '.join(diff['key'])}) is not unique: {' and '.join(sides)} repeat an earlier one. "
            "The rows of those keys are compared whole, so they count as added or removed."
        )
    elif not diff["key"] and not notes:
        notes.append("No key was found, so whole rows are compared, and a changed one counts as removed and added.")
    return notes
