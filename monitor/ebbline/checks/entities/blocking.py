"""Chooses the passes that bring records together for comparing, and counts their pairs before any is made."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import polars as pl

from ebbline.checks.entities.kinds import MatchField

PAIRS_A_RECORD, PAIRS_ANYWAY = 3, 100_000  # that one pass may make
Pass = tuple[str, ...]  # the columns in which two records must be equal


class Blocking(NamedTuple):
    passes: list[Pass]
    refused: list[MatchField]  # too many records share their values for a pass on them alone


def stems(field: MatchField) -> dict[str, pl.Expr]:
    """Parts of a value, of which a typing error seldom spoils all."""
    value = pl.col(field.value)
    words = value.str.split(" ")
    match field.kind:
        case "name" | "text":
            found = [words.list.first().str.head(4), words.list.last().str.head(4)]
        case "address":
            found = [pl.concat_str(value.str.extract(r"(\d+)"), value.str.extract(r"(\p{L}{3}|\d+(st|nd|rd|th))"))]
        case "phone":
            found = [value.str.tail(7)]
        case "email":
            found = [value.str.split("@").list.first()]
        case _:
            found = []
    return {f"stem{field.place}_{place}": stem for place, stem in enumerate(found)}


def count_pairs(records: pl.DataFrame, columns: Pass) -> int:
    sizes = records.select(columns).drop_nulls().group_by(columns).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())


def most_pairs(records: int) -> int:
    return max(PAIRS_ANYWAY, PAIRS_A_RECORD * records)


def choose_passes(records: pl.DataFrame, fields: Sequence[MatchField]) -> Blocking:
    """Each field gets the widest passes of its own that are affordable. The others go in twos."""

    def affordable(wide: list[Pass], narrow: Pass) -> list[Pass]:
        for passes in (wide, [narrow]):
            if found := [each for each in passes if count_pairs(records, each) <= most_pairs(len(records))]:
                return found
        return []

    keys = {field: list(stems(field)) or [field.value] for field in fields}
    alone = {field: affordable([(key,) for key in keys[field]], (field.value,)) for field in fields}
    passes = [each for own in alone.values() for each in own]
    crowded = [field for field in fields if alone[field] != [(key,) for key in keys[field]]]
    for first, second in combinations(crowded, 2):
        passes += affordable(list(product(keys[first], keys[second])), (first.value, second.value))
    return Blocking(passes, [field for field in fields if not alone[field]])


def is_in_a_pass(passes: Sequence[Pass]) -> pl.Expr:
    return pl.any_horizontal(False, *(pl.all_horizontal(pl.col(each).is_not_null()) for each in passes))
