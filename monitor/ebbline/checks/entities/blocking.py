"""Chooses the passes that bring records together for comparing, and counts their pairs before any is made."""

from collections.abc import Sequence
from itertools import combinations, product

import polars as pl

from ebbline.checks.entities.fields import MatchField

PAIRS_A_RECORD, PAIRS_ANYWAY = 3, 100_000  # one pass may make the larger of these
Pass = tuple[str, ...]  # the columns in which two records must be equal


def stems(field: MatchField) -> dict[str, pl.Expr]:
    """Return parts of a value by name, of which a typing error seldom spoils all."""
    value = pl.col(field.value)
    words = value.str.split(" ")
    match field.kind:
        case "name" | "text":
            parts = [words.list.first().str.head(4), words.list.last().str.head(4)]
        case "address":
            parts = [pl.concat_str(value.str.extract(r"(\d+)"), value.str.extract(r"(\p{L}{3}|\d+(st|nd|rd|th))"))]
        case "phone":
            parts = [value.str.tail(7)]
        case "email":
            parts = [value.str.split("@").list.first()]
        case _:
            parts = []
    return {f"stem{field.place}_{place}": stem for place, stem in enumerate(parts)}


def count_pairs(records: pl.DataFrame, columns: Pass) -> int:
    sizes = records.select(columns).drop_nulls().group_by(columns).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())


def most_pairs(records: int) -> int:
    return max(PAIRS_ANYWAY, PAIRS_A_RECORD * records)


def choose_passes(records: pl.DataFrame, fields: Sequence[MatchField]) -> tuple[list[Pass], list[MatchField]]:
    """Give each field the widest passes of its own that are affordable. Fields with too many pairs go in twos.

    Return the passes, and the fields whose values too many records share for a pass on them alone.
    """

    def affordable(wide: list[Pass], narrow: Pass) -> list[Pass]:
        for passes in (wide, [narrow]):
            if cheap := [columns for columns in passes if count_pairs(records, columns) <= most_pairs(len(records))]:
                return cheap
        return []

    keys = {field: list(stems(field)) or [field.value] for field in fields}
    alone = {field: affordable([(key,) for key in keys[field]], (field.value,)) for field in fields}
    passes = [columns for field in fields for columns in alone[field]]
    crowded = [field for field in fields if alone[field] != [(key,) for key in keys[field]]]
    for first, second in combinations(crowded, 2):
        passes += affordable(list(product(keys[first], keys[second])), (first.value, second.value))
    return passes, [field for field in fields if not alone[field]]


def is_in_a_pass(passes: Sequence[Pass]) -> pl.Expr:
    return pl.any_horizontal(False, *(pl.all_horizontal(pl.col(columns).is_not_null()) for columns in passes))
