"""Maps each record to its entity under a `duplicates` check, and lets people score that map on labelled pairs."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl

from ebbline.checks.entities.details import Collapse, EntityCounts, collapse_since
from ebbline.checks.entities.fields import MatchModel, RecordSelection
from ebbline.checks.entities.matching import Matching, entity_ids, match
from ebbline.checks.entities.records import fetch_records, in_order
from ebbline.checks.types.duplicates import DuplicatesMetric
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.common.projections import Json
from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.evaluation.advice import refresh_advice
from ebbline.evaluation.loading import start_evaluation
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.versions import store_versions
from ebbline.sources.files.exports import unguarded
from ebbline.sources.files.records import Records
from ebbline.sources.session import SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.observations import save_histories
from ebbline.store.record_table import Db
from ebbline.store.records import EntityFounders

MAP_COLUMNS = ("entity", "rule_version", "review")
SAMPLED_MERGES = 100
SIDES = {"left": "l", "right": "r"}
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


@dataclass(frozen=True)
class EntityMap:
    wanted: RecordSelection
    records: pl.DataFrame  # as fetched, in the matching's order
    matching: Matching
    ids: pl.Series
    rule_version: int
    left_out: dict[str, int]  # rows whose key is null, or is an earlier row's
    collapse: Collapse | None

    @cached_property
    def summary(self) -> Json:
        flags = self.matching.records
        return {
            "records": len(self.records),
            "entities": self.ids.n_unique(),
            "rule_version": self.rule_version,
            "in_review": flags["review"].sum(),
            "not_compared": (~flags["is_compared"]).sum(),
            **self.left_out,
            "collapse": self.collapse,
            "notes": [sentence for sentence, _ in self.matching.notes],
        }

    @property
    def rows(self) -> pl.DataFrame:
        keys = self.records.select(self.wanted.keys).rename(dict(zip(self.wanted.keys, self.wanted.key, strict=True)))
        review = self.matching.records["review"]
        return keys.with_columns(entity=self.ids, rule_version=self.rule_version, review=review)


def map_entities(context: Context, name: str, check: str, metric: DuplicatesMetric) -> EntityMap:
    """Match the records, and store the rule version, its model and the entities' founders. Nothing is judged."""
    if taken := [column for column in metric.key if column in MAP_COLUMNS]:
        raise EbblineError(f"{name}.{check}: the map has its own column {taken[0]!r}. Rename the key's in a `query`")
    with context.store.read() as db:
        (measured,) = _begin(db, context, name, check).checks
    with SourceSession(context.config) as session:
        rows = in_order(fetch_records(session.table(name), metric.wanted), metric.wanted)
    records = rows.filter("is_record")
    if records.is_empty():
        raise EbblineError(f"{name} has no records with a key")
    matching = match(records, metric.fields, cast(MatchModel | None, measured.history.model))
    entity = matching.records.select(pl.when("review").then("record").otherwise("first")).to_series()
    with context.store.write(dataset_lock(name)) as db:
        version = _keep_model(db, _begin(db, context, name, check), matching.model)
        before = t.founders.last(db, dataset=name, check=check)
        keys = records.select(metric.wanted.keys).iter_rows()
        ids, founders = entity_ids(keys, entity, before.packed if before else b"")
        t.founders.put(db, [EntityFounders(name, check, founders)])

    memory = measured.metric_state()
    among = metric.wanted.among(context.config.datasets[name])
    until = context.clock().timestamp()
    counts = EntityCounts(entities=matching.entities, of=among, until=until, new_normals=memory.new_normals)
    collapse = collapse_since(memory.accepted, counts)
    keyed = int(rows["has_key"].sum())
    left_out = {"null_keys": len(rows) - keyed, "repeated_keys": keyed - len(records)}
    return EntityMap(metric.wanted, records, matching, ids, version, left_out, collapse)


def _begin(db: Db, context: Context, name: str, check: str) -> Evaluation:
    evaluation = start_evaluation(db, context.config, name, context.clock())
    evaluation.checks = [measured for measured in evaluation.checks if measured.name == check]
    return evaluation


def _keep_model(db: Db, evaluation: Evaluation, model: MatchModel) -> int:
    """Store the matching's model, and return the number of the rule version."""
    (measured,) = evaluation.checks
    assert measured.digest
    measured.history.model = model
    save_histories(db, evaluation.name, {measured.digest: measured.history})
    versions, edited = store_versions(db, evaluation)
    for check in edited:
        refresh_advice(db, evaluation.name, check)
    return versions[measured.name].version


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
