"""Rule versions: each edit of a check, or of how its dataset is read, makes a new one."""

import json
from collections.abc import Iterator, Mapping
from functools import cache

from pydantic import TypeAdapter

from ebbline.checks.base import ROUTING_KEYS, Check, Definition
from ebbline.checks.registry import CHECK_TYPES, AnyCheck
from ebbline.common.secrets import scrub
from ebbline.common.words import digest
from ebbline.config.model import DATASET_KEYS, Dataset
from ebbline.evaluation.model import Evaluation
from ebbline.store import tables as t
from ebbline.store.records import CurrentRule, RuleVersion
from ebbline.store.table import Db
from ebbline_router.incidents import NEW

DEFAULTS = {"severity": "warn", "allow": "0"}  # a definition leaves them out


def current_versions(db: Db, dataset: str) -> dict[str, RuleVersion]:
    return {version.check: version for version in t.rule_versions.find(db, dataset=dataset)}  # the last of each


def definitions_of(dataset: Dataset, checks: Mapping[str, Check]) -> dict[str, Definition]:
    setting = dataset.model_dump(mode="json", include=DATASET_KEYS, exclude_defaults=True)
    written = {name: check.definition | {"dataset": setting} for name, check in checks.items()}
    return dict(json.loads(scrub(json.dumps(written))))


def keep_versions(db: Db, evaluation: Evaluation) -> tuple[dict[str, RuleVersion], list[str]]:
    """Return each check's version as it is now configured, and the checks that have just been edited."""
    name, current, new = evaluation.name, current_versions(db, evaluation.name), []
    definitions = definitions_of(evaluation.dataset, {m.name: m.check for m in evaluation.checks})
    for measured in evaluation.checks:
        before, definition = current.get(measured.name), definitions[measured.name]
        if not before or before.definition != definition:
            number, metric_id = before.version + 1 if before else 1, measured.history.metric_id or None
            new.append(RuleVersion(NEW, name, measured.name, number, definition, evaluation.now, metric_id))
    if new:
        rules = {rule.check: rule for rule in t.rules.find(db, dataset=name)}
        for version, number in zip(new, t.rule_versions.add_all(db, new), strict=True):
            current[key := version.check] = version._replace(id=number)
            rules[key] = rules.get(key, CurrentRule(name, key, number))._replace(rule_version_id=number)
        t.rules.put(db, [rules[version.check] for version in new])
    return current, [version.check for version in new if version.version > 1]


def limits_of(definition: Definition) -> str:
    """Identifies how a rule judges, whoever it tells."""
    return digest({key: value for key, value in definition.items() if key not in ROUTING_KEYS})


@cache
def _reader() -> TypeAdapter[Check]:
    return TypeAdapter(AnyCheck)


def check_of(definition: Definition) -> Check:
    return _reader().validate_python({k: v for k, v in definition.items() if k != "dataset"})


def type_of(definition: Definition) -> type[Check]:
    return CHECK_TYPES[definition["type"]]


def _flat(definition: Definition, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in definition.items():
        if key == "min_effect" and len(value) == 1:
            yield prefix + key, str(*value.values())
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def differences(before: Definition, after: Definition) -> list[str]:
    old, new = dict(_flat(before)), dict(_flat(after))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return [
        f"{key}: {old.get(key, DEFAULTS.get(key, 'not set'))} → {new.get(key, DEFAULTS.get(key, 'not set'))}"
        for key in changed
    ]
