"""A column's fingerprint: a few aggregates that change when one of its values does, whatever the order of the rows."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ebbline.checks.metrics.canonical import joined
from ebbline.checks.metrics.queries import may_be_key
from ebbline.common.personal import is_private
from ebbline.common.words import digest, name_key
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import AggregateRow
from ebbline.sources.table import Table

HASH_RANGE = 2**30  # so that the sum over billions of rows fits 64 bits
DUST = 1e-11  # the relative error that the order of a sum of floats can make
LARGEST = "1e100"  # NaN and infinity are not below it, and a sum of smaller numbers cannot overflow
ROW_COLUMNS = 50  # that go into the hash of a whole row
_EXACT = re.compile(r"(?i)decimal|numeric|money|number\(")


class Fingerprint(NamedTuple):
    filled: int
    check: int | float | None  # a sum of hashes; for floats, of logarithms. None where it cannot be compared
    total: float | None = None  # of a number that is neither a key nor personal
    nonzero: int | None = None  # the values behind that total

    def differs_from(self, other: "Fingerprint") -> bool:
        if self.filled != other.filled:
            return True
        if self.check is None or other.check is None:
            return self.has_other_total(other)
        if isinstance(self.check, int):
            return self.check != other.check
        is_alike = math.isclose(self.check, other.check, rel_tol=DUST, abs_tol=DUST * self.filled)
        return not is_alike or self.has_other_total(other)

    def has_other_total(self, other: "Fingerprint") -> bool:
        if self.total is None or other.total is None:
            return False
        # Where positive and negative values cancel, the dust is that of the values and not of their sum.
        typical = 10 ** (self.check / self.filled) if isinstance(self.check, float) and self.filled else 1
        return not math.isclose(self.total, other.total, rel_tol=DUST, abs_tol=DUST * typical * self.filled)

    def share_changed(self, other: "Fingerprint", rows: int) -> float:
        """Estimate the share of the rows that has changed: by the total if there is one, or else at the least."""
        shares = [abs(self.filled - other.filled) / rows]
        if self.total is not None and other.total is not None:
            # Where most values are 0, a large part of the total is still few of the rows.
            in_total = max(self.nonzero or 0, other.nonzero or 0) or rows
            shares.append(
                abs(self.total - other.total) / (max(abs(self.total), abs(other.total)) or 1) * in_total / rows
            )
        elif isinstance(self.check, int) and isinstance(other.check, int):
            shares.append(max(abs(self.check - other.check) / HASH_RANGE, 1) / rows)
        return min(max(shares), 1)


class Fingerprinter:
    """Writes the SQL for a table's fingerprints, and reads its answers."""

    def __init__(self, table: Table, ignore: Collection[str], redacted: Collection[str]) -> None:
        self.table, self.sql, self.redacted = table, table.sql, redacted
        left_out = set(map(name_key, ignore))
        self.columns = [c for c in table.columns if name_key(c.name) not in left_out and not c.ambiguity]
        self.can_hash = self.sql.has("scatter") or self.sql.has("hash")

    def form(self, columns: Sequence[Column]) -> str:
        """Return a digest of all that these columns' hash depends on, apart from their values."""
        types = [(c.name, c.native, bool(c.as_written), self._has_logarithm(c)) for c in columns]
        return digest([self.table.engine.hashes_as, types])

    def _has_logarithm(self, column: Column) -> bool:
        """A personal float is hashed, since a period of one row would give its value away."""
        return is_float(column) and not is_private(column.name, self.redacted)

    def aggregates(self, column: Column, with_check: bool = True) -> dict[str, str]:
        wanted = {"filled": f"COUNT({column.value})"}
        if with_check and self._has_logarithm(column):
            wanted["check"] = f"SUM({self._logarithm(column)})"
        elif with_check and self.can_hash:
            wanted["check"] = f"SUM({self.hash([column])})"
        if column.numeric and not may_be_key(column) and not is_private(column.name, self.redacted):
            wanted |= {"total": f"SUM({self._number(column)})", "nonzero": count_if(f"{column.value} <> 0")}
        return {f"{part} {column.name}": sql for part, sql in wanted.items()}

    def read(self, column: Column, group: AggregateRow) -> Fingerprint:
        filled, check, total, nonzero = (f"{part} {column.name}" for part in Fingerprint._fields)
        number = float if self._has_logarithm(column) else int
        return Fingerprint(
            int(group[filled] or 0),
            number(group[check] or 0) if check in group else None,
            float(group[total] or 0) if total in group else None,
            int(group[nonzero] or 0) if nonzero in group else None,
        )

    def hash(self, columns: Sequence[Column], float_digits: int = 6) -> str:
        """Return SQL for a hash of these cells of a row. A float counts by its leading digits."""
        sql = self.sql
        cells = [self._rounded(c, float_digits) if is_float(c) else self.table.key(c.name) for c in columns]
        if sql.has("scatter"):
            return sql("remainder", sql("scatter", ", ".join(cells)), HASH_RANGE)
        texts = [f"COALESCE({sql('text', cell)}, '(null)')" for cell in cells]
        return sql("remainder", sql("hash", joined(self.table, texts)), HASH_RANGE)

    def _number(self, column: Column) -> str:
        value = f"({column.value} * 1e0)"
        return only_if(value, f"ABS({value}) < {LARGEST}") if column.floating else value

    def _logarithm(self, column: Column) -> str:
        """Unlike a sum, it shows changes that cancel. Unlike a hash, it hardly moves with a float's last digit."""
        return self.sql("log", f"1 + ABS({self._number(column)})")

    def _rounded(self, column: Column, digits: int) -> str:
        # The offset keeps round numbers away from the edge between two steps, over which dust could push them.
        steps = f"SIGN({self._number(column)}) * {self._logarithm(column)} * {10**digits} + 0.137"
        return f"ROUND({steps})"


def is_float(column: Column) -> bool:
    return column.kind == "number" and not _EXACT.search(column.native)
