"""The `schema` check: names, types and nullability, as the storage itself gives them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self, cast

from pydantic import model_validator

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Evidence, Judgement, Rule
from ebbline.common import words
from ebbline.common.observations import FingerprintObservation, Observation
from ebbline.common.readings import Reading, Readings
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Text
from ebbline.common.words import fold
from ebbline.sources.engines.columns import kind_of

ColumnTypes = Mapping[str, tuple[str, str, bool | None]]  # by name: the kind, the engine's type, and whether nullable
KINDS = ("integer", "number", "string", "boolean", "date", "timestamp")
SPELLINGS = {
    "character varying": "varchar", "numeric": "decimal", "int": "integer", "int4": "integer", "int8": "bigint",
    "timestamptz": "timestamp with time zone", "timestamp without time zone": "timestamp", "double precision": "double",
}  # fmt: skip


def _spelling(native: str) -> tuple[str, str]:
    size = re.search(r"\(.*\)", native)
    name = " ".join(re.sub(r"\(.*\)", " ", native.lower()).split())
    return SPELLINGS.get(name, name), size[0].replace(" ", "") if size else ""


class Schema(Check):
    type: Literal["schema"]
    columns: dict[Text, Text] | None = None
    policy: Literal["exact", "compatible"] = "compatible"

    family = "validity"
    may_lack_value = True

    @model_validator(mode="after")
    def _whole_table(self) -> Self:
        if self.where or self.by:
            raise ValueError("a schema belongs to the whole table, so it takes no `where` or `by`")
        return self

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        return bool(judgement.details.get("altered"))

    def build_metric(self) -> Metric:
        return ColumnList(None, ())

    def build_rule(self) -> Rule:
        return SameColumns(self.columns, self.policy == "exact")


class ColumnList(Metric):
    extent = "current_state"

    def stated(self) -> dict[str, object]:
        return {"type": "schema"}

    def measure(self, scope: Scope) -> Readings:
        inferred = scope.table.inferred  # what fits a text file's values today is not a promise
        columns = {c.name: [c.kind, c.kind if inferred else c.native, c.nullable] for c in scope.table.columns}
        return {(scope.span.last, ""): Reading(details={"columns": columns, "inferred": inferred})}

    def observe(self, reading: Reading) -> Observation:
        return FingerprintObservation.of(words.digest(reading.details["columns"]))


@dataclass(frozen=True)
class SameColumns(Rule):
    columns: Mapping[str, str] | None
    is_exact: bool

    compares_with_accepted = True

    def accepts(self, reading: Reading) -> ColumnTypes | None:
        return cast(ColumnTypes | None, reading.details.get("columns"))

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return not self.columns

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        found, accepted = (
            self.accepts(reading) or {},
            cast(ColumnTypes, evidence) if isinstance(evidence, Mapping) else {},
        )
        wanted = self.columns or {
            name: (native if self.is_exact or kind not in KINDS else kind) + " not null" * (nullable is False)
            for name, (kind, native, nullable) in accepted.items()
        }
        if not wanted:
            message = f"Recorded {words.count(len(found), 'column')} to compare with from now on."
            return Judgement("pass", "schema_recorded", message)
        by_fold = {fold(name): name for name in found}
        matched = {name: name if name in found else by_fold.get(fold(name)) for name in wanted}
        altered = {
            name: change
            for name, actual in matched.items()
            if actual and (change := self._change(name, wanted[name], found[actual], bool(reading.details["inferred"])))
        }
        added = [name for name in found if name not in matched.values()]
        changes = [f"{name} is missing" for name, actual in matched.items() if not actual] + list(altered.values())
        changes += [f"{name} is new" for name in added if self.is_exact]
        if changes:
            message = f"The columns changed: {words.listing(changes, 8)}."
            return Judgement("fail", "schema_changed", message, details={"altered": list(altered)})
        also = f"; also {words.listing(added)}" if added else ""
        return Judgement("pass", "schema_matches", f"{words.count(len(wanted), 'column')} as expected{also}.")

    def _change(self, name: str, wanted: str, found: tuple[str, str, bool | None], inferred: bool) -> str:
        kind, native, nullable = found
        required, wanted = wanted.lower().endswith(" not null"), re.sub(r"(?i) not null$", "", wanted)
        if wanted.lower() in KINDS or inferred:
            fits = kind_of(wanted) == kind or (kind_of(wanted), kind) == ("number", "integer")
            fits |= inferred and not self.columns and (wanted, kind) == ("integer", "number")
            fits |= inferred and bool(self.columns) and wanted == "string"
        else:
            (name_wanted, size_wanted), (name_found, size_found) = _spelling(wanted), _spelling(native)
            fits = name_wanted == name_found and size_wanted in ("", size_found)
        if not fits and "unknown" not in (kind, wanted):
            return f"{name} is {native.lower()}, not {wanted.lower()}"
        return f"{name} allows nulls" if required and nullable else ""
