"""From records to entities: clean, block, score, and merge what two independent signals support."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ebbline.checks.entities import blocking, cleaning, linking
from ebbline.checks.entities.blocking import Pass
from ebbline.checks.entities.cleaning import Crowd
from ebbline.checks.entities.fields import LARGEST_ENTITY, SIGNALS, MatchField, MatchModel
from ebbline.common import words
from ebbline.common.errors import Unmeasurable

NAMED_PLACEHOLDERS = 2  # of a column
# A model that saw fewer different records is trained again, since it may have seen only the first.
ENOUGH_TO_KEEP = 500


class TooCommon(Unmeasurable):
    def __init__(self, crowd: Crowd, most: int) -> None:
        super().__init__(
            "too_costly",
            f"No record can be compared: {words.count(crowd.records, 'record')} share one value of {crowd.column}, "
            f"so a pass on it would make more than {most:,} pairs. Add a more telling column to `match`.",
        )
        self.crowd = crowd


@dataclass(frozen=True)
class Matching:
    """The entities that were found. A record goes by its place in the input."""

    records: pl.DataFrame  # `record`, `first` of its cluster, `review`, `is_compared`, and the columns of the passes
    merges: pl.DataFrame  # `left`, `right`, `weight`, and the names of the fields that `agreed`
    model: MatchModel
    passes: list[Pass]
    notes: list[tuple[str, Crowd]]  # a sentence on each value that was too common to use in full, without the value

    @property
    def entities(self) -> int:
        """The number of clusters. One marked for review counts as one, or a collapse into it would go unseen."""
        return self.records["first"].n_unique()


def match(written: pl.DataFrame, fields: Sequence[MatchField], model: MatchModel | None) -> Matching:
    """Cluster records, given the earliest first, with each field's text under its `value`. Train if need be."""
    records, placeholders = _clean(written, fields)
    # A thousand copies of one record would make half a million pairs. Two of them stand for all.
    is_needed = pl.col("copy") < 2
    passes, crowded = blocking.choose_passes(records.filter(is_needed), fields)
    refused = [_largest_crowd(written, records, field) for field in crowded]
    has_signals = _signals(fields, {field: linking.is_rare(field, is_needed) for field in fields}) >= SIGNALS
    records = records.with_columns(is_compared=has_signals & blocking.is_in_a_pass(passes))
    parts = [part for field in fields for part in cleaning.parts(field)]
    compared = records.filter(is_needed, "is_compared").with_columns(parts)
    most = blocking.most_pairs(len(records))
    if compared.is_empty() and refused:
        raise TooCommon(max(refused, key=lambda crowd: crowd.records), most)
    # A large table has too many pairs in any column of few values. That is no news, unless one value is to blame.
    refused = [crowd for crowd in refused if math.comb(crowd.records, 2) > most]
    if not model or model["records"] < ENOUGH_TO_KEEP:
        model = linking.train(compared.filter(pl.col("copy") == 0), fields)
    merges = _with_copies(_supported(linking.likely_pairs(compared, fields, model, passes), fields), records)
    records = records.with_columns(first=_first_of_cluster(merges, len(records)))
    records = records.with_columns(review=pl.len().over("first") > LARGEST_ENTITY)
    remarks = [(crowd, "That value is a placeholder, and no signal.") for crowd in placeholders]
    remarks += [(crowd, "A pass on it alone would make too many pairs, and was refused.") for crowd in refused]
    notes = [(f"{crowd.records:,} records share one value of {crowd.column}. {end}", crowd) for crowd, end in remarks]
    return Matching(records, merges, model, passes, notes)


def _clean(written: pl.DataFrame, fields: Sequence[MatchField]) -> tuple[pl.DataFrame, list[Crowd]]:
    """Clean each field and blank its placeholders. Number the records, and each one's exact copies."""
    values = [field.value for field in fields]
    crowds = []
    records = written.lazy().select(cleaning.cleaned(field).alias(field.value) for field in fields).collect()
    distinct = records.unique()
    for field in fields:
        if placeholders := cleaning.placeholders(distinct, field):
            cleaned = records[field.value]
            for value in placeholders[:NAMED_PLACEHOLDERS]:
                crowds.append(cleaning.crowd_of(written[field.value], cleaned, field, value))
            records = records.with_columns(cleaned.set(cleaned.is_in(placeholders).fill_null(False), None))
    records = records.with_columns(record=pl.int_range(pl.len())).with_columns(
        original=pl.col("record").first().over(values),
        copy=pl.int_range(pl.len()).over(values),
        **{name: stem for field in fields for name, stem in blocking.stems(field).items()},
    )
    return records, crowds


def _largest_crowd(written: pl.DataFrame, records: pl.DataFrame, field: MatchField) -> Crowd:
    cleaned = records[field.value]
    return cleaning.crowd_of(written[field.value], cleaned, field, cleaned.drop_nulls().mode().min())


def _signals(fields: Sequence[MatchField], present: dict[MatchField, pl.Expr]) -> pl.Expr:
    """Count the independent signals among the fields that are present."""
    signals = dict.fromkeys(field.signal for field in fields)
    return pl.sum_horizontal(
        pl.any_horizontal(present[field] for field in fields if field.signal == signal) for signal in signals
    )


def _supported(pairs: pl.DataFrame, fields: Sequence[MatchField]) -> pl.DataFrame:
    agrees = {field: pl.col(field.value) for field in fields}
    agreed = pl.concat_list(pl.when(agrees[field]).then(pl.lit(field.name)) for field in fields).list.drop_nulls()
    return pairs.filter(_signals(fields, agrees) >= SIGNALS).select("left", "right", "weight", agreed=agreed)


def _with_copies(merges: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Merge a record's further copies wherever its first copy was merged."""
    second = records.filter(pl.col("copy") == 1).select("original", right="record")
    further = records.filter(pl.col("copy") > 1).select("original", "record")
    alike = merges.join(second, on="right").sort("weight", "left").unique("original", keep="last")
    copied = alike.join(further, on="original").with_columns(right="record")
    return pl.concat([merges, copied.select(merges.columns)]).sort("left", "right")


def _first_of_cluster(merges: pl.DataFrame, records: int) -> pl.Series:
    ends = merges["left"].to_numpy(), merges["right"].to_numpy()
    _, cluster = connected_components(coo_array((np.ones(len(merges)), ends), (records, records)), directed=False)
    _, first = np.unique(cluster, return_index=True)
    return pl.Series(first[cluster], dtype=pl.Int64)


def entity_ids(keys: Iterable[tuple[str, ...]], entity: pl.Series, founders: bytes) -> tuple[pl.Series, bytes]:
    """Name each entity after its founder, the record that was first when the entity was first seen.

    `founders` packs a hash of each founder's key, the oldest first. It only grows, so entities that are merged take the
    older id, and get their own back if they part again. Return the ids, and the founders with the new ones.
    """
    packed = b"".join(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest() for key in keys)
    known = pl.DataFrame({"hash": np.frombuffer(founders, "<u8")}).with_row_index("age")
    records = pl.DataFrame({"hash": np.frombuffer(packed, "<u8"), "entity": entity})
    records = records.join(known, on="hash", how="left", maintain_order="left").with_row_index("place")
    founder = pl.col("hash").sort_by("age", "place", nulls_last=True).first().over("entity")
    records = records.with_columns(founder=founder)
    new = records.filter(pl.col("hash") == pl.col("founder"), pl.col("age").is_null())["hash"]
    ids = pl.Series([f"e{number:016x}" for number in records["founder"]], dtype=pl.String)
    return ids, founders + new.to_numpy().astype("<u8").tobytes()
