"""The `schema` check: names, types and nullability, as the storage itself gives them."""

import re
from typing import Any, Literal, Self

from pydantic import model_validator

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.outcome import Judgement, Reading, Readings
from monitor.config.values import Text
from monitor.sources.base import kind_of
from monitor.words import fold

KINDS = ("integer", "number", "string", "boolean", "date", "timestamp")
SPELLINGS = {
    "character varying": "varchar",
    "numeric": "decimal",
    "int": "integer",
    "int4": "integer",
    "int8": "bigint",
}
SPELLINGS |= {
    "timestamptz": "timestamp with time zone",
    "timestamp without time zone": "timestamp",
    "double precision": "double",
}
Columns = dict[str, list[Any]]  # name: [kind, the engine's type, nullable]


def _spelling(native: str) -> tuple[str, str]:
    size = re.search(r"\(.*\)", native)
    name = " ".join(re.sub(r"\(.*\)", " ", native.lower()).split())
    return SPELLINGS.get(name, name), size[0].replace(" ", "") if size else ""


class Schema(Check):
    type: Literal["schema"]
    columns: dict[Text, Text] | None = None
    policy: Literal["exact", "compatible"] = "compatible"

    family = "validity"
    limit_keys = frozenset({"columns", "policy"})
    describes_now = True

    @model_validator(mode="after")
    def _whole_table(self) -> Self:
        if self.where or self.by:
            raise ValueError("a schema belongs to the whole table, so it takes no `where` or `by`")
        return self

    def measure(self, scope: Scope) -> Readings:
        table = scope.table
        # A text file declares no types: what fits its values today is not a promise.
        inferred = table.relation.startswith("ebbline_rows") and bool(table.dataset.file)
        columns = {c.name: [c.kind, c.kind if inferred else c.native, c.nullable] for c in table.columns}
        return {(scope.span.last, ""): Reading(details={"columns": columns, "inferred": inferred})}

    def judge(self, reading: Reading, evidence: Columns | None) -> Judgement:
        """`evidence` is the last accepted snapshot's columns."""
        found: Columns = reading.details["columns"]
        wanted = self.columns or {
            name: (kind if self.policy == "compatible" and kind in KINDS else native)
            + " not null" * (nullable is False)
            for name, (kind, native, nullable) in (evidence or {}).items()
        }
        if not wanted:
            return Judgement(
                "pass", "schema_recorded", f"Recorded {words.count(len(found), 'column')} to compare with from now on."
            )
        by_fold = {fold(name): name for name in found}
        matched = {name: name if name in found else by_fold.get(fold(name)) for name in wanted}
        altered = {
            name: change
            for name, actual in matched.items()
            if actual and (change := self._change(name, wanted[name], found[actual], reading.details["inferred"]))
        }
        added = [name for name in found if name not in matched.values()]
        changes = [f"{name} is missing" for name, actual in matched.items() if not actual] + list(altered.values())
        changes += [f"{name} is new" for name in added if self.policy == "exact"]
        if changes:
            message = f"The columns changed: {words.listing(changes, 8)}."
            return Judgement("fail", "schema_changed", message, details={"altered": list(altered)})
        return Judgement(
            "pass",
            "schema_matches",
            f"{words.count(len(wanted), 'column')} as expected" + (f"; also {words.listing(added)}." if added else "."),
        )

    def _change(self, name: str, wanted: str, found: list[Any], inferred: bool) -> str:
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
