"""Draws pairs of records for people to label, and scores a map of entities on their labels."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ebbline.app.datasets.entities import EntityMap
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.sources.files.exports import unguarded
from ebbline.sources.files.records import Records

SAMPLED_MERGES = 100
SIDES = {"left": "l", "right": "r"}
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


class Accuracy(NamedTuple):
    """How well a map agrees with labelled pairs. A share is None where no pair can show it."""

    pairs: int
    matches: int
    precision: float | None
    recall: float | None
    blocking_recall: float | None


def sample_of_merges(entity_map: EntityMap) -> pl.DataFrame:
    """Draw merged pairs evenly, so that labels in its column `match` estimate the merges' precision."""
    merges = entity_map.matching.merges
    merges = merges.filter(~entity_map.matching.records["review"][merges["left"]])
    merges = merges.sample(min(SAMPLED_MERGES, len(merges)), seed=0).sort("left", "right")
    wanted = entity_map.wanted

    def both_sides(columns: dict[str, str]) -> list[pl.Series]:
        return [
            entity_map.records[column][merges[side]].alias(f"{name}_{suffix}")
            for name, column in columns.items()
            for side, suffix in SIDES.items()
        ]

    keys = both_sides(dict(zip(wanted.key, wanted.keys, strict=True)))
    values = both_sides({field.name: field.value for field in wanted.fields})
    blank_labels = pl.Series("match", [None] * len(merges), pl.String)
    return pl.DataFrame([*keys, blank_labels, merges["agreed"].list.join(", "), *values])


def refuse_to_lose_labels(path: Path) -> None:
    with suppress(Unmeasurable):  # then it is no file of labels
        if path.exists() and Records(path, ReadOptions(), ["match"]).text("match").str.len_bytes().sum():
            raise EbblineError(f"{path} has labels in its column `match`. Name another file for the sample.")


def read_labels(path: Path, key: tuple[str, ...], options: ReadOptions) -> Records:
    """Read and check a file of labelled pairs. It needs no map, so a fault can show before the slow matching."""
    columns = [*(f"{name}_{suffix}" for name in key for suffix in SIDES.values()), "match"]
    labels = Records(path, options, columns)
    for name in columns:
        labels.cells.column(name, f"A file of labelled pairs has the columns {', '.join(columns)}.")
    answers = labels.text("match").str.to_lowercase().fill_null("")
    labels.refuse(~answers.is_in([*ANSWERS, ""]), "match", "is neither yes nor no")
    if (answers == "").all():
        raise EbblineError(f"{path}: no pair has a label. Write yes or no in the column `match`")
    return labels


def accuracy(entity_map: EntityMap, labels: Records) -> Accuracy:
    """Score the map on the pairs that have a label."""
    is_match = labels.text("match").str.to_lowercase().replace_strict(ANSWERS, default=None)
    left, right = (_record_numbers(entity_map, labels, suffix, is_match.is_not_null()) for suffix in SIDES.values())
    first, second = entity_map.matching.records[left], entity_map.matching.records[right]
    share_a_block = pl.Series([False] * len(first))
    for columns in entity_map.matching.passes:
        agree = pl.all_horizontal(first[name] == second[name] for name in columns)
        share_a_block |= pl.select(agree).to_series().fill_null(False)
    share_a_block &= first["is_compared"] & second["is_compared"]
    is_match = is_match.drop_nulls()
    is_merged = entity_map.ids[left] == entity_map.ids[right]

    def share(part: pl.Series, among: pl.Series) -> float | None:
        return round(int((part & among).sum()) / int(among.sum()), 4) if among.any() else None

    shares = share(is_match, is_merged), share(is_merged, is_match), share(share_a_block, is_match)
    return Accuracy(len(is_match), int(is_match.sum()), *shares)


def _record_numbers(entity_map: EntityMap, labels: Records, suffix: str, is_labelled: pl.Series) -> pl.Series:
    """Return the positions in the map of the records on one side of the labelled pairs."""
    keys = entity_map.wanted.keys
    names = [f"{name}_{suffix}" for name in entity_map.wanted.key]
    written = pl.DataFrame({key: labels.text(name) for key, name in zip(keys, names, strict=True)})
    written = written.select(unguarded(pl.all()))
    known = entity_map.records.select(pl.col(keys).str.strip_chars()).with_row_index("place").unique(keys, keep="first")
    places = written.join(known, on=keys, how="left", maintain_order="left")["place"]
    whole = f", with {' and '.join(names[:-1])}" if names[:-1] else ""
    labels.refuse(places.is_null() & is_labelled, names[-1], f"is not the key of a record{whole}")
    return places.filter(is_labelled)
