"""The metric of `watch`: a census of each period."""

from dataclasses import dataclass
from statistics import median

from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.profiling import naming
from ebbline.checks.metrics.profiling.counting import AT_ONCE, HOUR, MOST_VALUES, Counting
from ebbline.checks.metrics.profiling.traits import Watched, watched
from ebbline.common import words
from ebbline.common.observations import FingerprintObservation, Observation, ProfileObservation
from ebbline.common.personal import is_personal_column
from ebbline.common.readings import Reading, Readings
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import fold
from ebbline.sources.scanner import Span
from ebbline.sources.table import Table
from ebbline_baselines.periods import Grain
from ebbline_baselines.watch.terms import ColumnProfile, TableProfile

MEMORY = {Grain.HOUR: 21 * 24, Grain.DAY: 16 * 7, Grain.WEEK: 52, Grain.MONTH: 36, Grain.QUARTER: 24}  # periods
COUNTED_WHOLE, ENOUGH_ROWS = 500_000, 6_000  # rows of a first history; of each period in a sample of it
_ALL_ROWS = Watched(HOUR, "other", "0", may_be_named=True)


@dataclass(frozen=True)
class WholeTable(Metric):
    ignore: tuple[str, ...]
    segments: tuple[str, ...] | None

    kind = "profile"

    def stated(self) -> dict[str, object]:
        return {"type": "watch", "ignore": self.ignore or None, "segments": self.segments}

    @property
    def named(self) -> tuple[str, ...]:
        return self.segments or ()

    def reach(self, dataset: DatasetSpec) -> int:
        return min(MEMORY.get(dataset.period, MEMORY[Grain.HOUR]), dataset.history_periods)

    def observe(self, reading: Reading) -> Observation:
        assert reading.profile
        return ProfileObservation(FingerprintObservation.of(str(reading.details["digest"])).value, reading.profile)

    def part_digests(self, reading: Reading) -> dict[str, str]:
        """Each column's values, without those of one row, which are kept or not by what came before."""
        columns = reading.profile["columns"] if reading.profile else {}
        named = {name: own["values"] for name, own in columns.items() if "values" in own}
        return {name: words.digest([pair for pair in pairs if int(pair[1]) > 1]) for name, pairs in named.items()}

    def columns(self, scope: Scope) -> list[Watched]:
        table = scope.table
        left_out = {fold(name) for name in (*self.ignore, table.dataset.time or "")}
        usable = (column for column in table.columns if fold(column.name) not in left_out and not column.ambiguity)
        return [watched(table, column, scope.now) for column in usable]

    def measure(self, scope: Scope) -> Readings:
        table, span, past = scope.table, scope.span, list(scope.profiles)
        where, earlier = table.condition(self.where), Span(span.first, scope.recent.first - 1)
        if (one_in := _thinning(table, earlier, where)) == 1:
            censuses = self._take(scope, Counting(table, span, where), past)
        else:
            span, cells = scope.recent, [table.key(c.name) for c in self.columns(scope)][:AT_ONCE]
            sample = (
                f"{table.sql('remainder', table.sql('scatter', ', '.join([table.time().name, *cells])), one_in)} = 0"
            )
            censuses = self._take(scope, Counting(table, span, where), past)
            thinned = self._take(scope, Counting(table, earlier, where, sample), [*past, *censuses.values()])
            censuses |= {period: census | {"one_in": one_in} for period, census in thinned.items()}
        if not self.where and span.whole != table.dataset.timed:
            periods = span.only or range(span.first, span.last + 1)
            scope.scanner.row_counts |= {p: censuses[p]["rows"] if p in censuses else 0 for p in periods}
        return {(period, ""): _reading(census) for period, census in censuses.items()}

    def _take(self, scope: Scope, counting: Counting, past: list[TableProfile]) -> dict[int, TableProfile]:
        columns, hours = self.columns(scope), _hours(scope)
        asked_for = [scope.table.column(name).name for name in self.segments or ()]
        listed = [c.name for c in columns if c.may_be_named and fold(c.name) not in scope.redacted]
        nameable = [name for name in listed if name in asked_for or not is_personal_column(name)]
        named = [*naming.few_valued(nameable, past), *(name for name in asked_for if name in nameable)]
        counted = counting.columns([hours, *columns], {HOUR, *named})
        censuses = {period: _census(counted[period], hours is not _ALL_ROWS) for period in sorted(counted)}
        fresh = list(censuses.values())

        # Whether a column has few values is known only once it has been counted.
        unseen = [name for name in nameable if name not in named and not any(name in each["columns"] for each in past)]
        if newly := naming.few_valued(unseen, fresh):
            for period, own in counting.columns([c for c in columns if c.name in newly], newly).items():
                censuses[period]["columns"] |= own
        for name in nameable:
            if name not in asked_for:
                naming.drop_personal(name, fresh)
            naming.keep_few(name, past, fresh, MOST_VALUES if name in asked_for else naming.FEW)

        chosen = naming.choose_segments([*named, *newly], past or fresh) if self.segments is None else asked_for
        counting.across(columns, [c for c in columns if c.name in chosen and c.name in nameable], censuses)
        return censuses


def _thinning(table: Table, earlier: Span, where: str | None) -> int:
    """Periods that are only learned from need not be counted whole: one row in so many is enough."""
    if earlier.first > earlier.last or not table.sql.has("scatter"):
        return 1
    sizes = Counting(table, earlier, where).sizes()
    return max(int(median(sizes)) // ENOUGH_ROWS, 1) if sum(sizes) > COUNTED_WHOLE else 1


def _hours(scope: Scope) -> Watched:
    dataset = scope.table.dataset
    if not dataset.time or dataset.period is not Grain.DAY or scope.table.time().dates_only:
        return _ALL_ROWS
    return Watched(
        HOUR, "other", f"COALESCE({scope.table.time().hour(scope.span.first, scope.span.last)}, 0)", may_be_named=True
    )


def _census(columns: dict[str, ColumnProfile], has_hours: bool) -> TableProfile:
    by_hour = {hour: int(rows) for hour, rows in columns.pop(HOUR)["values"]}
    census = TableProfile(rows=sum(by_hour.values()), columns=columns, segments={}, repeated=0)
    if has_hours:
        census["hours"] = [by_hour.get(hour, 0) for hour in range(24)]
    return census


def _reading(census: TableProfile) -> Reading:
    """The digest leaves out values and segments, whose choice may change while the rows do not."""
    counts = {name: [own["traits"], own["sizes"], own.get("level")] for name, own in census["columns"].items()}
    details = {"columns": len(counts), "digest": words.digest([counts, census["rows"], census.get("hours")])}
    return Reading(None, None, census["rows"], details, profile=census)
