"""Measures the share of a period's records that describe the entity of an earlier record."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from monitor.engines.dialect import all_of
from monitor.entities.details import Collapse, Example, Tally, has_collapsed
from monitor.entities.kinds import SIGNALS, Field
from monitor.entities.model import Parameters
from monitor.errors import Unmeasurable
from monitor.metrics.base import Metric, Scope
from monitor.readings import NO_ROWS, Details, Reading, Readings, ratio
from monitor.sources.scanner import MAX_SLICES, Span
from monitor.sources.table import Table

if TYPE_CHECKING:
    import polars as pl

    from monitor.entities.matching import Matching
    from monitor.metrics.records import Wanted

EXAMPLES = 5
APART = ("null_keys", "same_keys", "not_compared", "in_review")
NOTHING_TO_COMPARE = f"No record can be compared: none has telling values in {SIGNALS} independent columns of `match`."


@dataclass(frozen=True)
class RepeatedEntities(Metric):
    key: tuple[str, ...]
    fields: tuple[Field, ...]

    def stated(self) -> dict[str, object]:
        return {"type": "duplicates", "key": self.key, "match": {field.name: field.kind for field in self.fields}}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *self.key, *self.hidden

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def wanted(self) -> "Wanted":
        from monitor.metrics.records import Wanted

        return Wanted(self.key, self.fields, self.where, self.by)

    def of_period(self, details: Details) -> Details:
        return {name: value for name, value in details.items() if name in (*APART, "collapse")}

    def measure(self, scope: Scope) -> Readings:
        from monitor.entities.matching import match

        rows, is_whole_table = self._fetch(scope)
        if rows["period"].is_null().all():
            return {}
        if rows["slice"].n_unique() > MAX_SLICES:
            raise Unmeasurable("too_many_slices", f"`by` gives more than {MAX_SLICES:,} slices.")
        records = rows.filter("is_record")
        matching = match(records, self.fields, cast(Parameters | None, scope.memory.model))
        if scope.table is scope.catalogue.tables.get(scope.table.name):  # a gate's candidate may be spoilt
            scope.memory.model = matching.model
        of_table = self._of_table(scope, matching) if is_whole_table else {}
        examples, readings = self._examples(records, matching), {}
        for counts in _counts(rows, matching).iter_rows(named=True):
            key = counts["period"], counts["slice"]
            details: dict[str, object] = {name: counts[name] for name in APART if counts[name]}
            details |= of_table if key[0] == scope.span.last else {}
            if key in examples:
                details |= {"examples": examples[key], "query": scope.for_people(_among(scope.table, examples[key]))}
            readings[key] = _reading(counts["repeats"], counts["records"], details)
        return readings

    def _fetch(self, scope: Scope) -> tuple["pl.DataFrame", bool]:
        """A gate's candidate stands for its period, after the dataset's earlier records. Say if those are there."""
        import polars as pl

        from monitor.metrics.records import fetch_records, in_order

        table, span = scope.table, scope.span
        fetched = fetch_records(table, self.wanted, span)
        if not (span.whole and table.dataset.time):
            return in_order(fetched, self.wanted), True
        try:
            own = scope.catalogue.table(table.name)
        except Unmeasurable as error:
            if error.code not in ("missing_file", "missing_table"):
                raise
            return in_order(fetched, self.wanted), False
        earlier = fetch_records(own, self.wanted, Span(span.last - 1, span.last - 1)).with_columns(period=None)
        fetched = fetched.with_columns(time=pl.lit(2**62, pl.Int64))
        return in_order(pl.concat([fetched, earlier], how="vertical_relaxed"), self.wanted), True

    def _of_table(self, scope: Scope, matching: "Matching") -> dict[str, object]:
        found: dict[str, object] = {"notes": [said for said, _ in matching.notes]} if matching.notes else {}
        before = cast(Tally | None, scope.memory.accepted)
        until = scope.table.dataset.starts(scope.span.last).timestamp()
        if before and "entities" in before and before["until"] > until:
            return found  # an earlier period rightly has fewer
        now = Tally(entities=matching.entities, until=until, new_normals=scope.memory.new_normals)
        if before and has_collapsed(before, now):
            found["collapse"] = Collapse(before=before["entities"], now=now["entities"])
        return found | {"tally": now}

    def _examples(self, records: "pl.DataFrame", matching: "Matching") -> dict[tuple[int, str], list[Example]]:
        """For each period and slice, its first records that repeat another, each with the closest of those."""
        import polars as pl

        pairs = matching.merges.sort("right", -pl.col("weight"), "left").unique(
            "right", keep="first", maintain_order=True
        )
        pairs = pairs.hstack(records.select("period", "slice")[pairs["right"]]).drop_nulls("period")
        keys, found = records.select(self.wanted.keys), dict[tuple[int, str], list[Example]]()
        for pair in pairs.group_by("period", "slice", maintain_order=True).head(EXAMPLES).iter_rows(named=True):
            later, earlier = (dict(zip(self.key, keys.row(pair[side]), strict=True)) for side in ("right", "left"))
            example = Example(record=later, repeats=earlier, agreed=pair["agreed"])
            found.setdefault((pair["period"], pair["slice"]), []).append(example)
        return found


def _counts(rows: "pl.DataFrame", matching: "Matching") -> "pl.DataFrame":
    import polars as pl

    flags = matching.records.select(
        records=True,
        repeats=pl.col("first") != pl.col("record"),
        not_compared=~pl.col("is_compared"),
        in_review="review",
    )
    matched = rows.filter("is_record").select("period", "slice").hstack(flags)
    others = rows.filter(~pl.col("is_record")).select(
        "period", "slice", null_keys=~pl.col("has_key"), same_keys="has_key"
    )
    return pl.concat([matched, others], how="diagonal").drop_nulls("period").group_by("period", "slice").sum()


def _reading(repeats: int, records: int, details: Details) -> Reading:
    if not records:
        return NO_ROWS
    if details.get("not_compared") == records:
        notes = cast(list[str], details.get("notes", []))
        return Reading(denominator=records, gap=("no_value", " ".join([NOTHING_TO_COMPARE, *notes])))
    return Reading(ratio(repeats, records), repeats, records, details)


def _among(table: Table, examples: list[Example]) -> str:
    def equals(name: str, text: str) -> str:
        column = table.column(name)
        if column.kind in ("integer", "string") and not column.as_written:
            return f"{column.value} = {table.literal(column, text)}"
        return f"{table.as_text(column)} = {table.sql.literal(text)}"

    keys = (key for example in examples for key in (example["repeats"], example["record"]))
    return " OR ".join(dict.fromkeys(all_of(*(equals(*part) for part in key.items())) for key in keys))
