"""Sets two sides' differing rows next to each other, in the engine that has both.

The result has a row for each key that differs. Rows with a repeated key, or with none, are compared whole, with their
multiplicity. Its columns are:

    k0, k1, ...              the key
    removed, added, changed  numbers of rows
    in_base, in_head         the rows that each side has for the key
    on_both                  1 where both have this very row, but not as often
    b0, h0, d0, b1, ...      each value in the base and in the head, and 1 where they differ
"""

from collections.abc import Sequence
from typing import NamedTuple

from ebbline.checks.metrics.comparing.columns import FINITE, CellForm, rounded
from ebbline.sources.engines.base import Engine

MOST_BITS = 2**30  # in a bitmap of whole keys


class CellRule(NamedTuple):
    """How one of the compared values is told to differ."""

    form: CellForm
    relative: float = 0.0  # the dust of a number
    absolute: float = 0.0
    is_compared: bool = True  # Otherwise it only travels with its row.


class CellRows(NamedTuple):
    """Both sides in one engine. Each query gives the key as k0, k1, ... and the values as c0, c1, ..."""

    engine: Engine
    base: str
    head: str
    key_size: int
    cells: Sequence[CellRule]

    @property
    def keys(self) -> list[str]:
        return [f"k{place}" for place in range(self.key_size)]


def selecting(key: Sequence[str], values: Sequence[str], rows: str) -> str:
    """Return one side's query for `CellRows`. `rows` is what follows FROM."""
    named = [*(f"{sql} AS k{n}" for n, sql in enumerate(key)), *(f"{sql} AS c{n}" for n, sql in enumerate(values))]
    return f"SELECT {', '.join(named) or '1 AS one'} FROM {rows}"


def count_repeats(engine: Engine, key: Sequence[str], rows: str, is_whole_number: bool = False) -> int:
    """Return the number of rows that repeat an earlier key. Nulls are alike."""
    if is_whole_number and engine.sql.has("count_whole"):
        ((count, filled, low, high),) = engine.fetch(
            f"SELECT COUNT(*), COUNT({key[0]}), MIN({key[0]}), MAX({key[0]}) FROM {rows}"
        )
        if filled and high - low < MOST_BITS:
            ((distinct,),) = engine.fetch(f"SELECT {engine.sql('count_whole', key[0], f'{low}, {high}')} FROM {rows}")
            return int(count - distinct - (filled < count))
    keyed = selecting(key, (), rows)
    names = ", ".join(f"k{place}" for place in range(len(key)))
    groups = f"SELECT COUNT(*) AS n FROM ({keyed}) AS keyed GROUP BY {names} HAVING COUNT(*) > 1"
    return int(engine.fetch(f"SELECT SUM(n - 1) FROM ({groups}) AS repeated")[0][0] or 0)


def pair_rows(rows: CellRows, has_repeats: bool) -> str:
    """Return the pairs, as something to select from. An engine that can keeps them, so that they are found once."""
    if not rows.key_size:
        query = _whole_rows(rows)
    elif has_repeats:
        query = f"{_with_flags(rows, _grouped_by_key(rows))} UNION ALL {_whole_rows(rows)}"
    elif rows.engine.sql.has("same"):
        query = _with_flags(rows, _joined(_with_other_hashes(rows)))
    else:
        query = _with_flags(rows, _grouped_by_key(rows))
    return rows.engine.keep(query)


def _both_sides(rows: CellRows) -> str:
    sides = (f"SELECT {n} AS side, s{n}.* FROM ({query}) AS s{n}" for n, query in enumerate((rows.base, rows.head)))
    return f"({' UNION ALL '.join(sides)}) AS sides"


def _grouped_by_key(rows: CellRows) -> str:
    """Pair by grouping, since not every engine has a full join, or one that matches nulls."""
    keys = ", ".join(rows.keys)
    values = (
        f"MAX(CASE WHEN side = {side} THEN c{n} END) AS {name}{n}"
        for n in range(len(rows.cells))
        for side, name in enumerate("bh")
    )
    selected = ", ".join([keys, "SUM(1 - side) AS in_base", "SUM(side) AS in_head", *values])
    return f"SELECT {selected} FROM {_both_sides(rows)} GROUP BY {keys} HAVING SUM(1 - side) < 2 AND SUM(side) < 2"


def _with_other_hashes(rows: CellRows) -> CellRows:
    """Leave out the rows whose hashes agree. To hold only the base's keys and hashes takes far less memory."""
    engine, sql = rows.engine, rows.engine.sql
    # Both sides are cast to one type, since the decimal 1.00 has the hash of the whole number 100.
    types = {column.name: column.native for column in engine.describe(_both_sides(rows), None)}
    cells = (f"CAST(c{n} AS {types[f'c{n}']})" for n, cell in enumerate(rows.cells) if cell.is_compared)
    hashed = sql("scatter", ", ".join(["0", *cells]))
    base = f"(SELECT {', '.join(rows.keys)}, {hashed} AS x FROM ({rows.base}))"
    head = f"(SELECT *, {hashed} AS x FROM ({rows.head}))"  # Its rows only stream past, so they can come along.
    on, values = _on_key(rows), [f"c{n}" for n in range(len(rows.cells))]
    selected = ", ".join([*(f"COALESCE(b.{key}, h.{key}) AS {key}" for key in rows.keys), *values, "h.x AS in_head"])
    kept = engine.keep(
        f"SELECT {selected} FROM {head} AS h FULL JOIN {base} AS b ON {on} WHERE NOT {sql('same', 'b.x', 'h.x')}"
    )
    return rows._replace(
        base=f"SELECT * FROM ({rows.base}) AS b SEMI JOIN {kept} AS h ON {on}",
        head=f"SELECT {', '.join([*rows.keys, *values])} FROM {kept} WHERE in_head IS NOT NULL",
    )


