"""Lets people check an entity map: a sample of its merges to label, and its accuracy on labelled pairs."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ebbline.app.datasets.entities import EntityMap
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.common.settings.reading import ReadOptions
from ebbline.sources.files.exports import unguarded
from ebbline.sources.files.records import Records

SAMPLE = 100
SIDES = {"left": "l", "right": "r"}
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


class Accuracy(NamedTuple):
    """A share is None where no labelled pair can show it."""

    pairs: int
    matches: int
    precision: float | None
    recall: float | None
    blocking_recall: float | None


def sample_of_merges(found: EntityMap) -> pl.DataFrame:
    """Drawn evenly, so that its labels estimate the merges' precision. With `match` filled in, it is a labels file."""
    merges = found.matching.merges
    merges = merges.filter(~found.matching.records["review"][merges["left"]])
    merges = merges.sample(min(SAMPLE, len(merges)), seed=0).sort("left", "right")
    wanted = found.wanted

    def both_sides(columns: dict[str, str]) -> list[pl.Series]:
        return [
            found.records[own][merges[side]].alias(f"{name}_{suffix}")
            for name, own in columns.items()
            for side, suffix in SIDES.items()
        ]

    return pl.DataFrame([
        *both_sides(dict(zip(wanted.key, wanted.keys, strict=True))),
        pl.Series("match", [None] * len(merges), pl.String),
        merges["agreed"].list.join(", "),
        *both_sides({field.name: field.value for field in wanted.fields}),
    ])  # fmt: skip


def refuse_to_lose_labels(path: Path) -> None:
    with suppress(Unmeasurable):  # then it is no file of labels
        if path.exists() and Records(path, ReadOptions(), ["match"]).text("match").str.len_bytes().sum():
            raise EbblineError(f"{path} has labels in its column `match`. Name another file for the sample.")


def read_labels(path: Path, key: tuple[str, ...], how: ReadOptions) -> Records:
    """Before the matching, so that a fault in the file shows at once."""
    columns = [*(f"{name}_{suffix}" for name in key for suffix in SIDES.values()), "match"]
    labels = Records(path, how, columns)
    for name in columns:
        labels.cells.column(name, f"A file of labelled pairs has the columns {', '.join(columns)}.")
    said = labels.text("match").str.to_lowercase().fill_null("")
    labels.refuse(~said.is_in([*ANSWERS, ""]), "match", "is neither yes nor no")
    if (said == "").all():
        raise EbblineError(f"{path}: no pair has a label. Write yes or no in the column `match`")
    return labels


def accuracy(found: EntityMap, labels: Records) -> Accuracy:
    """A pair with no label is passed over."""
    is_match = labels.text("match").str.to_lowercase().replace_strict(ANSWERS, default=None)
    left, right = (_places(found, labels, suffix, is_match.is_not_null()) for suffix in SIDES.values())
    first, second = found.matching.records[left], found.matching.records[right]
    meets = pl.Series([False] * len(first))
    for columns in found.matching.passes:
        meets |= (
            pl.select(pl.all_horizontal(first[name] == second[name] for name in columns)).to_series().fill_null(False)
        )
    meets &= first["is_compared"] & second["is_compared"]
    is_match, is_merged = is_match.drop_nulls(), found.ids[left] == found.ids[right]

    def share(part: pl.Series, among: pl.Series) -> float | None:
        return round(int((part & among).sum()) / int(among.sum()), 4) if among.any() else None

    shares = share(is_match, is_merged), share(is_merged, is_match), share(meets, is_match)
    return Accuracy(len(is_match), int(is_match.sum()), *shares)


def _places(found: EntityMap, labels: Records, suffix: str, is_labelled: pl.Series) -> pl.Series:
    """The records on one side of the labelled pairs."""
    keys, names = found.wanted.keys, [f"{name}_{suffix}" for name in found.wanted.key]
    written = pl.DataFrame({key: labels.text(name) for key, name in zip(keys, names, strict=True)})
    written = written.select(unguarded(pl.all()))
    known = found.records.select(pl.col(keys).str.strip_chars()).with_row_index("place").unique(keys, keep="first")
    places = written.join(known, on=keys, how="left", maintain_order="left")["place"]
    whole = f", with {' and '.join(names[:-1])}" if names[:-1] else ""
    labels.refuse(places.is_null() & is_labelled, names[-1], f"is not the key of a record{whole}")
    return places.filter(is_labelled)
