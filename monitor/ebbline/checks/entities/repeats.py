"""Counts the records of each period that describe the entity of an earlier record."""

from collections.abc import Collection
from typing import cast

import polars as pl

from ebbline.checks.entities.details import UNMATCHED_COUNTS, EntityCounts, Example, collapse_since
from ebbline.checks.entities.fields import SIGNALS, MatchModel, RecordSelection
from ebbline.checks.entities.matching import Matching, match
from ebbline.checks.entities.records import fetch_records, in_order
from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.queries import published_table
from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import REDACTED, is_private
from ebbline.common.readings import Details, Reading, ReadingKey, Readings, share_of
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import MAX_SLICES, Span
from ebbline.sources.table import Table

EXAMPLES = 5
NOTHING_TO_COMPARE = f"No record can be compared: none has telling values in {SIGNALS} independent columns of `match`."


def count_repeats(wanted: RecordSelection, scope: Scope) -> Readings:
    rows, is_whole_table = _fetch(wanted, scope)
    if rows["period"].is_null().all():
        return {}
    if rows["slice"].n_unique() > MAX_SLICES:
        raise Unmeasurable("too_many_slices", f"`by` gives more than {MAX_SLICES:,} slices.")
    records = rows.filter("is_record")
    matching = match(records, wanted.fields, cast(MatchModel | None, scope.state.model))
    if scope.table is scope.session.tables.get(scope.table.name):  # a gate's candidate may be spoilt
        scope.state.model = matching.model
    of_table: dict[str, object] = {"notes": [note for note, _ in matching.notes]} if matching.notes else {}
    of_table |= _tally(wanted, scope, matching) if is_whole_table else {}
    examples = _examples(wanted, records, matching, scope.redacted)
    readings = {}
    for counts in _counts(rows, matching).iter_rows(named=True):
        key = counts["period"], counts["slice"]
        details: dict[str, object] = {name: counts[name] for name in UNMATCHED_COUNTS if counts[name]}
        details |= of_table if key[0] == scope.span.last else {}
        if key in examples:
            details |= {"examples": examples[key], "query": scope.for_people(_has_key_of(scope.table, examples[key]))}
        readings[key] = _reading(counts["repeats"], counts["records"], details)
    return readings


def _fetch(wanted: RecordSelection, scope: Scope) -> tuple[pl.DataFrame, bool]:
    """Fetch the rows, and tell whether they are the whole table. A gate's candidate follows the earlier records."""
    table, span = scope.table, scope.span
    fetched = fetch_records(table, wanted, span)
    if not (span.whole and table.dataset.time):
        return in_order(fetched, wanted), True
    if not (published := published_table(scope)):
        return in_order(fetched, wanted), False
    earlier = fetch_records(published, wanted, Span(span.last - 1, span.last - 1)).with_columns(period=None)
    fetched = fetched.with_columns(time=pl.lit(2**62, pl.Int64))
    return in_order(pl.concat([fetched, earlier], how="vertical_relaxed"), wanted), True


def _tally(wanted: RecordSelection, scope: Scope, matching: Matching) -> dict[str, object]:
    """Return the details that count the table's entities, and tell of a collapse since the accepted count."""
    dataset, memory = scope.table.dataset, scope.state
    until = dataset.starts(scope.span.last).timestamp()
    if memory.accepted and cast(float, memory.accepted.get("until", 0)) > until:
        return {}  # an earlier period rightly has fewer
    among = wanted.among(dataset)
    tally = EntityCounts(entities=matching.entities, of=among, until=until, new_normals=memory.new_normals)
    collapse = collapse_since(memory.accepted, tally)
    return {"tally": tally} | ({"collapse": collapse} if collapse else {})


def _examples(
    wanted: RecordSelection, records: pl.DataFrame, matching: Matching, redacted: Collection[str]
) -> dict[ReadingKey, list[Example]]:
    """Return each period's and slice's first records that repeat another, each with its closest match."""
    pairs = matching.merges.sort("right", -pl.col("weight"), "left").unique("right", keep="first", maintain_order=True)
    pairs = pairs.hstack(records.select("period", "slice")[pairs["right"]]).drop_nulls("period")
    keys = records.select(wanted.keys)
    examples: dict[ReadingKey, list[Example]] = {}
    hidden = {name: REDACTED for name in wanted.key if is_private(name, redacted)}
    for pair in pairs.group_by("period", "slice", maintain_order=True).head(EXAMPLES).iter_rows(named=True):
        later, earlier = (
            dict(zip(wanted.key, keys.row(pair[side]), strict=True)) | hidden for side in ("right", "left")
        )
        example = Example(record=later, repeats=earlier, agreed=pair["agreed"])
        examples.setdefault((pair["period"], pair["slice"]), []).append(example)
    return examples


def _counts(rows: pl.DataFrame, matching: Matching) -> pl.DataFrame:
    flags = matching.records.select(
        records=True,
        repeats=pl.col("first") != pl.col("record"),
        not_compared=~pl.col("is_compared"),
        in_review="review",
    )
    matched = rows.filter("is_record").select("period", "slice").hstack(flags)
    others = rows.filter(~pl.col("is_record")).select(
        "period", "slice", null_keys=~pl.col("has_key"), repeated_keys="has_key"
    )
    return pl.concat([matched, others], how="diagonal").drop_nulls("period").group_by("period", "slice").sum()


def _reading(repeats: int, records: int, details: Details) -> Reading:
    if records and details.get("not_compared") == records:
        notes = cast(list[str], details.get("notes", []))
        return Reading(denominator=records, gap=("no_value", " ".join([NOTHING_TO_COMPARE, *notes])))
    return share_of(repeats, records, details)


def _has_key_of(table: Table, examples: list[Example]) -> str:
    def equals(name: str, text: str) -> str:
        column = table.column(name)
        if column.kind in ("integer", "string") and not column.as_written:
            return f"{column.value} = {table.literal(column, text)}"
        return f"{table.as_text(column)} = {table.sql.literal(text)}"

    keys = (key for example in examples for key in (example["repeats"], example["record"]))
    return " OR ".join(dict.fromkeys(all_of(*(equals(*part) for part in key.items())) for key in keys))
