"""The `schema` check: names, types and nullability, as the storage itself gives them."""

import re
from collections.abc import Mapping
from typing import Literal, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.layouts import absent_from_files, narrowed_in_files, nested_fields
from ebbline.checks.rules.base import Accepted, Evidence, Judgement
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.observations import Observation, ScalarObservation
from ebbline.common.readings import Reading, Readings
from ebbline.common.settings.values import NonEmptyText
from ebbline.common.words import name_key
from ebbline.sources.engines.capacity import loss_between
from ebbline.sources.engines.columns import kind_of

ColumnSchema = tuple[str, str, bool | None]  # the kind, the engine's own type, and whether it is nullable
KINDS = ("integer", "number", "string", "boolean", "date", "timestamp")
NESTED = "field"  # the kind of a field inside a JSON column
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
        """Keep the nested fields of a column that is empty for now."""
        if not (columns := super().accepts(reading)):
            return columns
        seen = _nested_seen(reading)
        earlier = cast(Mapping[str, ColumnSchema], before or {})
        unseen = {name: each for name, each in earlier.items() if each[0] == NESTED and not _could_show(name, seen)}
        return cast(Accepted, unseen | dict(cast(Mapping[str, ColumnSchema], columns)))

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        actual = reading.detail("columns", dict[str, ColumnSchema])
        absent = cast(dict[str, str], reading.details.get("absent", {}))
        accepted = cast(Mapping[str, ColumnSchema], evidence) if isinstance(evidence, Mapping) else {}
        if self.columns or accepted:
            missing, altered, added = self._compare(reading, accepted)
        else:  # With nothing accepted, a pattern's files must at least agree with each other.
            missing, altered, added = list(absent), cast(dict[str, str], reading.details.get("narrowed", {})), []
        by_key = {name_key(name): f" from {file}" for name, file in absent.items()}
        changes = [f"{name} is missing{by_key.get(name_key(name), '')}" for name in missing]
        changes += [f"{name} {change}" for name, change in altered.items()]
        changes += [f"{name} is new" for name in added if self.policy == "exact"]
        if changes:
            message = f"The columns changed: {words.listing(changes, 8)}."
            details = {"altered": list(altered), "changed": [*missing, *altered]}
            return Judgement("fail", "schema_changed", message, details=details)
        wanted = self.columns or [name for name, (kind, *_) in (accepted or actual).items() if kind != NESTED]
        if not (self.columns or accepted):
            message = f"Recorded {words.count(len(wanted), 'column')} to compare with from now on."
            return Judgement("pass", "schema_recorded", message)
        also = f"; also {words.listing(added)}" if added else ""
        some = f" Only some of the files have {words.listing(absent)}." if absent else ""
        return Judgement("pass", "schema_matches", f"{words.count(len(wanted), 'column')} as expected{also}.{some}")

    def _compare(
        self, reading: Reading, accepted: Mapping[str, ColumnSchema]
    ) -> tuple[list[str], dict[str, str], list[str]]:
        """Return the columns that are missing, how others have changed, and those that are new."""
        actual = {
            name: each for name, each in reading.detail("columns", dict[str, ColumnSchema]).items() if each[0] != NESTED
        }
        is_inferred = reading.detail("inferred", bool)
        by_key = {name_key(name): name for name in actual}
        seen = _nested_seen(reading)
        missing, matched = [], set()
        altered: dict[str, str] = {}
        for name in self.columns or accepted:
            if match := name if name in actual else by_key.get(name_key(name)):
                matched.add(match)
                if self.columns:
                    change = _differs_from_written(self.columns[name], actual[match], is_inferred)
                else:
                    change = self._differs_from_accepted(accepted[name], actual[match], is_inferred)
                altered |= {name: change} if change else {}
            elif name not in seen and (self.columns or accepted[name][0] != NESTED or _could_show(name, seen)):
                missing.append(name)
        outermost = [name for name in missing if name.rpartition(".")[0] not in missing]
        return outermost, altered, [name for name in actual if name not in matched]

    def _differs_from_accepted(self, accepted: ColumnSchema, actual: ColumnSchema, is_inferred: bool) -> str:
        (old_kind, old_native, was_nullable), (kind, native, nullable) = accepted, actual
        if "unknown" in (old_kind, kind):
            lost = None
        elif is_inferred or (
            old_native == old_kind and was_nullable is None
        ):  # In a text file, whole numbers may gain a fraction.
            are_numbers = {old_kind, kind} <= {"integer", "number"}
            lost = None if kind == old_kind or are_numbers else ""
        elif self.policy == "exact":
            lost = None if _is_same_type(old_native, native) else ""
        elif kind == old_kind or {old_kind, kind} == {"integer", "number"}:
            lost = loss_between(old_native, native)
        else:
            lost = ""
        if lost:
            return f"has lost its field {lost}, or some of what that could hold"
        if lost is not None:
            return f"is {native.lower()}, not {old_native.lower()}"
        return "allows nulls" if nullable and was_nullable is False else ""


def _is_same_type(wanted: str, native: str) -> bool:
    name, size = _name_and_size(native)
    return _name_and_size(wanted) in ((name, size), (name, ""))


def _differs_from_written(written: str, actual: ColumnSchema, is_inferred: bool) -> str:
    """Say how a column differs from the type that `columns` gives it, or nothing if it fits."""
    kind, native, nullable = actual
    wanted = re.sub(r"(?i) not null$", "", written)
    if wanted.lower() in KINDS or is_inferred:
        fits = kind_of(wanted) == kind or (kind_of(wanted), kind) == ("number", "integer")
        fits |= is_inferred and wanted == "string"  # A text file's values can all be read as text.
    else:
        fits = _is_same_type(wanted, native)
    if not fits and "unknown" not in (kind, wanted):
        return f"is {native.lower()}, not {wanted.lower()}"
    return "allows nulls" if nullable and written.lower().endswith(" not null") else ""


def _nested_seen(reading: Reading) -> list[str]:
    return cast(list[str], reading.details.get("nested", []))


def _could_show(field: str, seen: list[str]) -> bool:
    """Say whether the rows had any field in a nested field's column. If not, they say nothing of that one."""
    return any(name.partition(".")[0] == field.partition(".")[0] for name in seen)


class SchemaMetric(Metric):
    extent = "current_state"

    def measure(self, scope: Scope) -> Readings:
        table = scope.table
        names = {column.name for column in table.columns}
        absent = {name: file for name, file in absent_from_files(table.layouts).items() if name in names}
        # Merging widens a type to hold every file's, which would hide what the last one has lost.
        newest = {name: native for layout in table.layouts for name, native in layout.types.items() if native}
        columns: dict[str, list[object]] = {}
        for column in (column for column in table.columns if column.name not in absent):
            typed = table.engine.column(column.name, newest[column.name]) if column.name in newest else column
            # What fits a text file's values today is not a promise.
            columns[column.name] = [typed.kind, typed.kind if table.inferred else typed.native, column.nullable]
        nested = nested_fields(scope) if table.dataset.file else {}
        columns |= {
            name: [NESTED, NESTED, None] for name, is_expected in nested.items() if is_expected and name not in names
        }
        more = {"absent": absent, "narrowed": narrowed_in_files(table.layouts), "nested": list(nested)}
        details = {"columns": columns, "inferred": table.inferred} | {key: each for key, each in more.items() if each}
        return {(scope.span.last, ""): Reading(details=details)}

    def observe(self, reading: Reading) -> Observation:
        return ScalarObservation.fingerprint(words.digest(reading.details["columns"]))
