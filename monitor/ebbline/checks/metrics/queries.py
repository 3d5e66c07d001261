"""Exact quantiles in standard SQL, so that every engine gives the same answer."""

from dataclasses import replace
from fractions import Fraction

from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Grouping, Probe


def quantile_probe(grouping: Grouping, value: str, quantiles: dict[str, Fraction]) -> Probe:
    """Each quantile is the smallest value with at least that share of the rows at or below it."""
    stage = (
        f"SELECT {{keys}}{value} AS v, ROW_NUMBER() OVER ({{partition}} ORDER BY {value}) AS r, "
        "COUNT(*) OVER ({partition}) AS n {rows}"
    )
    row = "(r + 0 * n)"  # as wide as a count: some engines number rows in 32 bits
    reached = {name: f"{row} * {q.denominator} >= n * {q.numerator}" for name, q in quantiles.items()}
    picks = {name: f"MIN(CASE WHEN {condition} THEN v END)" for name, condition in reached.items()}
    return Probe(replace(grouping, where=all_of(grouping.where, f"{value} IS NOT NULL"), stage=stage), picks)
