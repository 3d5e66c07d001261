"""Counts the rows whose value is not the one that their key usually has."""

import math
from dataclasses import replace
from datetime import timedelta

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.canonical import has_key
from ebbline.checks.row_check import BadRows, RowCheck
from ebbline.common.readings import Reading, Readings, share_of
from ebbline.common.settings.values import write_duration
from ebbline.sources.engines.dialect import all_of

IS_UNUSUAL = "earlier < most OR (most = 0 AND place > 1)"
PARTS = 2  # look-backs' worth of periods that are read at once, so that a long catch-up follows slow change


class DependencyMetric(BadRows):
    """A key's usual value is its commonest in the good periods before. For a new key, it is that in the period."""

    identity_keys = ("columns", "of")

    def __init__(self, check: RowCheck, decided: str, look_back: timedelta) -> None:
        super().__init__(check)
        self.decided, self.look_back = decided, look_back

    def identity(self) -> dict[str, object]:
        return super().identity() | {"look_back": write_duration(self.look_back)}

    def _periods_back(self, scope: Scope) -> int:
        return math.ceil(self.look_back / scope.table.dataset.period.nominal)

    def _ranked_pairs(self, scope: Scope, first: int, last: int) -> str:
        """Return each period's rows for each key and value, with how common the value is for the key."""
        table, names = scope.table, (*self.columns, self.decided)
        before = range(first - 1, first - 1 - self._periods_back(scope) - len(scope.bad_periods), -1)
        trusted = [period for period in before if period not in scope.bad_periods][: self._periods_back(scope)]
        is_trusted = f"p IN ({', '.join(map(str, trusted))})"
        time, keys = table.time(), ", ".join(f"k{place}" for place in range(len(self.columns)))
        cells = [f"{table.key(name)} AS k{place}" for place, name in enumerate(self.columns)]
        cells += [f"{table.key(self.decided)} AS v", f"{time.period(trusted[-1], last)} AS p"]
        where = all_of(time.between(trusted[-1], last), table.condition(self.where), *has_key(table, names))
        rows = f"SELECT {', '.join(cells)} FROM {table.relation} WHERE {where}"
        pairs = f"SELECT {keys}, v, p, COUNT(*) AS n FROM ({rows}) AS keyed GROUP BY {keys}, v, p"
        earlier = f"SUM(CASE WHEN {is_trusted} THEN n ELSE 0 END) OVER (PARTITION BY {keys}, v) AS earlier"
        place = f"ROW_NUMBER() OVER (PARTITION BY {keys}, p ORDER BY n DESC, v) AS place"
        weighted = f"SELECT {keys}, v, p, n, {earlier}, {place} FROM ({pairs}) AS pairs"
        most = f"MAX(earlier) OVER (PARTITION BY {keys}) AS most"
        ranked = f"SELECT {keys}, v, p, n, earlier, place, {most} FROM ({weighted}) AS weighted"
        return f"({ranked}) AS ranked WHERE p >= {first}"

    def measure(self, scope: Scope) -> Readings:
        recent, step = scope.recent, PARTS * self._periods_back(scope)
        readings: Readings = {}
        for first in range(recent.first, recent.last + 1, step):
            pairs = self._ranked_pairs(scope, first, min(first + step - 1, recent.last))
            counts = f"SUM(n), SUM(CASE WHEN {IS_UNUSUAL} THEN n ELSE 0 END), MAX(n)"
            groups = scope.table.engine.fetch(f"SELECT p, {counts} FROM {pairs} GROUP BY p")
            for period, rows, bad, most in groups:
                readings[int(period), ""] = share_of(int(bad), int(rows), {"most_of_one_key": int(most)})
        return readings

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table = scope.table
        aliases = ", ".join([*(f"k{place}" for place in range(len(self.columns))), "v"])
        pairs = self._ranked_pairs(scope, scope.recent.first, scope.recent.last)
        cells = ", ".join(map(table.key, (*self.columns, self.decided)))
        return f"({cells}) IN (SELECT {table.sql.clause('tuple', aliases)} FROM {pairs} AND ({IS_UNUSUAL}))"

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """Search the key too, since the rows at fault are often those of one key."""
        subject = super().subject(scope, period, reading)
        cause = subject and subject.cause | {"column": scope.table.column(self.decided).name}
        return replace(subject, cause=cause, left_out=(self.decided,)) if subject and cause else None
