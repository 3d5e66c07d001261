"""The `references` check: every key is found in another dataset."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from ebbline.checks.keys import AllowValue
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.canonical import canonical_key, has_key
from ebbline.checks.row_check import BadRows, RowCheck, under_one_key
from ebbline.checks.rules.base import Evidence, Judgement, describe_allowance
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import micros
from ebbline.common.readings import NO_ROWS, Reading, ReadingKey, Readings, exact, share_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Duration, Names, NonEmptyText, write_duration
from ebbline.sources.engines.dialect import Dialect, all_of, count_if, only_if
from ebbline.sources.scanner import AggregateRow, Probe
from ebbline.sources.table import JsonScalar, Table, plain_value

MAX_KEYS = 2_000_000  # that are fetched
KEYS_A_LOOKUP = 5_000
MAX_LISTED = 1_000  # in a condition


class References(RowCheck, AllowValue):
    type: Literal["references"]
    column: NonEmptyText | None = None
    columns: Names = ()
    against: NonEmptyText
    against_column: NonEmptyText | None = None
    against_columns: Names = ()
    lateness: Duration = timedelta(0)
    value: NonEmptyText | None = None
    warn: AllowValue | None = None

    family = "completeness"

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if bool(self.column) == bool(self.columns):
            raise ValueError("give `column`, or `columns`")
        if len(self.parent_columns) != len(self.metric.columns):
            raise ValueError("both sides must name as many columns")
        if (self.allow_value or (self.warn and self.warn.allow_value)) and not self.value:
            raise ValueError("`allow_value` needs `value`, the column that holds each row's worth")
        return self

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return (self.against_column,) if self.against_column else self.against_columns or self.metric.columns

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return "`lateness` needs the dataset's `time`" if self.lateness and not dataset.time else None

    def build_metric(self) -> Metric:
        return ReferencesMetric(self)

    def describe_fault(self) -> str:
        return f"have a {' and '.join(self.metric.columns)} that is not in {self.against}"

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = super().judge(reading, evidence)
        if not self.value or not reading.numerator:
            return judgement
        worth, total = (Decimal(str(reading.details.get(key, 0))) for key in ("orphan_value", "total_value"))
        limit = self.allow_value or (self.allow if self.allow.is_share else None)
        share = words.percent(worth / total) if total else "0%"
        message = f"{judgement.message} They hold {words.number(worth)} of {self.value} ({share})"
        message += f"{describe_allowance(limit, worth) if limit else ''}."
        if limit and judgement.state == "pass" and worth > limit.of(total):
            judgement = replace(judgement, state="fail", code="bad_value")
        return replace(judgement, message=message)


class Orphan(NamedTuple):
    """The rows that share a key which the parent lacks."""

    key: JsonScalar
    is_pending: bool  # its parent may still be on its way
    rows: int
    worth: Decimal


class ReferencesMetric(BadRows):
    check: References

    identity_keys = ("column", "columns", "against", "against_column", "against_columns", "value")

    def identity(self) -> dict[str, object]:
        identity = under_one_key(under_one_key(super().identity(), "column"), "against_column")
        return identity | ({"lateness": write_duration(self.check.lateness)} if self.check.lateness else {})

    def other_columns(self, sql: Dialect) -> list[str]:
        return list(map(words.name_key, self.check.parent_columns))

    def _parent(self, scope: Scope) -> Table:
        return scope.session.table(self.check.against)

    def _worth(self, table: Table) -> str:
        return f"ABS({table.expression(self.check.value)})" if self.check.value else "0"

    def _keys(self, scope: Scope) -> tuple[str, str]:
        """Return both sides' keys as SQL. They are text, unless both are one column of one kind."""
        table, parent = scope.table, self._parent(scope)
        names, parent_names = self.columns, self.check.parent_columns
        first, other = table.column(names[0]), parent.column(parent_names[0])
        is_plain = not any(column.as_written or column.type.form for column in (first, other))
        is_alike = (first.numeric and other.numeric) or first.kind == other.kind == "string"
        if len(names) == 1 and is_plain and is_alike:
            return table.key(first.name), parent.key(other.name)
        key = canonical_key(table, names, parent, parent_names, scope.now)
        return key, canonical_key(parent, parent_names, table, names, scope.now)

    def _is_orphan(self, scope: Scope) -> str | None:
        """Return the condition for an orphan, if one engine holds both tables."""
        parent = self._parent(scope)
        if parent.engine is not scope.table.engine:
            return None
        key, parent_key = self._keys(scope)
        parents = f"SELECT {parent_key} AS ebbline_parent FROM {parent.relation} WHERE {parent_key} IS NOT NULL"
        if parent.sql.joins_not_exists:
            matches = f"SELECT 1 FROM ({parents}) AS parents WHERE ebbline_parent = {key}"
            return f"{key} IS NOT NULL AND NOT EXISTS ({matches})"
        return f"{key} IS NOT NULL AND {key} NOT IN ({parents})"

    def probe(self, scope: Scope) -> Probe:
        table = scope.table
        keyed = all_of(table.condition(self.where), *has_key(table, self.columns))
        worth = f"SUM({only_if(self._worth(table), keyed)})"
        return Probe(self.grouping(scope), {"rows": self.count_rows(table), "keyed": count_if(keyed), "worth": worth})

    def measure(self, scope: Scope) -> Readings:
        groups = scope.recent_groups()
        orphans = self._orphans(scope)
        return {
            key: self._reading(group, orphans[key]) for key, group in groups.items() if group["rows"] or not self.by
        }

    def _reading(self, group: AggregateRow, orphans: list[Orphan]) -> Reading:
        bad = [orphan for orphan in orphans if not orphan.is_pending]
        pending = [orphan for orphan in orphans if orphan.is_pending]
        pending_rows = sum(orphan.rows for orphan in pending)
        if pending_rows and pending_rows == group["keyed"]:
            message = f"All {words.count(pending_rows, 'row')} wait for their {self.check.against} to arrive."
            return replace(NO_ROWS, gap=("pending", message))
        counts = {"pending": pending_rows, "null_keys": group["rows"] - group["keyed"]}
        details = {name: count for name, count in counts.items() if count}
        if self.check.value:
            worth, pending_worth = (sum((orphan.worth for orphan in some), Decimal(0)) for some in (bad, pending))
            details |= {"orphan_value": f"{worth:f}", "total_value": f"{exact(group['worth'] or 0) - pending_worth:f}"}
        return share_of(sum(orphan.rows for orphan in bad), group["keyed"] - pending_rows, details)

    def _orphans(self, scope: Scope) -> defaultdict[ReadingKey, list[Orphan]]:
        """Find the recent orphans. If the parent is in another engine, every key is fetched and looked up there."""
        table, parent = scope.table, self._parent(scope)
        key, parent_key = self._keys(scope)
        young = None
        if table.dataset.time and self.check.lateness:
            is_young = f"{table.time().instant(scope.now)} > {micros(scope.now - self.check.lateness)}"
            young = f"CASE WHEN {is_young} THEN 1 ELSE 0 END"
        relation, period, window = scope.recent.rows(table, table.relation)
        by = [table.key(name) for name in self.by]
        cells = [key, young or "0", period or str(scope.recent.last), "COUNT(*)", f"SUM({self._worth(table)})", *by]
        where = all_of(window, table.condition(self.where), self._is_orphan(scope) or f"{key} IS NOT NULL")
        groups = ", ".join(filter(None, [key, young, period, *by]))
        rows = table.engine.fetch(
            f"SELECT {', '.join(cells)} FROM {relation} WHERE {where} GROUP BY {groups}", MAX_KEYS
        )
        if len(rows) > MAX_KEYS:
            raise Unmeasurable("too_many_keys", f"More than {MAX_KEYS:,} keys would have to be fetched.")
        present = set() if parent.engine is table.engine else _look_up(parent, parent_key, {row[0] for row in rows})
        orphans = defaultdict(list)
        for value, is_pending, number, count, worth, *slice_values in rows:
            if plain_value(value) not in present:
                orphan = Orphan(plain_value(value), bool(is_pending), count, exact(worth or 0))
                orphans[int(number), table.slice_key(self.by, tuple(slice_values))].append(orphan)
        return orphans

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        return self._is_orphan(scope) or self._has_orphans_key(scope)[0]

    def _has_orphans_key(self, scope: Scope) -> tuple[str, bool]:
        """Return a condition that lists the orphans' keys, and whether it lists them all."""
        table = scope.table
        values = {orphan.key for group in self._orphans(scope).values() for orphan in group if not orphan.is_pending}
        column = table.column(self.columns[0])
        key, _ = self._keys(scope)
        literal = partial(table.literal, column) if key == table.key(column.name) else table.sql.literal
        listed = ", ".join(map(literal, sorted(values, key=str)[:MAX_LISTED]))
        return f"{key} IN ({listed or 'NULL'})", len(values) <= MAX_LISTED

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """Search by a list of keys, since a subquery inside an aggregate would run once for each row."""
        if not (subject := super().subject(scope, period, reading)):
            return None
        condition, lists_all = self._has_orphans_key(scope)
        return replace(subject, total=condition if lists_all else "", query_condition=subject.total)


def _look_up(parent: Table, column: str, keys: set[object]) -> set[JsonScalar]:
    """Return those of the keys that the parent has."""
    literals = [parent.sql.literal(key if isinstance(key, int | Decimal) else plain_value(key)) for key in keys]
    present = set()
    for start in range(0, len(literals), KEYS_A_LOOKUP):
        listed = ", ".join(literals[start : start + KEYS_A_LOOKUP])
        rows = parent.engine.fetch(f"SELECT DISTINCT {column} FROM {parent.relation} WHERE {column} IN ({listed})")
        present |= {plain_value(key) for (key,) in rows}
    return present
