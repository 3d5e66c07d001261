"""From records to entities: clean, block, score, and merge what two independent signals support."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ebbline.checks.entities import blocking, cleaning, linking
from ebbline.checks.entities.blocking import Pass
from ebbline.checks.entities.cleaning import Crowd
from ebbline.checks.entities.kinds import LARGEST_ENTITY, SIGNALS, MatchField
from ebbline.checks.entities.model import Parameters
from ebbline.common import words
from ebbline.common.errors import Unmeasurable

NAMED_PLACEHOLDERS = 2  # of a column
ENOUGH_TO_KEEP = (
    500  # different records. A model that saw fewer is trained again, since it may have seen only the first
)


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
    """A record goes by its place in the input."""

    records: pl.DataFrame  # `record`, `first` of its cluster, `review`, `is_compared`, and the columns of the passes
    merges: pl.DataFrame  # `left`, `right`, `weight`, and the names of the fields that `agreed`
    model: Parameters
    passes: list[Pass]
    placeholders: list[Crowd]
    refused: list[Crowd]

    @property
    def entities(self) -> int:
        """A cluster that is marked for review counts as one, or a collapse into it would go unseen."""
        return self.records["first"].n_unique()

    @property
    def notes(self) -> list[tuple[str, Crowd]]:
        """What was too common to use in full. A sentence never holds the value."""
        said = [(crowd, "That value is a placeholder, and no signal.") for crowd in self.placeholders]
        said += [(crowd, "A pass on it alone would make too many pairs, and was refused.") for crowd in self.refused]
        return [(f"{crowd.records:,} records share one value of {crowd.column}. {end}", crowd) for crowd, end in said]


def match(written: pl.DataFrame, fields: Sequence[MatchField], model: Parameters | None) -> Matching:
    """`written` has each field's text under its `value`, the earliest record first. Without a model, it trains one."""
    records, placeholders = _clean(written, fields)
    # A thousand copies of one record would make half a million pairs. Two of them stand for all.
    is_needed = pl.col("copy") < 2
    passes, crowded = blocking.choose_passes(records.filter(is_needed), fields)
    refused = [_largest_crowd(written, records, field) for field in crowded]
    has_signals = _signals(fields, {field: _is_rare(field, is_needed) for field in fields}) >= SIGNALS
    records = records.with_columns(is_compared=has_signals & blocking.is_in_a_pass(passes))
    compared = records.filter(is_needed, "is_compared").with_columns(
        part for field in fields for part in cleaning.parts(field)
    )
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
    return Matching(records, merges, model, passes, placeholders, refused)


def _clean(written: pl.DataFrame, fields: Sequence[MatchField]) -> tuple[pl.DataFrame, list[Crowd]]:
    values, crowds = [field.value for field in fields], []
    records = written.lazy().select(cleaning.cleaned(field).alias(field.value) for field in fields).collect()
    distinct = records.unique()
    for field in fields:
        if found := cleaning.placeholders(distinct, field):
            own = records[field.value]
            crowds += [
                cleaning.crowd_of(written[field.value], own, field, value) for value in found[:NAMED_PLACEHOLDERS]
            ]
            records = records.with_columns(own.set(own.is_in(found).fill_null(False), None))
    records = records.with_columns(record=pl.int_range(pl.len())).with_columns(
        original=pl.col("record").first().over(values),
        copy=pl.int_range(pl.len()).over(values),
        **{name: stem for field in fields for name, stem in blocking.stems(field).items()},
    )
    return records, crowds


def _largest_crowd(written: pl.DataFrame, records: pl.DataFrame, field: MatchField) -> Crowd:
    own = records[field.value]
    return cleaning.crowd_of(written[field.value], own, field, own.drop_nulls().mode().min())


def _is_rare(field: MatchField, is_counted: pl.Expr) -> pl.Expr:
    """Whether a record's value is rare enough for an agreement on it to be a signal."""
    population = pl.max_horizontal(is_counted.sum(), linking.SMALLEST_POPULATION)
    is_rare: pl.Expr = is_counted.sum().over(field.value) * 2**linking.SIGNAL_BITS <= population
    return pl.col(field.value).is_not_null() & is_rare


def _signals(fields: Sequence[MatchField], present: dict[MatchField, pl.Expr]) -> pl.Expr:
    signals = dict.fromkeys(field.signal for field in fields)
    return pl.sum_horizontal(
        pl.any_horizontal(present[field] for field in fields if field.signal == signal) for signal in signals
    )


def _supported(pairs: pl.DataFrame, fields: Sequence[MatchField]) -> pl.DataFrame:
    agrees = {field: pl.col(field.value) for field in fields}
    agreed = pl.concat_list(pl.when(agrees[field]).then(pl.lit(field.name)) for field in fields).list.drop_nulls()
    return pairs.filter(_signals(fields, agrees) >= SIGNALS).select("left", "right", "weight", agreed=agreed)


def _with_copies(merges: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """A record's further copies merge wherever its first copy did."""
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
