"""The config as a whole, and its datasets."""

import math
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from baselines.periods import Grain
from baselines.terms import Calendar
from monitor.checks.base import Check
from monitor.checks.catalogue import AnyCheck
from monitor.config.consumers import Consumer
from monitor.config.lineage import Graph, read_lineage
from monitor.config.reading import ReadOptions
from monitor.config.routing import Channel, Maintenance, Owner, Url
from monitor.config.service import Access, Review, Service
from monitor.config.values import Duration, Model, Names, Secret, Text, Zone, listed
from monitor.errors import EbblineError, NotFound, suggest

DEFAULT_CONSUMER = "default"
HOURLY_HISTORY = timedelta(weeks=17)  # every evaluation replays the history, and hours are many


def _named(given: Any) -> Any:
    """Allow a list of names, and a name with nothing after it, in place of a mapping."""
    if isinstance(given, dict):
        return {name: {} if entry is None else entry for name, entry in given.items()}
    return {str(name): {} for name in listed(given)}


class Source(Model):
    url: Secret
    timeout: Duration = timedelta(minutes=10)
    max_queries: int = Field(4, ge=1)


class Dataset(Model):
    source: Text | None = None
    table: Text | None = None
    query: Text | None = None
    file: Text | None = None
    pushed: bool = False
    read: ReadOptions = ReadOptions.model_construct()
    owner: Text | None = None
    time: Text | None = None
    period: Grain = Grain.DAY
    timezone: Zone = "UTC"
    stored_timezone: Zone | None = None
    holidays: str | None = None
    dates: dict[date, Text] = {}
    due_after: Duration = timedelta(0)
    history: Duration = timedelta(days=400)
    revisit: int = Field(3, ge=0, le=10_000)
    restates_for: Duration | None = None
    recheck_every: Duration = timedelta(minutes=15)
    upstream: Names = ()
    lineage_name: Text | None = None
    consumers: Annotated[
        dict[Text, Consumer], BeforeValidator(_named, json_schema_input_type=list[str] | dict[str, Consumer | None])
    ] = Field(default_factory=lambda: {DEFAULT_CONSUMER: Consumer()}, min_length=1)
    checks: dict[Text, AnyCheck] = {}

    @field_validator("holidays")
    @classmethod
    def _country(cls, code: str | None) -> str | None:
        from baselines.calendars import check_country

        return check_country(code) if code else None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.table, self.query, self.file, self.pushed))) != 1:
            raise ValueError("give exactly one of `table`, `query`, `file` and `pushed: true`")
        if bool(self.source) != bool(self.table or self.query):
            raise ValueError("`table` and `query` need a `source`; `file` and `pushed` take none")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.holidays, self.timezone, tuple(self.dates.items()))

    @property
    def timed(self) -> bool:
        return bool(self.time or self.pushed)

    @property
    def history_periods(self) -> int:
        hourly_default = self.period is Grain.HOUR and "history" not in self.model_fields_set
        return max(math.ceil((HOURLY_HISTORY if hourly_default else self.history) / self.period.nominal), 1)

    def period_at(self, instant: datetime) -> int:
        return self.period.number(instant.astimezone(self.zone))

    def starts(self, index: int) -> datetime:
        return self.period.instant(index, self.zone)

    def closes(self, index: int) -> datetime:
        return self.starts(index + 1) + self.due_after if self.timed else self.starts(index)

    def named_period(self, text: str) -> int:
        """The period that a label such as 2026-03-01, or any time within it, names."""
        try:
            moment = datetime.fromisoformat(f"{text}-01" if len(text) == 7 and text[4] == "-" else text)
        except ValueError:
            raise EbblineError(
                f"{text!r} is not a period; "
                f"write one such as {self.period.label(self.period.number(datetime(2026, 3, 2)))}"
            ) from None
        return self.period_at(moment) if moment.tzinfo else self.period.number(moment)

    def exists(self, index: int) -> bool:
        return self.period.length(index, self.zone) > timedelta(0)

    def newest_period(self, now: datetime) -> int:
        """The newest closed period. A table with no time column is filed under the period in which it is read."""
        if not self.timed:
            return self.period_at(now)
        index = self.period_at(now - self.due_after) - 1
        return index if self.exists(index) else index - 1

    def is_behind(self, judged: datetime | None, now: datetime) -> bool:
        """Whether a period has closed since the one that starts at `judged`."""
        return judged is None or judged < self.starts(self.newest_period(now))


class LineageFiles(Model):
    dbt: Text | None = None
    openlineage: Text | None = None


class Config(Model):
    sources: dict[Text, Source] = {}
    channels: dict[Text, Channel] = {}
    owners: Annotated[dict[Text, Owner], BeforeValidator(_named, json_schema_input_type=dict[str, Owner | None])] = {}
    datasets: dict[Text, Dataset] = Field(min_length=1)
    lineage: LineageFiles = LineageFiles.model_construct()
    maintenance: tuple[Maintenance, ...] = ()
    public_url: Url | None = None
    snapshots: Text = ".ebbline/snapshots"
    service: Service = Service.model_construct()
    access: Access = Access.model_construct()
    review: Review = Review.model_construct()
    _home: Path = PrivateAttr()
    _texts: dict[str, str] = PrivateAttr()

    @model_validator(mode="after")
    def _keep_origin(self, info: ValidationInfo) -> Self:
        self._home = (info.context or {}).get("home", Path.cwd())
        self._texts = (info.context or {}).get("texts", {})
        return self

    @property
    def texts(self) -> dict[str, str]:
        return self._texts

    @property
    def home(self) -> Path:
        """The folder at which relative paths start."""
        return self._home

    @cached_property
    def graph(self) -> Graph:
        return read_lineage(self)

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise NotFound(f"no dataset named {name!r}. {suggest(name, self.datasets)}")
        return self.datasets[name]

    def consumer(self, dataset: str, name: str) -> Consumer:
        if name not in (consumers := self.dataset(dataset).consumers):
            raise NotFound(f"{dataset} has no consumer named {name!r}. {suggest(name, consumers)}")
        return consumers[name]

    def check(self, dataset: str, name: str) -> Check:
        if name not in (checks := self.dataset(dataset).checks):
            raise NotFound(f"{dataset} has no check named {name!r}. {suggest(name, checks)}")
        return checks[name]

    def channel(self, name: str) -> Channel:
        if name not in self.channels:
            raise NotFound(f"no channel named {name!r}. {suggest(name, self.channels)}")
        return self.channels[name]

    def owner_of(self, dataset: str, check: str | None = None) -> str:
        spec = self.datasets[dataset]
        own = spec.checks[check].owner if check in spec.checks else None
        return own or spec.owner or self.graph.owners.get(dataset, "")
