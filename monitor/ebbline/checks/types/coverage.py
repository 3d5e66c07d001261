"""The `coverage` check: every slice that a manifest expects has rows, or evidence that it is empty."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, TypedDict, cast

from pydantic import Field

from ebbline.checks.base import Check
from ebbline.checks.keys import AllowValue
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule, allowed, by_limit
from ebbline.common import words
from ebbline.common.readings import Reading, Readings, ratio
from ebbline.common.settings.reading import ReadOptions
from ebbline.common.settings.values import Amount, Names, Text
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.scanner import Probe

LISTED = 50


class Expected(NamedTuple):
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
    unit = "share"
    measures_completeness = True

    def build_metric(self) -> Metric:
        return SlicesPresent(self.where, self.by, self.manifest, self.read, bool(self.allow_value))

    def build_rule(self) -> Rule:
        return MissingAllowed(self.allow, "", self.allow_value)


class Missing(TypedDict):
    missing: list[str]
    confirmed_empty: int
    missing_value: str
    total_value: str


@dataclass(frozen=True)
class SlicesPresent(Metric):
    manifest: str
    read: ReadOptions
    needs_values: bool

    reads_table_alone = False

    def stated(self) -> dict[str, object]:
        return {"type": "coverage", "manifest": self.manifest, "read": self.read.stated() or None}

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), {"rows": count_if(scope.table.condition(self.where))})

    def _manifest(self, scope: Scope) -> list[Expected]:
        from ebbline.sources.files.records import Records

        records = Records(scope.session.config.home / self.manifest, self.read, self.by)
        blank = [None] * len(records)
        cells = zip(*(records.cells.column(name).str.strip_chars().fill_null("") for name in self.by), strict=True)
        slices = (tuple(map(words.shortened, key)) for key in cells)
        values = records.finite_numbers("value") if self.needs_values or records.has("value") else blank
        periods = records.times("period").wall if records.has("period") else blank
        grain = scope.table.dataset.period
        return [
            Expected(key, period and grain.number(period), abs(Decimal(value or 0)), bool(evidence))
            for key, period, value, evidence in zip(slices, periods, values, records.text("evidence"), strict=True)
        ]

    def measure(self, scope: Scope) -> Readings:
        manifest, readings = self._manifest(scope), {}
        groups = scope.read()
        present = {(period, _as_written(name)) for (period, name), group in groups.items() if group["rows"]}
        for period in range(scope.recent.first, scope.recent.last + 1):
            # A row for one period replaces the slice's standing row.
            expected = {row.slice: row for when in (None, period) for row in manifest if row.period == when}
            absent = [row for row in expected.values() if (period, row.slice) not in present]
            missing = sorted((row for row in absent if not row.confirmed_empty), key=lambda row: -row.value)
            details: Missing = {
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


def _as_written(slice_key: str) -> tuple[str, ...]:
    values = json.loads(slice_key).values()
    return tuple("" if v is None else str(v).lower() if isinstance(v, bool) else str(v) for v in values)


@dataclass(frozen=True)
class MissingAllowed(Allowed):
    allow_value: Amount | None

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        details, expected = cast(Missing, reading.details), reading.denominator or 1
        missing = expected - (reading.numerator or 0)
        worth, total = Decimal(details["missing_value"]), Decimal(details["total_value"])
        failed = missing > self.allow.of(expected) or bool(self.allow_value and worth > self.allow_value.of(total))
        message = f"{missing:,} of {words.count(expected, 'expected slice')} missing{allowed(self.allow, missing)}."
        if missing and total:
            limit = allowed(self.allow_value, worth) if self.allow_value else ""
            message += f" They hold {words.percent(worth / total)} of the value{limit}."
        message += f" Missing: {'; '.join(details['missing'][:5])}{'; ...' * (missing > 5)}." if missing else ""
        message += f" {details['confirmed_empty']:,} confirmed empty." if details["confirmed_empty"] else ""
        return by_limit(failed, "missing_slices", message, lower=float(1 - self.allow.of(expected) / expected))
