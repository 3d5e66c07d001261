"""The read model of a result: what each check says now. A pass that is out of date, or no result, is unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from ebbline.app.datasets.consumers import Consumers
from ebbline.checks.rules.base import Judgement
from ebbline.checks.types.upkeep import PUBLISHED_TO, QUARANTINE_FOR
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.model import Outcome
from ebbline.evaluation.results import Result, as_number, result_of
from ebbline.evaluation.versions import current_versions, definitions_of, limits_digest
from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Db
from ebbline.store.records import NewestResult, StoredResult
from ebbline.store.results import NewestState, newest_results, newest_states, oldest_passes
from ebbline_router.terms import Severity, State

NOT_JUDGED = Judgement("unknown", "not_judged", "")


class CheckStatus(NamedTuple):
    """Where one check stands for one consumer."""

    check: str
    consumer: str
    state: State
    severity: Severity
    result_id: int | None
    doubt: str = ""  # why it is unknown, where no stored result says so
    outcome: Outcome | None = None  # of a check of Ebbline's own records, as of now


class CurrentResults:
    """The newest results of some datasets. Their states are quick to have, and whole results are read on demand."""

    def __init__(self, db: Db, config: Config, names: Sequence[str], now: datetime) -> None:
        self.db, self.config, self.now = db, config, now
        self.datasets = {name: config.dataset(name) for name in names}
        self.consumers = Consumers(db, config, names, now)
        self._newest = grouped(newest_states(db, names), lambda row: row.dataset)
        self.statuses = cache(self._statuses)

    def state_of(self, name: str) -> State:
        """Return the worst state of a dataset's checks."""
        states = {status.state for status in self.statuses(name)}
        return "fail" if "fail" in states else "pass" if states == {"pass"} else "unknown"

    def results(self, names: Sequence[str]) -> list[Result]:
        """Return the newest result of each check for each consumer. Of a check with slices, that is its worst."""
        stored = {row.id: row for row in newest_results(self.db, dataset=names)}
        return [
            self.result(name, status, stored.get(status.result_id or 0))
            for name in names
            for status in self.statuses(name)
        ]

    def result(self, name: str, status: CheckStatus, stored: StoredResult | None) -> Result:
        if stored and status.outcome:
            judgement, exact = status.outcome.judgement, str(status.outcome.reading.value)
            judged = replace(
                result_of(stored), state=judgement.state, reason_code=judgement.code, upper=judgement.upper
            )
            return replace(judged, message=judgement.message, value=as_number(exact), value_exact=exact)
        if stored and not status.doubt:
            return result_of(stored)
        dataset = self.datasets[name]
        return Result(
            dataset=name,
            check=status.check,
            consumer=status.consumer,
            snapshot=None,
            period=dataset.period.label(dataset.newest_period(self.now)),
            slice=None,
            state="unknown",
            severity=status.severity,
            reason_code="not_judged",
            message=status.doubt,
        )

    def _statuses(self, name: str) -> list[CheckStatus]:
        dataset, statuses = self.datasets[name], []
        rows = {(row.check, row.consumer): row for row in self._newest.get(name, ())}
        for check, consumer in product(dataset.checks, dataset.consumers):
            row = rows.pop((check, consumer), None)
            doubt = self._outdated.get(row.result_id, "") if row else "It has not been judged yet."
            if row and not doubt:
                statuses.append(CheckStatus(check, consumer, row.state, row.severity, row.result_id))
            else:
                severity = dataset.checks[check].severity_for(consumer, NOT_JUDGED)
                statuses.append(CheckStatus(check, consumer, "unknown", severity, None, doubt))
        for (check, consumer), row in rows.items():
            if check.startswith((PUBLISHED_TO, QUARANTINE_FOR)) and consumer in dataset.consumers:
                statuses.append(self._of_upkeep(row))
        return statuses

    def _of_upkeep(self, row: NewestState) -> CheckStatus:
        if outcome := self.consumers.upkeep_after_act(row.dataset, row.check, row.consumer):
            return CheckStatus(
                row.check, row.consumer, outcome.judgement.state, row.severity, row.result_id, "", outcome
            )
        if doubt := self._outdated.get(row.result_id):
            return CheckStatus(row.check, row.consumer, "unknown", "info", None, doubt)  # The other checks say as much.
        return CheckStatus(row.check, row.consumer, row.state, row.severity, row.result_id)

    @cached_property
    def _outdated(self) -> dict[int, str]:
        """Why a pass no longer counts, by its result's id."""
        return dict([*self._no_longer_fresh(), *self._edited(), *self._of_earlier_periods()])

    def _of_earlier_periods(self) -> Iterator[tuple[int, str]]:
        oldest = oldest_passes(self.db, self.datasets.keys())
        behind = [name for name, start in oldest.items() if self.datasets[name].is_behind(start, self.now)]

        @cache
        def doubt(name: str, start: datetime) -> str:
            dataset = self.datasets[name]
            label = dataset.period.label(dataset.period_at(start))
            return f"It passed for {label}, and no later period has been judged." * dataset.is_behind(start, self.now)

        passes: list[NewestResult] = t.newest_results.find(self.db, dataset=behind, state="pass") if behind else []
        return ((row.result_id, why) for row in passes if (why := doubt(row.dataset, row.period_start)))

    def _edited(self) -> Iterator[tuple[int, str]]:
        """A pass is no evidence for a rule that has changed since."""
        ran_with = {
            state.dataset: state.rules for state in t.dataset_states.find(self.db, dataset=self.datasets.keys())
        }
        for name, rows in self._newest.items():
            if ran_with.get(name) != (dataset := self.datasets[name]).rules_digest:
                stored, written = current_versions(self.db, name), definitions_of(dataset, dataset.checks)
                for row in (row for row in rows if row.state == "pass" and row.check in written):
                    if limits_digest(stored[row.check].definition) != limits_digest(written[row.check]):
                        yield row.result_id, "It has been edited, and has not run since."

    def _no_longer_fresh(self) -> Iterator[tuple[int, str]]:
        ages = {(name, key) for name, dataset in self.datasets.items() for key in _own_ages(dataset)}
        wanted = {"dataset": {name for name, _ in ages}, "check": {key for _, key in ages}, "state": "pass"}
        for row in newest_results(self.db, **wanted) if ages else ():
            if (row.dataset, row.check) in ages and row.reason_code == "fresh" and row.upper is not None:
                unseen = self.now - row.evaluated_at
                age_by_now = float(row.value_exact or 0) + unseen.total_seconds()
                if age_by_now > row.upper and unseen > 2 * self.datasets[row.dataset].recheck_every:
                    yield row.id, f"It was fresh at {words.moment(row.evaluated_at)}, and has not been measured since."


def _own_ages(dataset: Dataset) -> Iterator[str]:
    """Yield the checks of an age that grows with the clock."""
    return (
        key for key, check in dataset.checks.items() if check.type == "freshness" and not check.metric.other_dataset
    )


def current_results(db: Db, config: Config, names: Sequence[str], now: datetime) -> list[Result]:
    return CurrentResults(db, config, names, now).results(list(dict.fromkeys(names)))


@dataclass(frozen=True)
class Unrepaired:
    """The periods in which a check failed, and whose data was neither repaired nor accepted."""

    dataset: str
    check: str
    periods: list[str]
    incidents: list[int]


def unrepaired_periods(db: Db, config: Config, names: Sequence[str]) -> list[Unrepaired]:
    incidents = t.incidents.find(db, dataset=names, unrepaired=NOT_NULL)
    entries = []
    for (name, check), rows in grouped(incidents, lambda row: (row.dataset, row.check)).items():
        if check in config.datasets[name].checks:
            periods = {period for row in rows for period in row.unrepaired or ()}
            entries.append(Unrepaired(name, check, sorted(periods), [row.id for row in rows]))
    return entries
