"""The `coverage` check: every slice that a manifest expects has rows, or evidence that it is empty."""

import json
from decimal import Decimal
from typing import Literal, NamedTuple

from pydantic import Field

from ebbline.checks.base import Check
from ebbline.checks.keys import AllowValue
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Evidence, Judgement, by_limit, describe_allowance, least_share
from ebbline.common import words
from ebbline.common.readings import Reading, Readings, share_of
from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.common.settings.values import Names, NonEmptyText
from ebbline.sources.scanner import Probe

LISTED, NAMED = 50, 5  # missing slices in the details, and in the message


class ManifestRow(NamedTuple):
    slice: tuple[str, ...]
    period: int | None  # None for a row that holds in every period
    value: Decimal
    confirmed_empty: bool


class Coverage(Check, AllowValue):
    type: Literal["coverage"]
    by: Names = Field(min_length=1)
    manifest: NonEmptyText
    read: ReadOptions = ReadOptions.model_construct()
    warn: AllowValue | None = None

    family = "completeness"
    unit = "share"
    measures_completeness = True

    def build_metric(self) -> Metric:
        return CoverageMetric(self)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        expected = reading.denominator or 1
        missing = expected - (reading.numerator or 0)
        worth, total = (Decimal(reading.detail(name, str)) for name in ("missing_value", "total_value"))
        failed = missing > self.allow.of(expected) or bool(self.allow_value and worth > self.allow_value.of(total))
        message = f"{missing:,} of {words.count(expected, 'expected slice')} missing"
        message += f"{describe_allowance(self.allow, missing)}."
        if missing and total:
            limit = describe_allowance(self.allow_value, worth) if self.allow_value else ""
            message += f" They hold {words.percent(worth / total)} of the value{limit}."
        if missing:
            names = reading.detail("missing", list[str])[:NAMED]
            message += f" Missing: {'; '.join(names)}{'; ...' if missing > NAMED else ''}."
        if empty := reading.count("confirmed_empty"):
            message += f" {empty:,} confirmed empty."
        return by_limit(failed, "missing_slices", message, lower=least_share(self.allow, expected))


class CoverageMetric(Metric):
    check: Coverage

    identity_keys = ("manifest",)
    reads_table_alone = False

    def identity(self) -> dict[str, object]:
        options = self.check.read.non_defaults()
        return super().identity() | ({"read": options} if options else {})

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), {"rows": self.count_rows(scope.table)})

    def measure(self, scope: Scope) -> Readings:
        manifest = self._read_manifest(scope)
        present = {(period, _as_written(name)) for (period, name), group in scope.read().items() if group["rows"]}
        readings = {}
        for period in range(scope.recent.first, scope.recent.last + 1):
            # A row for one period replaces the slice's row for every period.
            expected = {row.slice: row for when in (None, period) for row in manifest if row.period == when}
            absent = [row for row in expected.values() if (period, row.slice) not in present]
            readings[period, ""] = self._reading(list(expected.values()), absent)
        return readings

    def _read_manifest(self, scope: Scope) -> list[ManifestRow]:
        from ebbline.sources.files.records import Records

        records = Records(scope.session.config.home / self.check.manifest, self.check.read, self.by)
        blank = [None] * len(records)
        cells = zip(*(records.cells.column(name).str.strip_chars().fill_null("") for name in self.by), strict=True)
        slices = (tuple(map(words.shortened, key)) for key in cells)
        values = records.finite_numbers("value") if self.check.allow_value or records.has("value") else blank
        periods = records.times("period").wall if records.has("period") else blank
        grain = scope.table.dataset.period
        return [
            ManifestRow(key, period and grain.number(period), abs(Decimal(value or 0)), bool(evidence))
            for key, period, value, evidence in zip(slices, periods, values, records.text("evidence"), strict=True)
        ]

    def _reading(self, expected: list[ManifestRow], absent: list[ManifestRow]) -> Reading:
        if not expected:
            return Reading(denominator=0, gap=("no_rows", f"{self.check.manifest} expects no slices in this period."))
        missing = sorted((row for row in absent if not row.confirmed_empty), key=lambda row: -row.value)
        details = {
            "missing": [", ".join(row.slice) for row in missing[:LISTED]],
            "confirmed_empty": len(absent) - len(missing),
            "missing_value": f"{sum((row.value for row in missing), Decimal(0)):f}",
            "total_value": f"{sum((row.value for row in expected), Decimal(0)):f}",
        }
        return share_of(len(expected) - len(missing), len(expected), details)


def _as_written(slice_key: str) -> tuple[str, ...]:
    """Return a slice's values as a manifest would have them."""
    values = json.loads(slice_key).values()
    return tuple("" if v is None else str(v).lower() if isinstance(v, bool) else str(v) for v in values)
