"""Reads the paired rows of a diff: how many differ, in which columns, periods and segments, and a few of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from ebbline.checks.metrics.comparing.columns import ColumnPair, MatchedColumns
from ebbline.checks.metrics.comparing.pairs import CellRows
from ebbline.common.readings import Cause
from ebbline.evaluation.diff.cells import shown
from ebbline.evaluation.diff.report import ExampleRow, PeriodCounts, RowCounts, Shown, TableDiff
from ebbline.evaluation.diff.segments import CellCounts, Suspects, causes_among, suspects_in
from ebbline.sources.engines.base import Engine, Row
from ebbline.sources.engines.dialect import Dialect, all_of, count_if
from ebbline.sources.table import plain_value

SAMPLED_PAIRS = 600  # of each kind
MOST_PERIODS = 400  # the newest, in a report
KINDS = ("changed", "added", "removed")


@dataclass
class PairReader:
    matched: MatchedColumns
    rows: CellRows
    pairs: str  # what follows FROM
    key: Sequence[ColumnPair]
    cells: Sequence[ColumnPair]
    time: ColumnPair | None
    redacted: Collection[str]

    def read_into(self, diff: TableDiff, examples: int, wheres: Sequence[str | None]) -> Counter[str]:
        """Fill in a diff that has each side's number of rows, and return the changed rows of each column."""
        counts, sample = diff["rows"], self._sample(max(SAMPLED_PAIRS, examples))
        assert counts
        if examples:
            diff["examples"] = self._examples(sample, examples)
        if not sample:
            return Counter()
        by_column = self._count(counts, diff["periods"])
        # Added rows are weighed against the head's, since the base may have none of their kind.
        side = int(counts["added"] > counts["removed"] + counts["changed"])
        if suspects := self._suspects(sample):
            diff["causes"] = self._causes(suspects, side, wheres[side], max(counts["head" if side else "base"], 1))
        return by_column

    def _sample(self, size: int) -> list[Row]:
        """Return the first pairs of each kind: the kind, the key, and for each cell both values and their flag."""
        places = range(len(self.cells))
        kind = "CASE WHEN changed > 0 THEN 0 WHEN added > 0 THEN 1 ELSE 2 END"
        selected = ", ".join([*self.rows.keys, *(f"b{n}, h{n}, d{n}" for n in places)]) or "added"
        order = ", ".join(self.rows.keys or [f"{side}{n}" for n in places[:3] for side in "bh"]) or "added"
        engine = self.rows.engine
        if engine.keeps_results:  # Three short lists cost less than numbering every pair.
            queries = (
                f"SELECT {n}, {selected} FROM {self.pairs} WHERE {name} > 0 ORDER BY {order}"
                for n, name in enumerate(KINDS)
            )
            return [row for query in queries for row in engine.fetch(engine.limited(query, size))]
        number = f"ROW_NUMBER() OVER (PARTITION BY {kind} ORDER BY {order})"
        numbered = f"SELECT {kind} AS kind, {selected}, {number} AS n FROM {self.pairs}"
        return engine.fetch(f"SELECT kind, {selected} FROM ({numbered}) AS numbered WHERE n <= {size} ORDER BY kind, n")

    def _cell(self, row: Row, place: int, side: int) -> object:
        return row[1 + len(self.key) + 3 * place + side]

    def _suspects(self, sample: Sequence[Row]) -> Suspects:
        """A place below zero is of the key, whose parts may be segments too."""
        columns: dict[int, Sequence[object]] = {}
        for place, pair in [*enumerate(self.cells), *enumerate(self.key, -len(self.key))]:
            is_label = pair.form in ("text", "flag") or (pair.form == "exact" and pair.base.kind == "integer")
            if not is_label or pair.base.is_json or pair.is_private(self.redacted):
                continue
            if place >= 0:
                columns[place] = [plain_value(self._cell(row, place, int(row[0] == 1))) for row in sample]
            elif len(self.key) > 1:
                columns[place] = [plain_value(row[1 + len(self.key) + place]) for row in sample]
        return suspects_in(columns)

    def _count(self, rows: RowCounts, periods: list[PeriodCounts]) -> Counter[str]:
        """Fill in the exact counts, and return those of the columns."""
        size = len(self.cells)
        aggregates = ["SUM(added)", "SUM(removed)", "SUM(changed)"]
        names = list(dict.fromkeys(pair.name for pair in self.cells))
        for name in names:
            flags = " OR ".join(f"d{n} = 1" for n, pair in enumerate(self.cells) if pair.name == name)
            aggregates.append(count_if(flags))
        period = f"COALESCE(h{size}, b{size})"
        query = f"SELECT {period if self.time else 'NULL'}, {', '.join(aggregates)} FROM {self.pairs}"
        groups = self.rows.engine.fetch(f"{query} GROUP BY {period}" if self.time else query)
        totals = [sum(int(cell or 0) for cell in column) for column in list(zip(*groups, strict=True))[1:]]
        rows["added"], rows["removed"], rows["changed"] = totals[:3]
        dated = sorted(
            (int(Decimal(str(period))), *map(int, counts[:3])) for period, *counts in groups if period is not None
        )
        for number, added, removed, changed in dated[-MOST_PERIODS:]:
            with suppress(OverflowError, ValueError):  # infinity
                label = self.matched.tables[0].dataset.period.label(number)
                periods.append(PeriodCounts(period=label, added=added, removed=removed, changed=changed))
        return +Counter(dict(zip(names, totals[3:], strict=True)))

    def _causes(self, suspects: Suspects, side: int, where: str | None, all_rows: int) -> list[Cause]:
        """Group the differing rows, and all rows of one side, by the suspects."""
        table = self.matched.tables[side]
        of_pairs, of_table, values = [], [], {}
        for place, listed in suspects.items():
            pair = self.key[place] if place < 0 else self.cells[place]
            cell = f"k{len(self.key) + place}" if place < 0 else f"CASE WHEN added > 0 THEN h{place} ELSE b{place} END"
            literals = [value if pair.form == "text" or value is None else int(str(value)) for value in listed]
            of_pairs.append(_numbered(self.rows.engine.sql, cell, listed))
            of_table.append(_numbered(table.sql, self.matched.cell(pair, side), literals))
            values[pair.name] = [shown(pair, value, self.redacted) for value in listed]
        differing = _grouped(self.rows.engine, of_pairs, "added + removed + changed", self.pairs)
        rows = _grouped(table.engine, of_table, "1", f"{table.relation} WHERE {all_of(where)}")
        return causes_among(values, differing, rows, all_rows)

    def _examples(self, sample: Sequence[Row], most: int) -> list[ExampleRow]:
        """Take the kinds in turn."""
        turns, seen = [], Counter[int]()
        for row in sample:
            turns.append((seen[row[0]], row[0], row))
            seen[row[0]] += 1
        chosen = sorted(sorted(turns, key=lambda turn: turn[:2])[:most], key=lambda turn: turn[1])
        return [self._example(row) for _, _, row in chosen]

    def _example(self, row: Row) -> ExampleRow:
        def side(number: int) -> dict[str, Shown]:
            cells: dict[str, Shown] = {}
            for place, pair in enumerate(self.cells):
                cell = self._cell(row, place, number)
                if (row[0] or self._cell(row, place, 2)) and (pair.name not in cells or cell is not None):
                    cells[pair.name] = shown(pair, cell, self.redacted)
            return cells

        key = {pair.name: shown(pair, cell, self.redacted) for pair, cell in zip(self.key, row[1:], strict=False)}
        if row[0] == 0:
            return ExampleRow(change="changed", key=key, base=side(0), head=side(1))
        if row[0] == 1:
            return ExampleRow(change="added", key=key, base=None, head=side(1))
        return ExampleRow(change="removed", key=key, base=side(0), head=None)


def _equals(sql: Dialect, cell: str, value: object) -> str:
    return f"{cell} IS NULL" if value is None else f"{cell} = {sql.literal(value)}"


def _numbered(sql: Dialect, cell: str, values: Sequence[object]) -> str:
    cases = " ".join(f"WHEN {_equals(sql, cell, value)} THEN {number}" for number, value in enumerate(values))
    return f"CASE {cases} ELSE -1 END"


def _grouped(engine: Engine, keys: Sequence[str], count: str, rows: str) -> CellCounts:
    """Sum `count` for each combination of the keys. `rows` is what follows FROM."""
    names = ", ".join(f"s{place}" for place in range(len(keys)))
    keyed = f"SELECT {', '.join(f'{key} AS s{place}' for place, key in enumerate(keys))}, {count} AS n FROM {rows}"
    groups = engine.fetch(f"SELECT SUM(n), {names} FROM ({keyed}) AS keyed GROUP BY {names}")
    return {tuple(map(int, cell)): int(total) for total, *cell in groups}
