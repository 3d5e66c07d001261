"""The `coverage` check: every slice that a manifest expects has rows, or evidence that it is empty."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.outcome import Judgement, Reading, Readings, ratio
from monitor.checks.rows import AllowValue, allowed
from monitor.config.reading import ReadOptions
from monitor.config.values import Names, Text
from monitor.sources.dialects import count_if
from monitor.sources.scanner import Probe

LISTED = 50


@dataclass(frozen=True)
class Expected:
    slice: tuple[str, ...]
    period: int | None
    value: Decimal
    confirmed_empty: bool


class Coverage(Check, AllowValue):
    type: Literal["coverage"]
    by: Names = Field(min_length=1)
    manifest: Text
    read: ReadOptions = ReadOptions.model_construct()
    warn: AllowValue | None = None

    family = "completeness"
    limit_keys = frozenset({"allow", "allow_value"})

    def probes(self, scope: Scope) -> list[Probe]:
        return [Probe(self.grouping(scope), {"rows": count_if(scope.table.condition(self.where))})]

    def _manifest(self, scope: Scope) -> list[Expected]:
        from monitor.files.records import Records

        records = Records(scope.catalogue.config.home / self.manifest, self.read, self.by)
        blank = [None] * len(records)
        slices = zip(*(records.cells.column(name).str.strip_chars().fill_null("") for name in self.by), strict=True)
        values = records.finite_numbers("value") if self.allow_value or records.has("value") else blank
        periods = records.times("period").wall if records.has("period") else blank
        grain = scope.table.dataset.period
        return [
            Expected(
                tuple(map(words.shortened, key)),
                period and grain.number(period),
                abs(Decimal(value or 0)),
                bool(evidence),
            )
            for key, period, value, evidence in zip(slices, periods, values, records.text("evidence"), strict=True)
        ]

    def measure(self, scope: Scope) -> Readings:
        manifest, readings = self._manifest(scope), {}
        present = {
            (
                period,
                tuple(
                    "" if v is None else str(v).lower() if isinstance(v, bool) else str(v)
                    for v in json.loads(name).values()
                ),
            )
            for (period, name), group in scope.read(self.probes(scope)[0]).items()
            if group["rows"]
        }
        for period in range(scope.recent.first, scope.recent.last + 1):
            # A row for one period replaces the slice's standing row.
            expected = {row.slice: row for when in (None, period) for row in manifest if row.period == when}
            absent = [row for row in expected.values() if (period, row.slice) not in present]
            missing = sorted((row for row in absent if not row.confirmed_empty), key=lambda row: -row.value)
            details = {
                "missing": [", ".join(row.slice) for row in missing[:LISTED]],
                "confirmed_empty": len(absent) - len(missing),
                "missing_value": f"{sum((row.value for row in missing), Decimal(0)):f}",
                "total_value": f"{sum((row.value for row in expected.values()), Decimal(0)):f}",
            }
            covered = len(expected) - len(missing)
            nothing = Reading(denominator=0, gap=("no_rows", f"{self.manifest} expects no slices in this period."))
            readings[period, ""] = (
                Reading(ratio(covered, len(expected)), covered, len(expected), details) if expected else nothing
            )
        return readings

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        details, expected = reading.details, reading.denominator or 1
        missing = expected - (reading.numerator or 0)
        worth, total = Decimal(details["missing_value"]), Decimal(details["total_value"])
        failed = missing > self.allow.of(expected) or bool(self.allow_value and worth > self.allow_value.of(total))
        message = f"{missing:,} of {words.count(expected, 'expected slice')} missing{allowed(self.allow, missing)}."
        if missing and total:
            limit = allowed(self.allow_value, worth) if self.allow_value else ""
            message += f" They hold {words.percent(worth / total)} of the value{limit}."
        message += f" Missing: {'; '.join(details['missing'][:5])}{'; ...' * (missing > 5)}." if missing else ""
        message += f" {details['confirmed_empty']:,} confirmed empty." if details["confirmed_empty"] else ""
        return Judgement(
            "fail" if failed else "pass",
            "missing_slices" if failed else "within_limits",
            message,
            lower=float(1 - self.allow.of(expected) / expected),
        )