def _on_key(rows: CellRows) -> str:
    return " AND ".join(rows.engine.sql("same", f"b.{key}", f"h.{key}") for key in rows.keys)


def _joined(rows: CellRows) -> str:
    places = range(len(rows.cells))
    selected = [f"COALESCE(b.{key}, h.{key}) AS {key}" for key in rows.keys]
    selected += ["COALESCE(b.one, 0) AS in_base", "COALESCE(h.one, 0) AS in_head"]
    selected += [f"{side}.c{n} AS {side}{n}" for n in places for side in "bh"]
    base, head = (f"(SELECT 1 AS one, * FROM ({query}))" for query in (rows.base, rows.head))
    return f"SELECT {', '.join(selected)} FROM {base} AS b FULL JOIN {head} AS h ON {_on_key(rows)}"


def _with_flags(rows: CellRows, paired: str) -> str:
    places = range(len(rows.cells))
    flags = [
        f"CASE WHEN in_base = in_head THEN {_differs(rows.cells[n], f'b{n}', f'h{n}')} ELSE 0 END AS d{n}"
        for n in places
    ]
    flagged = f"SELECT {', '.join(['paired.*', *flags])} FROM ({paired}) AS paired"
    is_changed = " OR ".join(f"d{n} = 1" for n in places) or "1 = 0"
    counts = ["1 - in_head AS removed", "1 - in_base AS added", "in_base * in_head AS changed"]
    values = (f"b{n}, h{n}, d{n}" for n in places)
    selected = ", ".join([*rows.keys, *counts, "in_base", "in_head", "0 AS on_both", *values])
    return f"SELECT {selected} FROM ({flagged}) AS flagged WHERE in_base <> in_head OR {is_changed}"


def _differs(cell: CellRule, base: str, head: str) -> str:
    if not cell.is_compared:
        return "0"
    dust = ""
    if cell.relative or cell.absolute:
        most = f"{cell.relative / 2:e} * (ABS({base}) + ABS({head})) + {cell.absolute:e}"
        are_finite = f"ABS({base}) < {FINITE} AND ABS({head}) < {FINITE}"
        dust = f" WHEN {are_finite} THEN CASE WHEN ABS({base} - {head}) <= {most} THEN 0 ELSE 1 END"
        dust += f" WHEN {base} <> {base} AND {head} <> {head} THEN 0"  # NaN, where it does not equal itself
    return f"CASE WHEN {base} = {head} OR ({base} IS NULL AND {head} IS NULL) THEN 0{dust} ELSE 1 END"


def _whole_rows(rows: CellRows) -> str:
    """Count each distinct row on both sides. With a key, keep only the rows of keys that repeat."""
    places = range(len(rows.cells))
    groups = [*rows.keys, *(sql for n in places for sql in _grouping(rows, n))]
    selected = [*rows.keys, "SUM(1 - side) AS nb", "SUM(side) AS nh", *(f"MAX(c{n}) AS v{n}" for n in places)]
    counted = f"SELECT {', '.join(selected)} FROM {_both_sides(rows)}{' GROUP BY ' * bool(groups)}{', '.join(groups)}"
    per_key = "SUM({}) OVER (PARTITION BY " + ", ".join(rows.keys) + ")" if rows.key_size else "{}"
    sized = f"SELECT counted.*, {per_key.format('nb')} AS kb, {per_key.format('nh')} AS kh FROM ({counted}) AS counted"
    counts = [
        "CASE WHEN nb > nh THEN nb - nh ELSE 0 END AS removed",
        "CASE WHEN nh > nb THEN nh - nb ELSE 0 END AS added",
        "0 AS changed, kb AS in_base, kh AS in_head",
        "CASE WHEN nb > 0 AND nh > 0 THEN 1 ELSE 0 END AS on_both",
    ]
    values = (
        f"CASE WHEN nb > nh THEN v{n} END AS b{n}, CASE WHEN nh > nb THEN v{n} END AS h{n}, 0 AS d{n}" for n in places
    )
    repeats = " AND (kb > 1 OR kh > 1)" if rows.key_size else ""
    return f"SELECT {', '.join([*rows.keys, *counts, *values])} FROM ({sized}) AS sized WHERE nb <> nh{repeats}"


def _grouping(rows: CellRows, place: int) -> list[str]:
    cell, name = rows.cells[place], f"c{place}"
    if not cell.is_compared:
        return []
    if cell.form != "float":
        return [name]
    value = f"CASE WHEN ABS({name}) <= {cell.absolute:e} THEN 0 ELSE {name} END"
    steps = rounded(rows.engine.sql.clause("log", value), value)
    # Floats of seven digits are grouped by their first five.
    coarse = f"ROUND(({steps}) / 1e4 + 0.137)" if cell.relative > 1e-9 else steps
    return [coarse, f"CASE WHEN ABS({name}) < {FINITE} THEN 0 ELSE {name} END"]
