"""A stored result, as the commands, the API and the Python calls give it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from monitor.store.connection import Db, Record, among, fields
from monitor.store.tables import results, rule_versions, snapshots
from router.terms import Severity, State, holds

RESULTS = (
    sa.select(
        results,
        snapshots.c.name.label("snapshot"),
        snapshots.c.period,
        snapshots.c.period_start,
        *rule_versions.c["dataset", "check", "version"],
    )
    .join(snapshots)
    .join(rule_versions)
)


@dataclass(frozen=True, kw_only=True)
class Result:
    """One check's judgement of one snapshot, for one consumer and slice."""

    dataset: str
    check: str
    consumer: str
    snapshot: str | None
    period: str
    slice: dict[str, Any] | None
    state: State
    severity: Severity
    reason_code: str
    message: str
    value: float | None = None
    value_exact: str | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    numerator: int | None = None
    denominator: int | None = None
    rule_version: int | None = None
    details: dict[str, Any] | None = None

    @property
    def holds(self) -> bool:
        return holds(self.state, self.severity)


def as_number(exact: str | None) -> float | None:
    if exact is None:
        return None
    return int(exact) if exact.lstrip("-").isdigit() else float(exact)


def result_of(row: Record) -> Result:
    return Result(
        **fields(row, "dataset", "check", "consumer", "snapshot", "period", "state", "severity", "reason_code"),
        **fields(row, "message", "value_exact", "expected", "lower", "upper", "numerator", "denominator", "details"),
        slice=json.loads(row.slice or "null"),
        value=as_number(row.value_exact),
        rule_version=row.version,
    )


def read_results(db: Db, ids: Iterable[int]) -> list[Result]:
    order = {number: place for place, number in enumerate(ids)}
    rows = db.execute(RESULTS.where(among(results.c.id, order)))
    return [result_of(row) for row in sorted(rows, key=lambda row: order[row.id])]
