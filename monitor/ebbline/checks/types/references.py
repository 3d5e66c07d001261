"""The `references` check: every key is found in another dataset."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from ebbline.checks.keys import AllowValue, RowCheck
from ebbline.checks.row_check import BadRows
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.canonical import canonical, joined
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule, allowed
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import micros
from ebbline.common.readings import NO_ROWS, Key, Reading, Readings, exact, ratio
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount, Duration, Names, Text, write_duration
from ebbline.sources.engines.dialect import all_of, count_if, only_if
from ebbline.sources.scanner import Probe
from ebbline.sources.table import Plain, Table, plain_value

MAX_KEYS = 2_000_000
LOOKUP = 5_000
MAX_LISTED = 1_000


class References(RowCheck, AllowValue):
    type: Literal["references"]
    column: Text | None = None
    columns: Names = ()
    against: Text
    against_column: Text | None = None
    against_columns: Names = ()
    lateness: Duration = timedelta(0)
    value: Text | None = None
    warn: AllowValue | None = None

    family = "completeness"

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if bool(self.column) == bool(self.columns):
            raise ValueError("give `column`, or `columns`")
        if self.theirs and len(self.theirs) != len(self.own):
            raise ValueError("both sides must name as many columns")
        if (self.allow_value or (self.warn and self.warn.allow_value)) and not self.value:
            raise ValueError("`allow_value` needs `value`, the column that holds each row's worth")
        return self

    @property
    def own(self) -> tuple[str, ...]:
        return (self.column,) if self.column else self.columns

    @property
    def theirs(self) -> tuple[str, ...]:
        return (self.against_column,) if self.against_column else self.against_columns

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return "`lateness` needs the dataset's `time`" if self.lateness and not dataset.time else None

    def build_metric(self) -> Metric:
        keys = self.own, self.against, self.theirs, self.lateness, self.value
        return Orphans(self.where, self.by, self.show_rows, self.redact, self.scope == "table", *keys)

    def build_rule(self) -> Rule:
        fault = f"have a {' and '.join(self.own)} that is not in {self.against}"
        return OrphansAllowed(self.allow, fault, self.value, self.allow_value)


class Orphan(NamedTuple):
    key: Plain
    young: bool  # its parent may still be on its way
    rows: int
    worth: Decimal


@dataclass(frozen=True)
class Orphans(BadRows):
    columns: tuple[str, ...]
    against: str
    against_columns: tuple[str, ...]
    lateness: timedelta
    value: str | None

    def stated(self) -> dict[str, object]:
        own, theirs = (names[0] if len(names) == 1 else names or None for names in (self.columns, self.against_columns))
        parent = {"against": self.against, "against_column": theirs}
        lateness = write_duration(self.lateness) if self.lateness else None
        return {"type": "references", "column": own, **parent, "lateness": lateness, "value": self.value}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *self.columns

    @property
    def other_dataset(self) -> str:
        return self.against

    def _worth(self, table: Table) -> str:
        return f"ABS({table.expression(self.value)})" if self.value else "0"

    def probe(self, scope: Scope) -> Probe:
        table = scope.table
        counted = all_of(table.condition(self.where), *(f"{table.key(name)} IS NOT NULL" for name in self.columns))
        sums = {"rows": count_if(table.condition(self.where)), "keyed": count_if(counted)}
        return Probe(self.grouping(scope), sums | {"worth": f"SUM({only_if(self._worth(table), counted)})"})

    def _keys(self, table: Table, parent: Table, now: datetime) -> tuple[str, str]:
        """Both sides' keys, null where a part is. They are text unless both are one column of one kind."""
        pairs = list(zip(self.columns, self.against_columns or self.columns, strict=True))
        own, other = table.column(pairs[0][0]), parent.column(pairs[0][1])
        plain = not any(column.as_written or column.type.form for column in (own, other))
        if len(pairs) == 1 and plain and ((own.numeric and other.numeric) or own.kind == other.kind == "string"):
            return table.key(own.name), parent.key(other.name)

        def key(side: Table, twin: Table, names: list[tuple[str, str]]) -> str:
            parts = [canonical(side, mine, twin, theirs, now) for mine, theirs in names]
            return side.sql("exact", only_if(joined(side, parts), *(f"{side.key(n)} IS NOT NULL" for n, _ in names)))

        return key(table, parent, pairs), key(parent, table, [(theirs, mine) for mine, theirs in pairs])

    def orphan(self, table: Table, parent: Table, now: datetime) -> str | None:
        """The condition for an orphan, where one engine holds both tables."""
        if parent.engine is not table.engine:
            return None
        own, other = self._keys(table, parent, now)
        listed = f"SELECT {other} AS ebbline_parent FROM {parent.relation} WHERE {other} IS NOT NULL"
        if table.sql.joins_not_exists:
            return (
                f"{own} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ({listed}) AS parents WHERE ebbline_parent = {own})"
            )
        return f"{own} IS NOT NULL AND {own} NOT IN ({listed})"

    def measure(self, scope: Scope) -> Readings:
        totals, orphans, readings = scope.read(), self._orphans(scope), {}
        for key, total in totals.items():
            if key[0] < scope.recent.first or (self.by and not total["rows"]):
                continue
            found = orphans.get(key, [])
            bad, pending = (sum(o.rows for o in found if o.young == young) for young in (False, True))
            rows = total["keyed"] - pending
            details: dict[str, object] = {"pending": pending, "null_keys": total["rows"] - total["keyed"]}
            if self.value:
                worth, waiting = (sum((o.worth for o in found if o.young == y), Decimal(0)) for y in (False, True))
                details |= {"orphan_value": f"{worth:f}", "total_value": f"{exact(total['worth'] or 0) - waiting:f}"}
            details = {name: entry for name, entry in details.items() if entry}
            if rows:
                readings[key] = Reading(ratio(bad, rows), bad, rows, details)
            elif pending:
                waits = f"All {words.count(pending, 'row')} wait for their {self.against} to arrive."
                readings[key] = replace(NO_ROWS, gap=("pending", waits))
            else:
                readings[key] = NO_ROWS
        return readings

    def _orphans(self, scope: Scope) -> dict[Key, list[Orphan]]:
        table, parent, span = scope.table, scope.session.table(self.against), scope.recent
        own, other = self._keys(table, parent, scope.now)
        time = table.time() if table.dataset.time else None
        recent = time and self.lateness and f"{time.instant(scope.now)} > {micros(scope.now - self.lateness)}"
        young = f"CASE WHEN {recent} THEN 1 ELSE 0 END" if recent else None
        relation, period, window = span.rows(table, table.relation)
        groups = [sql for sql in (own, young, period, *map(table.key, self.by)) if sql]
        where = all_of(
            window, table.condition(self.where), self.orphan(table, parent, scope.now) or f"{own} IS NOT NULL"
        )
        sums = [own, young or "0", period or str(span.last), "COUNT(*)", f"SUM({self._worth(table)})"]
        selected = ", ".join([*sums, *map(table.key, self.by)])
        query = f"SELECT {selected} FROM {relation} WHERE {where} GROUP BY {', '.join(groups)}"
        rows = table.engine.fetch(query, MAX_KEYS)
        if len(rows) > MAX_KEYS:
            raise Unmeasurable("too_many_keys", f"More than {MAX_KEYS:,} keys would have to be fetched.")
        present = set() if parent.engine is table.engine else _look_up(parent, other, {row[0] for row in rows})
        orphans = defaultdict(list)
        for key, is_young, index, count, worth, *slices in rows:
            if plain_value(key) not in present:
                orphan = Orphan(plain_value(key), bool(is_young), count, exact(worth or 0))
                orphans[int(index), table.slice_key(self.by, tuple(slices))].append(orphan)
        return orphans

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table, parent = scope.table, scope.session.table(self.against)
        return self.orphan(table, parent, scope.now) or self._by_their_keys(scope)[0]

    def _by_their_keys(self, scope: Scope) -> tuple[str, bool]:
        """Also whether the condition names them all."""
        table, parent = scope.table, scope.session.table(self.against)
        keys = {o.key for found in self._orphans(scope).values() for o in found if not o.young}
        column = table.column(self.columns[0])
        own = self._keys(table, parent, scope.now)[0]
        write = partial(table.literal, column) if own == table.key(column.name) else table.sql.literal
        listed = ", ".join(map(write, sorted(keys, key=str)[:MAX_LISTED]))
        return f"{own} IN ({listed or 'NULL'})", len(keys) <= MAX_LISTED

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """A subquery inside an aggregate would run once for each row."""
        if not (subject := super().subject(scope, period, reading)):
            return None
        marked, is_whole = self._by_their_keys(scope)
        return replace(subject, total=marked if is_whole else "", shown=subject.total)


