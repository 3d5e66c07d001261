"""The `schema` check: names, types and nullability, as the storage itself gives them."""

import re
from collections.abc import Mapping
from typing import Literal, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Accepted, Evidence, Judgement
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

    def accepts(self, reading: Reading, before: Accepted | None = None) -> Accepted | None:
        """Keep a `number` that is now an `integer` as a `number`, so that the way back is no change."""
        if not (columns := super().accepts(reading)) or not before:
            return columns
        earlier = cast(Mapping[str, ColumnSchema], before)
        kept = dict(cast(Mapping[str, ColumnSchema], columns))
        for name in kept.keys() & earlier.keys():
            (kind, _, nullable), (earlier_kind, earlier_native, _) = kept[name], earlier[name]
            if (earlier_kind, kind) == ("number", "integer"):
                kept[name] = (earlier_kind, earlier_native, nullable)
        return cast(Accepted, kept)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        actual = reading.detail("columns", dict[str, ColumnSchema])
        if not (wanted := self.columns or self._accepted_types(evidence)):
            message = f"Recorded {words.count(len(actual), 'column')} to compare with from now on."
            return Judgement("pass", "schema_recorded", message)
        by_fold = {name_key(name): name for name in actual}
        matches = {name: name if name in actual else by_fold.get(name_key(name)) for name in wanted}
        is_inferred = reading.detail("inferred", bool)
        altered = {}
        for name, match in matches.items():
            if match and (change := self._describe_change(wanted[name], actual[match], is_inferred)):
                altered[name] = f"{name} {change}"
        added = [name for name in actual if name not in matches.values()]
        changes = [f"{name} is missing" for name, match in matches.items() if not match] + list(altered.values())
        changes += [f"{name} is new" for name in added if self.policy == "exact"]
        if changes:
            message = f"The columns changed: {words.listing(changes, 8)}."
            changed = [name for name, match in matches.items() if not match or name in altered]
            return Judgement("fail", "schema_changed", message, details={"altered": list(altered), "changed": changed})
        also = f"; also {words.listing(added)}" if added else ""
        return Judgement("pass", "schema_matches", f"{words.count(len(wanted), 'column')} as expected{also}.")

    def _accepted_types(self, evidence: Evidence) -> dict[str, str]:
        """Return the accepted schema as a user would write it under `columns`."""
        accepted = cast(Mapping[str, ColumnSchema], evidence) if isinstance(evidence, Mapping) else {}
        return {
            name: (native if self.policy == "exact" or kind not in KINDS else kind) + " not null" * (nullable is False)
            for name, (kind, native, nullable) in accepted.items()
        }

    def _describe_change(self, written: str, actual: ColumnSchema, is_inferred: bool) -> str:
        """Say how a column differs from its wanted type, or nothing if it fits."""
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
            return f"is {native.lower()}, not {wanted.lower()}"
        return "allows nulls" if nullable and written.lower().endswith(" not null") else ""


class SchemaMetric(Metric):
    extent = "current_state"

    def measure(self, scope: Scope) -> Readings:
        inferred = scope.table.inferred  # what fits a text file's values today is not a promise
        columns = {c.name: [c.kind, c.kind if inferred else c.native, c.nullable] for c in scope.table.columns}
        return {(scope.span.last, ""): Reading(details={"columns": columns, "inferred": inferred})}

    def observe(self, reading: Reading) -> Observation:
        return FingerprintObservation.of(words.digest(reading.details["columns"]))
