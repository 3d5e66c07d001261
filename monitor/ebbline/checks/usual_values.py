"""Counts the rows whose value is not the one that their key usually has."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.canonical import has_key
from ebbline.checks.metrics.queries import published_table
from ebbline.checks.row_check import BadRows, RowCheck
from ebbline.common.readings import Reading, ReadingKey, Readings, share_of
from ebbline.common.settings.values import write_duration
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span
from ebbline.sources.table import Table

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

    def _trusted(self, scope: Scope, first: int) -> list[int]:
        """Return the good periods before this one, the newest first."""
        before = range(first - 1, first - 1 - self._periods_back(scope) - len(scope.bad_periods), -1)
        return [period for period in before if period not in scope.bad_periods][: self._periods_back(scope)]

    def _offered_pairs(self, scope: Scope) -> dict[ReadingKey, int]:
        """Return the rows of a gate's candidate with a value that is unusual in the dataset's own table.

        A candidate has no past, and may be in another engine.
        """
        names = (*self.columns, self.decided)

        def counts(table: Table, span: Span) -> dict[ReadingKey, int]:
            where = all_of(table.condition(self.where), *has_key(table, names))
            groups = Scanner(table).read(Probe(Grouping(span, names, where), {"rows": "COUNT(*)"}))
            return {key: group["rows"] for key, group in groups.items()}

        own = published_table(scope) if scope.is_final else None
        if not own or own is scope.table:
            return {}
        trusted, usual = self._trusted(scope, scope.recent.first), defaultdict[str, Counter[str]](Counter)
        for (_, pair), rows in counts(own, Span(trusted[-1], trusted[0], only=tuple(trusted))).items():
            usual[_key_of(pair)][pair] += rows
        offered = counts(scope.table, scope.recent).items()
        return {(period, pair): rows for (period, pair), rows in offered if _is_unusual(pair, usual[_key_of(pair)])}

    def _ranked_pairs(self, scope: Scope, first: int, last: int) -> str:
        """Return each period's rows for each key and value, with how common the value is for the key."""
        table, names = scope.table, (*self.columns, self.decided)
        trusted = self._trusted(scope, first)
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
        offered = Counter[int]()
        for (period, _), rows in self._offered_pairs(scope).items():
            offered[period] += rows
        for first in range(recent.first, recent.last + 1, step):
            pairs = self._ranked_pairs(scope, first, min(first + step - 1, recent.last))
            counts = f"SUM(n), SUM(CASE WHEN {IS_UNUSUAL} THEN n ELSE 0 END), MAX(n)"
            groups = scope.table.engine.fetch(f"SELECT p, {counts} FROM {pairs} GROUP BY p")
            for period, rows, bad, most in groups:
                bad = max(int(bad), offered[int(period)])
                readings[int(period), ""] = share_of(bad, int(rows), {"most_of_one_key": int(most)})
        return readings

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table = scope.table
        if offered := self._offered_pairs(scope):
            return " OR ".join(f"({table.in_slice(pair)})" for pair in sorted({pair for _, pair in offered}))
        aliases = ", ".join([*(f"k{place}" for place in range(len(self.columns))), "v"])
        pairs = self._ranked_pairs(scope, scope.recent.first, scope.recent.last)
        cells = ", ".join(map(table.key, (*self.columns, self.decided)))
        return f"({cells}) IN (SELECT {table.sql.clause('tuple', aliases)} FROM {pairs} AND ({IS_UNUSUAL}))"

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """Search the key too, since the rows at fault are often those of one key."""
        subject = super().subject(scope, period, reading)
        cause = subject and subject.cause | {"column": scope.table.column(self.decided).name}
        return replace(subject, cause=cause, left_out=(self.decided,)) if subject and cause else None


def _key_of(pair: str) -> str:
    """Return the key in a slice whose last column is the value."""
    return str(list(json.loads(pair).values())[:-1])


def _is_unusual(pair: str, usual: Counter[str]) -> bool:
    return usual[pair] < max(usual.values(), default=0)
