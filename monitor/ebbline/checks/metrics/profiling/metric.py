"""The metric of `watch`: a profile of each period."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import cast

from ebbline.checks.keys import CheckKeys
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.profiling import naming
from ebbline.checks.metrics.profiling.counting import AT_ONCE, HOUR, MOST_VALUES, Profiler
from ebbline.checks.metrics.profiling.json_keys import key_columns
from ebbline.checks.metrics.profiling.traits import ProfiledColumn, profiled
from ebbline.common import words
from ebbline.common.observations import Observation, ProfileObservation, ScalarObservation
from ebbline.common.personal import is_personal_column, is_redacted
from ebbline.common.readings import Reading, Readings
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Span
from ebbline.sources.table import Table
from ebbline_baselines.periods import Grain
from ebbline_baselines.watch.terms import ColumnProfile, TableProfile

HISTORY = {Grain.HOUR: 21 * 24, Grain.DAY: 16 * 7, Grain.WEEK: 52, Grain.MONTH: 36, Grain.QUARTER: 24}  # periods
COUNTED_WHOLE = 500_000  # rows of a first history. A larger one is sampled
ENOUGH_ROWS = 6_000  # of each period, in such a sample
_ALL_ROWS = ProfiledColumn(HOUR, "other", "0", may_be_named=True)


class ProfileMetric(Metric):
    identity_keys = ("ignore", "segments")
    kind = "profile"

    def __init__(self, check: CheckKeys, ignore: tuple[str, ...], segments: tuple[str, ...] | None) -> None:
        super().__init__(check)
        self.ignore = ignore
        self.segments = segments  # None to choose them from the data
        self.columns = segments or ()

    def reach(self, dataset: DatasetSpec) -> int:
        return min(HISTORY.get(dataset.period, HISTORY[Grain.HOUR]), dataset.history_periods)

    def observe(self, reading: Reading) -> Observation:
        assert reading.profile
        return ProfileObservation(ScalarObservation.fingerprint(str(reading.details["digest"])).value, reading.profile)

    def goes_on_from(self, definition: Mapping[str, object]) -> bool:
        """A column that is no longer ignored is like a new one, so the others keep their history."""
        ignored = cast(list[str], definition.get("ignore", []))
        keys = self.check.model_dump(mode="json", include={"type", "where", "segments"}, exclude_defaults=True)
        is_alike = keys == {key: definition[key] for key in ("type", "where", "segments") if key in definition}
        return is_alike and set(ignored) > set(self.ignore)

    def part_digests(self, reading: Reading) -> dict[str, str]:
        """Digest each column's values, without those of one row, which are kept or not by what came before."""
        columns = reading.profile["columns"] if reading.profile else {}
        named = {name: column["values"] for name, column in columns.items() if "values" in column}
        return {name: words.digest([pair for pair in pairs if int(pair[1]) > 1]) for name, pairs in named.items()}

    def _profiled_columns(self, scope: Scope, where: str | None) -> list[ProfiledColumn]:
        """Return the table's columns, and then the keys of those that hold JSON."""
        table, past = scope.table, scope.profiles
        left_out = {name_key(name) for name in (*self.ignore, table.dataset.time or "")}
        usable = [column for column in table.columns if name_key(column.name) not in left_out and not column.ambiguity]
        recent = all_of(None if scope.recent.whole else scope.recent.window(table.time()), where)
        keys = [
            key
            for key in key_columns(table, [c for c in usable if not is_redacted(c.name, scope.redacted)], recent, past)
            # Under a redacted name, the keys themselves may be what is to be kept from view.
            if not is_redacted(key.name, left_out) and not is_redacted(key.name.rpartition(".")[0], scope.redacted)
        ]
        return [profiled(table, column, scope.now) for column in (*usable, *keys)]

    def measure(self, scope: Scope) -> Readings:
        table = scope.table
        where = table.condition(self.where)
        columns = self._profiled_columns(scope, where)
        earlier = Span(scope.span.first, scope.recent.first - 1)
        one_in = _sampling_step(table, earlier, where)
        span = scope.span if one_in == 1 else scope.recent  # the periods that are counted whole
        profiles = self._profile(scope, Profiler(table, span, where), columns, scope.profiles)
        if one_in > 1:
            cells = [table.key(column.name) for column in columns[:AT_ONCE] if "." not in column.name]
            row_hash = table.sql("scatter", ", ".join([table.time().name, *cells]))
            profiler = Profiler(table, earlier, where, sample=f"{table.sql('remainder', row_hash, one_in)} = 0")
            sampled = self._profile(scope, profiler, columns, [*scope.profiles, *profiles.values()])
            profiles |= {period: profile | {"one_in": one_in} for period, profile in sampled.items()}
        if not self.where and span.whole != table.dataset.timed:
            periods = span.only or range(span.first, span.last + 1)
            scope.scanner.row_counts |= {p: profiles[p]["rows"] if p in profiles else 0 for p in periods}
        return {(period, ""): _reading(profile) for period, profile in profiles.items()}

    def _profile(
        self, scope: Scope, profiler: Profiler, columns: list[ProfiledColumn], past: Sequence[TableProfile]
    ) -> dict[int, TableProfile]:
        """Count the columns, take out the values that may not be kept, and then add the segments."""
        hours = _hours(scope)
        asked_for = [scope.table.column(name).name for name in self.segments or ()]
        unredacted = [c.name for c in columns if c.may_be_named and not is_redacted(c.name, scope.redacted)]
        nameable = [name for name in unredacted if name in asked_for or not is_personal_column(name)]
        named = [*naming.few_valued(nameable, past), *(name for name in asked_for if name in nameable)]
        counted = profiler.columns([hours, *columns], {HOUR, *named})
        profiles = {period: _table_profile(counted[period], hours is not _ALL_ROWS) for period in sorted(counted)}
        fresh = list(profiles.values())

        # Whether a column has few values is known only once it has been counted.
        unseen = [name for name in nameable if name not in named and not any(name in old["columns"] for old in past)]
        newly_named = naming.few_valued(unseen, fresh)
        for period, recounted in profiler.columns([c for c in columns if c.name in newly_named], newly_named).items():
            profiles[period]["columns"] |= recounted
        for name in nameable:
            if name not in asked_for:
                naming.drop_personal(name, fresh)
            naming.keep_few(name, past, fresh, MOST_VALUES if name in asked_for else naming.FEW)

        chosen = naming.choose_segments([*named, *newly_named], past or fresh) if self.segments is None else asked_for
        segments = [column for column in columns if column.name in chosen and column.name in nameable]
        profiler.add_segments_and_repeats(columns, segments, profiles)
        return profiles


