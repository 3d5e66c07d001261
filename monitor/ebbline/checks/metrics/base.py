"""What every metric provides, and where it measures."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import ClassVar, Literal

from ebbline.common.observations import Observation, ScalarObservation
from ebbline.common.readings import Cause, Details, Key, Reading, Readings
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.sources.engines.dialect import is_steady
from ebbline.sources.scanner import AggregateRows, Grouping, Probe, Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.sources.times import TimeColumn
from ebbline_baselines.segments import AggregateKind
from ebbline_baselines.watch.terms import TableProfile

MetricKind = Literal[
    "value",
    "row_count",  # a period with no rows has the value 0
    "bad_rows",  # the share of the rows that `bad_rows` picks
    "age",  # changes while the rows do not
    "profile",  # describes every column
]
Extent = Literal[
    "period",  # each period's rows, apart
    "whole_table",  # all the rows together, which takes a scan of its own
    "current_state",  # no rows in particular, as a schema or the newest time
]


@dataclass
class MetricState:
    """What earlier evaluations of a check have left for this one."""

    model: Details | None = None  # that its metric has trained. A metric may set it, and it is then stored
    accepted: Details | None = None  # by its rule, from the last reading that did not fail
    new_normals: int = 0  # such verdicts, so far


@dataclass
class Scope:
    """Where and when a metric is measured."""

    scanner: Scanner
    session: SourceSession
    span: Span  # as far back as history is wanted
    recent: Span  # only the periods that may be judged, for measurements that cost a scan of their own
    now: datetime
    known_slices: set[str] = field(default_factory=set)
    profiles: Sequence[TableProfile] = ()  # in its history, oldest first
    redacted: Collection[str] = ()  # folded names of the columns whose values are never named
    may_lack_slices: bool = False  # its span was cut short, so there may be slices that are neither in it nor known
    memory: MetricState = field(default_factory=MetricState)
    probe: Probe | None = None  # the metric's own, once it is planned

    @property
    def table(self) -> Table:
        return self.scanner.table

    def read(self, probe: Probe | None = None) -> AggregateRows:
        probe = probe or self.probe
        assert probe
        return self.scanner.read(probe)

    def window(self, table: Table, period: int) -> str | None:
        """The condition for one period's rows, in this table or in the one it is compared with."""
        if not table.dataset.time or (self.span.whole and table is self.table):
            return None
        return self._or_changed(table, lambda time: time.between(period, period))

    def window_for_people(self, period: int) -> str | None:
        if not self.window(self.table, period):
            return None
        return self._or_changed(self.table, lambda time: time.between_for_people(period))

    def _or_changed(self, table: Table, within: Callable[[TimeColumn], str]) -> str:
        if self.span.with_changes and table is self.table:
            return f"({within(table.time())}) OR ({within(table.time(table.dataset.changed_at))})"
        return within(table.time())

    def for_people(self, condition: str) -> str:
        """A query for these rows, with each table named as a person would."""
        query = f"SELECT * FROM {self.table.relation} WHERE {condition}"
        for table in (self.table, *self.session.tables.values()):
            query = query.replace(f"FROM {table.relation} ", f"FROM {table.shown} ")
        return query


@dataclass(frozen=True)
class Subject:
    """Something that changed, and how to measure it in any part of the rows."""

    cause: Cause  # as far as it is known
    kind: AggregateKind = "rows"
    total: str = "COUNT(*)"  # an aggregate; empty where the place is known already
    marks: bool = False  # `total` is a condition on a row instead
    where: str | None = None  # as the user wrote it
    of_whole_table: bool = False
    has_usual: bool = True  # earlier periods show what to expect; otherwise nothing is
    left_out: tuple[str, ...] = ()  # columns that explain nothing here
    asked_for: tuple[str, ...] = ()  # columns that the user has chosen as segments, whatever they hold
    shown: str | None = None  # a condition for the query that people get
    hint: str = ""  # said after the place
    only_with_place: bool = False
    least_explained: float = 0.0  # of the change, for a place to be named
    clearest_in: tuple[str, str | int] | None = None  # a segment to name if the search settles on none
    against: str | None = None  # a dataset to compare with, in place of earlier periods
    against_where: str | None = None
    against_total: str | None = None


@dataclass(frozen=True)
class Metric:
    where: str | None
    by: tuple[str, ...]

    kind: ClassVar[MetricKind] = "value"

    @property
    def extent(self) -> Extent:
        return "period"

    @property
    def describes_now(self) -> bool:
        """Whether it is about the table as it is, and so judged for the newest period alone."""
        return self.extent != "period"

    # TEMPORARY: the lead removes these four when their callers read `kind`.
    @property
    def counts_rows(self) -> bool:
        return self.kind == "row_count"

    @property
    def marks_rows(self) -> bool:
        return self.kind == "bad_rows"

    @property
    def follows_clock(self) -> bool:
        return self.kind == "age"

    @property
    def profiles_table(self) -> bool:
        return self.kind == "profile"

    @cached_property
    def reads_table_alone(self) -> bool:
        """Whether nothing but a change to its table can change a reading, but for an age."""
        written = (self.identity().get(key) for key in ("where", "sql"))
        return self.repeatable and not self.other_dataset and all(is_steady(str(text)) for text in written if text)

    def aged(self, reading: Reading, dataset: DatasetSpec, now: datetime) -> Reading | None:
        """A stored reading of a table that has not changed, as it would be now. None where only a scan can tell."""
        return None if self.kind == "profile" and not reading.profile else reading

    def identity(self) -> dict[str, object]:
        """History is stored under this, so it never changes. What is None is left out, as a new option must be."""
        stated = {"where": self.where, "by": self.by or None} | self.stated()
        return {key: value for key, value in stated.items() if value is not None}

    def stated(self) -> dict[str, object]:
        """Its own part of the identity."""
        raise NotImplementedError

    def probe(self, scope: Scope) -> Probe | None:
        """The aggregates to compute in the scan that metrics share. `scope.read()` gives their values."""
        return None

    def measure(self, scope: Scope) -> Readings:
        raise NotImplementedError

    def investigate(self, scope: Scope, key: Key) -> dict[str, object]:
        """What helps to repair a failure, and costs too much to find for every pass. A `note` joins the message."""
        return {}

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        """The condition that picks the rows at fault."""
        raise NotImplementedError

    def of_period(self, details: Details) -> Details:
        """The details of a reading that make a new snapshot when they change."""
        return details

    def part_digests(self, reading: Reading) -> dict[str, str]:
        """Of parts that a reading may have or lack. One makes a new snapshot when it is there twice, and differs."""
        return {}

    def observe(self, reading: Reading) -> Observation:
        """Return what its history keeps of a reading."""
        return ScalarObservation.bounded(float(reading.denominator or 0 if reading.value is None else reading.value))

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """What to look for in the rows when its value has to be explained."""
        return None

    def reach(self, dataset: DatasetSpec) -> int:
        """The periods of history that it learns from."""
        return dataset.history_periods

    def newest_row(self, reading: Reading) -> datetime | None:
        return None

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that it reads by name."""
        return self.by

    @property
    def hidden(self) -> tuple[str, ...]:
        """The columns whose values it keeps from view."""
        return ()

    @property
    def other_dataset(self) -> str | None:
        return None

    @property
    def repeatable(self) -> bool:
        """Whether the same rows always give the same reading."""
        return True

    def grouping(self, scope: Scope) -> Grouping:
        for name in self.by:
            scope.table.column(name)
        return Grouping(scope.span, self.by)