def _look_up(parent: Table, column: str, keys: set[object]) -> set[Plain]:
    wanted, present = [parent.sql.literal(k if isinstance(k, int | Decimal) else plain_value(k)) for k in keys], set()
    for start in range(0, len(wanted), LOOKUP):
        listed = ", ".join(wanted[start : start + LOOKUP])
        rows = parent.engine.fetch(f"SELECT DISTINCT {column} FROM {parent.relation} WHERE {column} IN ({listed})")
        present |= {plain_value(key) for (key,) in rows}
    return present


@dataclass(frozen=True)
class OrphansAllowed(Allowed):
    value: str | None
    allow_value: Amount | None

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = super().judge(reading, evidence)
        if not self.value or not reading.numerator:
            return judgement
        worth, total = (Decimal(str(reading.details.get(key, 0))) for key in ("orphan_value", "total_value"))
        limit = self.allow_value or (self.allow if self.allow.is_share else None)
        message = f"{judgement.message} They hold {words.number(worth)} of {self.value}"
        message += f" ({words.percent(worth / total) if total else '0%'}){allowed(limit, worth) if limit else ''}."
        if limit and judgement.state == "pass" and worth > limit.of(total):
            judgement = replace(judgement, state="fail", code="bad_value")
        return replace(judgement, message=message)