def _sampling_step(table: Table, earlier: Span, where: str | None) -> int:
    """Return n, such that one row in n is enough of the periods that are only learned from."""
    if earlier.first > earlier.last or not table.sql.has("scatter"):
        return 1
    sizes = Profiler(table, earlier, where).sizes()
    return max(int(median(sizes)) // ENOUGH_ROWS, 1) if sum(sizes) > COUNTED_WHOLE else 1


def _hours(scope: Scope) -> ProfiledColumn:
    """Return the hour of the day as a column, or a constant if the table has none. Its counts add up to the rows."""
    dataset = scope.table.dataset
    if not dataset.time or dataset.period is not Grain.DAY or scope.table.time().dates_only:
        return _ALL_ROWS
    hour = scope.table.time().hour(scope.span.first, scope.span.last)
    return ProfiledColumn(HOUR, "other", f"COALESCE({hour}, 0)", may_be_named=True)


def _table_profile(columns: dict[str, ColumnProfile], has_hours: bool) -> TableProfile:
    by_hour = {hour: int(rows) for hour, rows in columns.pop(HOUR)["values"]}
    profile = TableProfile(rows=sum(by_hour.values()), columns=columns, segments={}, repeated=0)
    if has_hours:
        profile["hours"] = [by_hour.get(hour, 0) for hour in range(24)]
    return profile


def _reading(profile: TableProfile) -> Reading:
    # The digest leaves out values and segments, whose choice may change while the rows do not.
    counts = {name: [c["traits"], c["sizes"], c.get("level")] for name, c in profile["columns"].items()}
    details = {"columns": len(counts), "digest": words.digest([counts, profile["rows"], profile.get("hours")])}
    return Reading(denominator=profile["rows"], details=details, profile=profile)
