"""Maps each record of a dataset to its entity, under a `duplicates` check's rule version."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import polars as pl

from ebbline.checks.entities.details import Collapse, EntityCounts, collapse_since
from ebbline.checks.entities.ids import entity_ids
from ebbline.checks.entities.matching import Matching, match
from ebbline.checks.entities.model import Parameters
from ebbline.checks.metrics.records import Wanted, fetch_records, in_order
from ebbline.checks.types.duplicates import RepeatedEntities
from ebbline.common.errors import EbblineError
from ebbline.common.views import Json
from ebbline.evaluation import scanning
from ebbline.evaluation.advice import refresh_advice
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.versions import keep_versions
from ebbline.sources.session import SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.history import save_histories
from ebbline.store.locks import dataset_lock
from ebbline.store.records import Founders
from ebbline.store.table import Db

OWN_COLUMNS = ("entity", "rule_version", "review")


@dataclass(frozen=True)
class EntityMap:
    wanted: Wanted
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
        return keys.with_columns(
            entity=self.ids, rule_version=self.rule_version, review=self.matching.records["review"]
        )


def map_entities(context: Context, name: str, check: str, metric: RepeatedEntities) -> EntityMap:
    """Nothing is judged, and nobody is told. The store keeps the rule version, its model and the entities' founders."""
    if taken := [column for column in metric.key if column in OWN_COLUMNS]:
        raise EbblineError(f"{name}.{check}: the map has its own column {taken[0]!r}. Rename the key's in a `query`")
    with context.store.read() as db:
        (measured,) = _begin(db, context, name, check).checks
    with SourceSession(context.config) as session:
        rows = in_order(fetch_records(session.table(name), metric.wanted), metric.wanted)
    records = rows.filter("is_record")
    if records.is_empty():
        raise EbblineError(f"{name} has no records with a key")
    matching = match(records, metric.fields, cast(Parameters | None, measured.history.model))
    entity = matching.records.select(pl.when("review").then("record").otherwise("first")).to_series()
    with context.store.write(dataset_lock(name)) as db:
        version = _keep_model(db, _begin(db, context, name, check), matching.model)
        before = t.founders.last(db, dataset=name, check=check)
        keys = records.select(metric.wanted.keys).iter_rows()
        ids, founders = entity_ids(keys, entity, before.packed if before else b"")
        t.founders.put(db, [Founders(name, check, founders)])
    memory, among = measured.memory(), metric.wanted.among(context.config.datasets[name])
    tally = EntityCounts(
        entities=matching.entities, of=among, until=context.clock().timestamp(), new_normals=memory.new_normals
    )
    collapse = collapse_since(memory.accepted, tally)
    keyed = int(rows["has_key"].sum())
    left_out = {"null_keys": len(rows) - keyed, "repeated_keys": keyed - len(records)}
    return EntityMap(metric.wanted, records, matching, ids, version, left_out, collapse)


def _begin(db: Db, context: Context, name: str, check: str) -> Evaluation:
    evaluation = scanning.begin(db, context, name, context.clock())
    evaluation.checks = [measured for measured in evaluation.checks if measured.name == check]
    return evaluation


def _keep_model(db: Db, evaluation: Evaluation, model: Parameters) -> int:
    (measured,) = evaluation.checks
    assert measured.digest
    measured.history.model = model
    save_histories(db, evaluation.name, {measured.digest: measured.history})
    versions, edited = keep_versions(db, evaluation)
    for check in edited:
        refresh_advice(db, evaluation.name, check)
    return versions[measured.name].version
