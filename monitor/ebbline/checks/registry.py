"""Every type of check. A new type is listed here; `base.py` says how to write one."""

from typing import Annotated

from ebbline.checks.base import Check
from ebbline.common.settings.registry import Registry

_WRITTEN = {
    "volume": "volume:Volume",
    "metric": "metric:MetricCheck",
    "freshness": "freshness:Freshness",
    "lag": "lag:Lag",
    "schema": "schema:Schema",
    "not_null": "not_null:NotNull",
    "unique": "unique:Unique",
    "valid": "valid:Valid",
    "references": "references:References",
    "distribution": "distribution:Distribution",
    "coverage": "coverage:Coverage",
    "completeness": "completeness:Completeness",
    "reconciliation": "reconciliation:Reconciliation",
    "watch": "watch:Watch",
    "restatement": "restatement:Restatement",
    "duplicates": "duplicates:Duplicates",
    "dbt": "dbt:DbtCheck",
    "deploy": "deploy:Deploy",
}
_MADE_BY_GATES = {"published_age": "upkeep:PublishedAge", "quarantine_review": "upkeep:ReviewDeadline"}

WRITTEN_CHECKS = Registry[Check]("ebbline.checks.types", _WRITTEN)
CHECK_TYPES = Registry[Check]("ebbline.checks.types", _WRITTEN | _MADE_BY_GATES)
AnyCheck = Annotated[Check, WRITTEN_CHECKS]
