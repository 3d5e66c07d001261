"""Rule versions: each edit of a check, or of how its dataset is read, makes a new one."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from monitor.checks.base import ROUTING_KEYS, Check, Definition
from monitor.checks.registry import CHECK_TYPES, AnyCheck
from monitor.config.model import Dataset
from monitor.evaluation.model import Evaluation
from monitor.secrets import scrub
from monitor.store.connection import Db, Record, insert_all, upsert
from monitor.store.tables import rule_versions, rules
from monitor.words import digest

DEFAULTS = {"severity": "warn", "allow": "0"}  # a definition leaves them out
DATASET_KEYS = {"table", "query", "file", "time", "period", "timezone", "stored_timezone", "holidays", "dates"}


def current_versions(db: Db, dataset: str) -> dict[str, Record]:
    current = sa.select(rule_versions).join(rules, rules.c.rule_version_id == rule_versions.c.id)
    return {row.check: row for row in db.execute(current.where(rules.c.dataset == dataset))}


def definitions_of(dataset: Dataset, checks: Mapping[str, Check]) -> dict[str, Any]:
    setting = dataset.model_dump(mode="json", include=DATASET_KEYS, exclude_defaults=True)
    written = {name: check.definition | {"dataset": setting} for name, check in checks.items()}
    return dict(json.loads(scrub(json.dumps(written))))


def keep_versions(db: Db, evaluation: Evaluation) -> tuple[dict[str, Record], list[str]]:
    """Return each check's version as it is now configured, and the checks whose version just changed."""
    name, current = evaluation.name, current_versions(db, evaluation.name)
    definitions = definitions_of(evaluation.dataset, {m.name: m.check for m in evaluation.checks})
    edited: list[dict[str, Any]] = []
    for measured in evaluation.checks:
        definition = definitions[measured.name]
        before = current.get(measured.name)
        if not before or before.definition != definition:
            version = {"version": before.version + 1 if before else 1, "metric_id": measured.history.metric_id}
            edited.append({"dataset": name, "check": measured.name, "definition": definition, **version})
    if not edited:
        return current, []
    ids = insert_all(db, rule_versions, [row | {"created_at": evaluation.now} for row in edited])
    pointers = zip(edited, ids, strict=True)
    upsert(db, rules, [{"dataset": name, "check": row["check"], "rule_version_id": new} for row, new in pointers])
    return current_versions(db, name), [row["check"] for row in edited if row["version"] > 1]


def limits_of(definition: dict[str, Any]) -> str:
    """Identifies how a rule judges, whoever it tells."""
    return digest({key: value for key, value in definition.items() if key not in ROUTING_KEYS})


def rules_digest(dataset: Dataset) -> str:
    setting = dataset.model_dump(mode="json", include=DATASET_KEYS | {"source", "consumers"})
    return digest([setting, {name: check.definition for name, check in dataset.checks.items()}])


@cache
def _reader() -> TypeAdapter[Check]:
    return TypeAdapter(AnyCheck)


def check_of(definition: dict[str, Any]) -> Check:
    return _reader().validate_python({k: v for k, v in definition.items() if k != "dataset"})


def type_of(definition: Definition) -> type[Check]:
    return CHECK_TYPES[definition["type"]]


def _flat(definition: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in definition.items():
        if key == "min_effect" and len(value) == 1:
            yield prefix + key, str(*value.values())
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    old, new = dict(_flat(before)), dict(_flat(after))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return [
        f"{key}: {old.get(key, DEFAULTS.get(key, 'not set'))} → {new.get(key, DEFAULTS.get(key, 'not set'))}"
        for key in changed
    ]
