"""Maps each record to its entity under a `duplicates` check."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import polars as pl

from ebbline.checks.entities.details import Collapse, EntityCounts, collapse_since
from ebbline.checks.entities.fields import MatchModel, RecordSelection
from ebbline.checks.entities.matching import Matching, entity_ids, match
from ebbline.checks.entities.records import fetch_records, in_order
from ebbline.checks.types.duplicates import DuplicatesMetric
from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.evaluation.advice import refresh_advice
from ebbline.evaluation.loading import start_evaluation
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.versions import store_versions
from ebbline.sources.session import SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.observations import save_histories
from ebbline.store.record_table import Db
from ebbline.store.records import EntityFounders

MAP_COLUMNS = ("entity", "rule_version", "review")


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
