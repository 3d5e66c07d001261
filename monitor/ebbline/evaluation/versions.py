"""Rule versions: each edit of a check, or of how its dataset is read, makes a new one."""

import json
from collections.abc import Iterator, Mapping

from ebbline.checks.base import ROUTING_KEYS, Check, Definition
from ebbline.checks.registry import CHECK_TYPES, WRITTEN_CHECKS
from ebbline.common.secrets import scrub
from ebbline.common.words import digest
from ebbline.config.model import DATASET_KEYS, Dataset
from ebbline.evaluation.model import Evaluation
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import CurrentRule, RuleVersion
from ebbline_router.incidents import NEW

DEFAULTS = {"severity": "warn", "allow": "0"}  # A stored definition leaves these out.


def current_versions(db: Db, dataset: str) -> dict[str, RuleVersion]:
    return {version.check: version for version in t.rule_versions.find(db, dataset=dataset)}  # Later versions win.


def definitions_of(dataset: Dataset, checks: Mapping[str, Check]) -> dict[str, Definition]:
    """Return each check's definition as it is stored: with its dataset's settings, and without secrets."""
    settings = dataset.model_dump(mode="json", include=DATASET_KEYS, exclude_defaults=True)
    definitions = {name: check.definition | {"dataset": settings} for name, check in checks.items()}
    return dict(json.loads(scrub(json.dumps(definitions))))


def store_versions(db: Db, evaluation: Evaluation) -> tuple[dict[str, RuleVersion], list[str]]:
    """Store a version of each check that is new or edited. Return the current versions, and the edited checks."""
    name = evaluation.name
    current = current_versions(db, name)
    definitions = definitions_of(evaluation.dataset, {measured.name: measured.check for measured in evaluation.checks})
    new = []
    for measured in evaluation.checks:
        before = current.get(measured.name)
        if not before or before.definition != definitions[measured.name]:
            number = before.version + 1 if before else 1
            metric_id = measured.history.metric_id or None
            new.append(
                RuleVersion(NEW, name, measured.name, number, definitions[measured.name], evaluation.now, metric_id)
            )
    if new:
        rules = {rule.check: rule for rule in t.rules.find(db, dataset=name)}
        for version, version_id in zip(new, t.rule_versions.add_all(db, new), strict=True):
            current[version.check] = version._replace(id=version_id)
            rule = rules.get(version.check) or CurrentRule(name, version.check, version_id)
            rules[version.check] = rule._replace(rule_version_id=version_id)
        t.rules.put(db, [rules[version.check] for version in new])
    return current, [version.check for version in new if version.version > 1]


def limits_digest(definition: Definition) -> str:
    """Return a digest of how a rule judges, which leaves out whom it alerts."""
    return digest({key: value for key, value in definition.items() if key not in ROUTING_KEYS})


def check_of(definition: Definition) -> Check:
    return WRITTEN_CHECKS.validate({key: value for key, value in definition.items() if key != "dataset"})


def type_of(definition: Definition) -> type[Check]:
    return CHECK_TYPES[definition["type"]]


def _flatten(definition: Definition, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in definition.items():
        if key == "min_effect" and len(value) == 1:
            yield prefix + key, str(*value.values())
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def differences(before: Definition, after: Definition) -> list[str]:
    """Describe each key that an edit changed, as `min: 100 → 200`."""
    old, new = dict(_flatten(before)), dict(_flatten(after))
    unset = {key: DEFAULTS.get(key, "not set") for key in old | new if old.get(key) != new.get(key)}
    return [f"{key}: {old.get(key, default)} → {new.get(key, default)}" for key, default in unset.items()]
