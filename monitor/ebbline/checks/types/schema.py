"""The `schema` check: names, types and nullability, as the storage itself gives them."""

import re
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.observations import FingerprintObservation, Observation
from ebbline.common.readings import Reading, Readings
from ebbline.common.settings.values import NonEmptyText
from ebbline.common.words import name_key
from ebbline.sources.engines.columns import kind_of

ColumnSchema = tuple[str, str, bool | None]  # the kind, the engine's own type, and whether it is nullable
KINDS = ("integer", "number", "string", "boolean", "date", "timestamp")
SPELLINGS = {
    "character varying": "varchar", "numeric": "decimal", "int": "integer", "int4": "integer", "int8": "bigint",
    "timestamptz": "timestamp with time zone", "timestamp without time zone": "timestamp", "double precision": "double",
}  # fmt: skip
CHANGE_WORDS = {
    "missing": "{column} is missing",
    "new": "{column} is new",
    "retyped": "{column} is {actual}, not {wanted}",
    "nullable": "{column} allows nulls",
}


class ColumnChange(NamedTuple):
    column: str
    kind: Literal["missing", "new", "retyped", "nullable"]
    actual: str = ""  # its type
    wanted: str = ""


def _matches(actual: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Return the table's name for each wanted column that it has, whatever the case and spacing."""
    by_key = {name_key(name): name for name in actual}
    return {name: name if name in actual else by_key[name_key(name)] for name in wanted if name_key(name) in by_key}


def _added(actual: Collection[str], wanted: Collection[str]) -> list[str]:
    matched = set(_matches(actual, wanted).values())
    return [name for name in actual if name not in matched]


def _name_and_size(native: str) -> tuple[str, str]:
    """Split an engine's type, such as NUMERIC(10, 2), and spell its name in one way."""
    size = re.search(r"\(.*\)", native)
    name = " ".join(re.sub(r"\(.*\)", " ", native.lower()).split())
    return SPELLINGS.get(name, name), size[0].replace(" ", "") if size else ""


class Schema(Check):
    type: Literal["schema"]
    columns: dict[NonEmptyText, NonEmptyText] | None = None
    policy: Literal["exact", "compatible"] = "compatible"

    may_lack_value = True
    accepted_detail = "columns"
    refused_keys = dict.fromkeys(("by", "where"), "a schema belongs to the whole table, so it takes no `where` or `by`")

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        return bool(judgement.details.get("altered"))

    def build_metric(self) -> Metric:
        return SchemaMetric(self)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return not self.columns

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        actual = reading.detail("columns", dict[str, ColumnSchema])
        if not (wanted := self.columns or self._accepted_types(evidence)):
            message = f"Recorded {words.count(len(actual), 'column')} to compare with from now on."
            return Judgement("pass", "schema_recorded", message)
        if changes := self.changes(reading, evidence):
            described = (CHANGE_WORDS[change.kind].format(**change._asdict()) for change in changes)
            altered = [change.column for change in changes if change.kind in ("retyped", "nullable")]
            message = f"The columns changed: {words.listing(described, 8)}."
            return Judgement("fail", "schema_changed", message, details={"altered": altered})
        added = _added(actual, wanted)
        also = f"; also {words.listing(added)}" if added else ""
        return Judgement("pass", "schema_matches", f"{words.count(len(wanted), 'column')} as expected{also}.")

    def changes(self, reading: Reading, evidence: Evidence) -> list[ColumnChange]:
        """Return the differences from the wanted columns that the policy forbids."""
        actual = reading.detail("columns", dict[str, ColumnSchema])
        wanted = self.columns or self._accepted_types(evidence)
        matches = _matches(actual, wanted)
        changes = [ColumnChange(name, "missing") for name in wanted if name not in matches]
        for name, match in matches.items():
            if change := self._change_of(name, wanted[name], actual[match], reading.detail("inferred", bool)):
                changes.append(change)
        return changes + [ColumnChange(name, "new") for name in _added(actual, wanted) if self.policy == "exact"]

    def _accepted_types(self, evidence: Evidence) -> dict[str, str]:
        """Return the accepted schema as a user would write it under `columns`."""
        accepted = cast(Mapping[str, ColumnSchema], evidence) if isinstance(evidence, Mapping) else {}
        return {
            name: (native if self.policy == "exact" or kind not in KINDS else kind) + " not null" * (nullable is False)
            for name, (kind, native, nullable) in accepted.items()
        }

    def _change_of(self, column: str, written: str, actual: ColumnSchema, is_inferred: bool) -> ColumnChange | None:
        """Return how a column differs from its wanted type, or None if it fits."""
        kind, native, nullable = actual
        wanted = re.sub(r"(?i) not null$", "", written)
        if wanted.lower() in KINDS or is_inferred:
            fits = kind_of(wanted) == kind or (kind_of(wanted), kind) == ("number", "integer")
            if is_inferred:  # a text file's values can all be read as text, and its whole numbers may gain a fraction
                fits |= wanted == "string" if self.columns else (wanted, kind) == ("integer", "number")
        else:
            name, size = _name_and_size(native)
            fits = _name_and_size(wanted) in ((name, size), (name, ""))
        if not fits and "unknown" not in (kind, wanted):
            return ColumnChange(column, "retyped", native.lower(), wanted.lower())
        return ColumnChange(column, "nullable") if nullable and written.lower().endswith(" not null") else None


class SchemaMetric(Metric):
    extent = "current_state"

    def measure(self, scope: Scope) -> Readings:
        inferred = scope.table.inferred  # what fits a text file's values today is not a promise
        columns = {c.name: [c.kind, c.kind if inferred else c.native, c.nullable] for c in scope.table.columns}
        return {(scope.span.last, ""): Reading(details={"columns": columns, "inferred": inferred})}

    def observe(self, reading: Reading) -> Observation:
        return FingerprintObservation.of(words.digest(reading.details["columns"]))
