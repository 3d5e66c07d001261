"""Says what a chart of each type of check shows: the thing that it judges, under a name."""

from collections.abc import Callable
from typing import NamedTuple, cast

from ebbline.checks.base import Definition
from ebbline.checks.metrics.past.findings import Rewrite
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.settings.values import listed
from ebbline.evaluation.versions import type_of
from ebbline.store.records import StoredResult

TITLES = {
    "volume": "Rows",
    "completeness": "The share of the other side's keys that are here",
    "coverage": "The share of what was expected that came",
    "duplicates": "The share of records that repeat another",
    "lag": "The lag",
    "not_null": "The share of rows with a missing value",
    "references": "The share of rows that refer to nothing",
    "unique": "The share of rows that break the key",
    "valid": "The share of rows that are invalid",
    "published_age": "The age of what is published",
    "quarantine_review": "Quarantines that are overdue",
}


class Plotted(NamedTuple):
    """What one result puts on a chart."""

    value: float | None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    other: float | None = None


class ChartSubject(NamedTuple):
    title: str
    unit: words.Unit = "number"
    read: Callable[[StoredResult], Plotted] | None = None  # None for the result's own value and limits
    sides: tuple[str, str] | None = None  # the names of `value` and `other`


def figures_of(name: str, definition: Definition, code: ReasonCode | None = None) -> list[ChartSubject]:
    """Return the charts of a check of the dataset `name`. The first says most of a result with this reason code."""
    unit = type_of(definition).unit_for(definition)
    match definition["type"]:
        case "metric":
            return [
                ChartSubject(f"`{' '.join(definition['sql'].split())}`" if "sql" in definition else "The pushed value")
            ]
        case "freshness":
            return [ChartSubject("The share that is on time" if unit == "share" else "The age of the newest row", unit)]
        case "distribution":
            moved = ChartSubject(
                f"How far `{definition['column']}` moved from its usual distribution", "share", _distance
            )
            return [moved, ChartSubject(f"The median of `{definition['column']}`")]
        case "reconciliation":
            return _of_tie(name, definition, code)
        case "schema":
            return [ChartSubject("The number of columns", read=_counting("columns"))]
        case "deploy":
            return [ChartSubject("Changes of SQL that nobody has accepted", read=_counting("outstanding"))]
        case "restatement":
            return [ChartSubject("Earlier periods or keys that were rewritten", read=_rewritten)]
        case "dbt":
            return [ChartSubject("Failures that dbt reported", read=_reported)]
        case "watch":
            return [ChartSubject("Rows", read=lambda result: Plotted(result.denominator))]
    columns = words.listing(f"`{each}`" for each in listed(definition.get("columns") or definition.get("column") or []))
    return [ChartSubject(TITLES.get(definition["type"], "The value") + (f": {columns}" if columns else ""), unit)]


def _of_tie(name: str, definition: Definition, code: ReasonCode | None) -> list[ChartSubject]:
    sides = name, definition["against"]

    def sums(result: StoredResult) -> Plotted:
        here, there = (cast(str | None, (result.details or {}).get(key)) for key in ("sum", "source_sum"))
        return Plotted(float(here), other=float(there)) if here and there else Plotted(None)

    counts = ChartSubject(
        "Rows on each side", read=lambda row: Plotted(row.numerator, other=row.denominator), sides=sides
    )
    if "sum" not in definition:
        return [counts, ChartSubject("The difference")]
    totals = ChartSubject(f"The sum of `{definition['sum']}`, and its other side", read=sums, sides=sides)
    both = [counts, totals] if code == "count_differs" else [totals, counts]
    return [*(both if definition.get("count", True) else [totals]), ChartSubject("The difference of the sums")]


def _distance(result: StoredResult) -> Plotted:
    distance, limit = (cast(float | None, (result.details or {}).get(key)) for key in ("effect", "effect_limit"))
    return Plotted(distance, upper=limit)


def _counting(detail: str) -> Callable[[StoredResult], Plotted]:
    def count(result: StoredResult) -> Plotted:
        entries = cast(list[object] | None, (result.details or {}).get(detail))
        return Plotted(None if entries is None else len(entries))

    return count


def _rewritten(result: StoredResult) -> Plotted:
    counts = [rewrite["count"] for rewrite in cast(list[Rewrite], (result.details or {}).get("rewrites", []))]
    return Plotted(None if result.state == "unknown" else max(counts, default=0))


def _reported(result: StoredResult) -> Plotted:
    return Plotted(None if result.state == "unknown" else float(result.value_exact or result.state == "fail"))
