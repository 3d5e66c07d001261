"""The read model of a dataset's health: in brief for a list of thousands, and whole on a card."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from ebbline.app.datasets.consumers import ConsumerState
from ebbline.app.datasets.status import CurrentResults, Unrepaired, unrepaired_periods
from ebbline.app.datasets.trust import TrustLevel, trust_levels
from ebbline.common.projections import Json, grouped
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.results import Result
from ebbline.service.reports.report import ReportRow
from ebbline.service.reports.slo import objectives
from ebbline.store.record_table import Db
from ebbline.store.summaries import unrepaired_checks
from ebbline_router.terms import State, gravity

DatasetHealth = Literal["fail", "held", "unknown", "unrepaired", "pass"]
WORST_HEALTH_FIRST: tuple[DatasetHealth, ...] = get_args(DatasetHealth)
HEADLINES = ("Freshness", "Volume", "Uniqueness", "Reconciliation")


class DatasetOverview(NamedTuple):
    name: str
    states: list[DatasetHealth]  # all that apply, the worst first. `pass` stands alone
    owner: str
    schema: str

    @property
    def health(self) -> DatasetHealth:
        return self.states[0]


@dataclass(frozen=True)
class DatasetCard:
    overview: DatasetOverview
    state: State  # the worst of its checks
    trust: TrustLevel
    checks: dict[str, Result]  # the worst of each
    headlines: dict[str, Result]  # the worst under each headline that it has a check for
    consumers: list[ConsumerState]
    objectives: dict[str, ReportRow]  # by consumer
    unrepaired: list[Unrepaired]

    def as_data(self) -> Json:
        """Return it as `GET /datasets` gives it."""
        consumers = [
            {
                "consumer": consumer.name,
                "held_snapshot": consumer.hold and consumer.hold.snapshot,
                "objective": self.objectives.get(consumer.name),
                "published": consumer.published,
            }
            for consumer in self.consumers
        ]
        return {
            "dataset": self.overview.name,
            "owner": self.overview.owner,
            "state": self.state,
            "health": self.overview.states,
            "trust": self.trust,
            "checks": self.checks,
            "consumers": consumers,
            "unrepaired_checks": self.unrepaired,
        }


class Estate:
    """Some datasets, as they stand at one time."""

    def __init__(self, db: Db, config: Config, names: Sequence[str], now: datetime) -> None:
        self.db, self.config, self.names, self.now = db, config, names, now
        self.current = CurrentResults(db, config, names, now)

    @cached_property
    def overviews(self) -> dict[str, DatasetOverview]:
        """Each dataset's health, the worst first."""
        unrepaired = grouped(unrepaired_checks(self.db), lambda pair: pair[0])
        entries = []
        for name, dataset in self.current.datasets.items():
            states: set[DatasetHealth] = {self.current.state_of(name)}
            if self.current.consumers.holds(name):
                states.add("held")
            if any(check in dataset.checks for _, check in unrepaired.get(name, ())):
                states.add("unrepaired")
            troubles = [state for state in WORST_HEALTH_FIRST[:-1] if state in states]
            entries.append(DatasetOverview(name, troubles or ["pass"], self.config.owner_of(name), _schema_of(dataset)))
        return {each.name: each for each in sorted(entries, key=lambda entry: WORST_HEALTH_FIRST.index(entry.health))}

    def cards(self, names: Sequence[str]) -> list[DatasetCard]:
        results = grouped(self.current.results(names), lambda result: result.dataset)
        unrepaired = grouped(unrepaired_periods(self.db, self.config, names), lambda entry: entry.dataset)
        targets = grouped(objectives(self.db, self.config, names, self.now), lambda row: row["dataset"])
        levels, cards = trust_levels(self.current, names), []
        for name in names:
            by_check = grouped(results.get(name, ()), lambda result: result.check)
            checks = {check: _worst(group) for check, group in by_check.items()}
            card = DatasetCard(
                overview=self.overviews[name],
                state=self.current.state_of(name),
                trust=levels[name],
                checks=checks,
                headlines=_headlines(self.config.datasets[name], checks),
                consumers=self.current.consumers.of(name),
                objectives={row["consumer"]: row for row in targets.get(name, ())},
                unrepaired=unrepaired.get(name, []),
            )
            cards.append(card)
        return cards


def _worst(results: Iterable[Result]) -> Result:
    return max(results, key=lambda result: (result.state == "fail", gravity(result.state, result.severity)))


def _headlines(dataset: Dataset, results: dict[str, Result]) -> dict[str, Result]:
    by_headline = grouped(dataset.checks, lambda check: dataset.checks[check].headline)
    return {title: _worst(map(results.__getitem__, by_headline[title])) for title in HEADLINES if title in by_headline}


def _schema_of(dataset: Dataset) -> str:
    if not dataset.source:
        return "pushed" if dataset.pushed else "files"
    schema = (dataset.table or "").rpartition(".")[0]
    return f"{dataset.source}: {schema}" if schema else dataset.source
