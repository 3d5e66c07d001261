"""The read model of a result: what each check says now. A pass that is out of date, or no result, is unknown."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from itertools import chain, product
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
from ebbline.store.records import StoredResult
from ebbline.store.results import count_newest, newest_but_passes, newest_results, rules_last_run
from ebbline_router.incidents import unrepaired_labels
from ebbline_router.terms import Severity, State

NOT_JUDGED = Judgement("unknown", "not_judged", "")
NOT_YET = "It has not been judged yet."
UPKEEP = (PUBLISHED_TO, QUARANTINE_FOR)
CheckKey = tuple[str, str]  # a check and a consumer
_Doubt = tuple[str, str, str, str]  # a dataset, a check, a consumer, and why that has no result that counts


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
    """The newest results of some datasets. Plain passes are only counted, until whole results are asked for."""

    def __init__(self, db: Db, config: Config, names: Sequence[str], now: datetime) -> None:
        self.db, self.config, self.now = db, config, now
        self.datasets = {name: config.dataset(name) for name in names}
        self.consumers = Consumers(db, config, names, now)
        self.notable = cache(self._notable)
        self._counts = count_newest(db, names)
        self._stored = grouped(newest_but_passes(db, names, UPKEEP), lambda row: row.dataset)

    def state_of(self, name: str) -> State:
        """Return the worst state of a dataset's checks."""
        states = {status.state for status in self.notable(name).values()}
        if "fail" in states:
            return "fail"
        return "unknown" if "unknown" in states or not self.datasets[name].checks else "pass"

    def results(self, names: Sequence[str]) -> list[Result]:
        """Return the newest result of each check for each consumer. Of a check with slices, that is its worst."""
        stored = {(row.dataset, row.check, row.consumer): row for row in newest_results(self.db, dataset=names)}
        results = []
        for name in names:
            dataset, notable = self.datasets[name], self.notable(name)
            for key in dict.fromkeys([*product(dataset.checks, dataset.consumers), *notable]):
                row = stored.get((name, *key))
                status = notable.get(key)
                if row and not status:
                    results.append(result_of(row))
                else:
                    results.append(self.result(name, status or self._unknown(name, key, NOT_YET), row))
        return results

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

    def _notable(self, name: str) -> dict[CheckKey, CheckStatus]:
        """Return the checks that are not a plain pass, and those of Ebbline's own records."""
        dataset, statuses = self.datasets[name], {}
        for row in self._stored.get(name, ()):
            key = row.check, row.consumer
            if row.consumer in dataset.consumers and (row.check in dataset.checks or row.check.startswith(UPKEEP)):
                statuses[key] = CheckStatus(*key, row.state, row.severity, row.result_id)
        for key, doubt in self._doubts.get(name, {}).items():
            if key in statuses or (key[0] in dataset.checks and key[1] in dataset.consumers):
                statuses[key] = self._unknown(name, key, doubt)
        for row in (row for row in self._stored.get(name, ()) if row.check.startswith(UPKEEP)):
            key = row.check, row.consumer
            if key in statuses and (outcome := self.consumers.upkeep_after_act(name, *key)):
                statuses[key] = CheckStatus(*key, outcome.judgement.state, row.severity, row.result_id, "", outcome)
        return statuses

    def _unknown(self, name: str, key: CheckKey, doubt: str) -> CheckStatus:
        # Where a check of Ebbline's own records is out of date, the others say as much.
        check = self.datasets[name].checks.get(key[0])
        return CheckStatus(*key, "unknown", check.severity_for(key[1], NOT_JUDGED) if check else "info", None, doubt)

    @cached_property
    def _doubts(self) -> dict[str, dict[CheckKey, str]]:
        """Why a check has no result that counts, by dataset. Of several reasons, the last is given."""
        ran_with = rules_last_run(self.db, self.datasets.keys())
        edited = [name for name, dataset in self.datasets.items() if ran_with.get(name) != dataset.rules_digest]
        doubts: dict[str, dict[CheckKey, str]] = defaultdict(dict)
        for name, check, consumer, doubt in chain(
            self._missing(set(edited)), self._no_longer_fresh(), self._edited(edited), self._of_earlier_periods()
        ):
            doubts[name][check, consumer] = doubt
        return doubts

    def _missing(self, edited: Collection[str]) -> Iterator[_Doubt]:
        def may_lack(name: str, dataset: Dataset) -> bool:
            upkeep = sum(row.check.startswith(UPKEEP) for row in self._stored.get(name, ()))
            judged = self._counts[name].results - upkeep if name in self._counts else 0
            return name in edited or judged != len(dataset.checks) * len(dataset.consumers)

        names = [name for name, dataset in self.datasets.items() if may_lack(name, dataset)]
        judged = {row[:3] for row in t.newest_results.find(self.db, dataset=names)} if names else set()
        for name in names:
            expected = product([name], self.datasets[name].checks, self.datasets[name].consumers)
            yield from ((*key, NOT_YET) for key in expected if key not in judged)

    def _of_earlier_periods(self) -> Iterator[_Doubt]:
        @cache
        def doubt(name: str, start: datetime | None) -> str:
            dataset = self.datasets[name]
            if not (start and dataset.is_behind(start, self.now)):
                return ""
            return (
                f"It passed for {dataset.period.label(dataset.period_at(start))}, and no later period has been judged."
            )

        behind = [name for name, counted in self._counts.items() if doubt(name, counted.oldest_pass)]
        for row in t.newest_results.find(self.db, dataset=behind, state="pass") if behind else ():
            if why := doubt(row.dataset, row.period_start):
                yield row.dataset, row.check, row.consumer, why

    def _edited(self, names: Collection[str]) -> Iterator[_Doubt]:
        """A pass is no evidence for a rule that has changed since."""
        passes = t.newest_results.find(self.db, dataset=names, state="pass") if names else []
        for name, rows in grouped(passes, lambda row: row.dataset).items():
            dataset = self.datasets[name]
            stored, written = current_versions(self.db, name), definitions_of(dataset, dataset.checks)
            for row in (row for row in rows if row.check in written):
                if limits_digest(stored[row.check].definition) != limits_digest(written[row.check]):
                    yield name, row.check, row.consumer, "It has been edited, and has not run since."

    def _no_longer_fresh(self) -> Iterator[_Doubt]:
        ages = {(name, key) for name, dataset in self.datasets.items() for key in _own_ages(dataset)}
        wanted = {"dataset": {name for name, _ in ages}, "check": {key for _, key in ages}, "state": "pass"}
        for row in newest_results(self.db, **wanted) if ages else ():
            if (row.dataset, row.check) in ages and row.reason_code == "fresh" and row.upper is not None:
                unseen = self.now - row.evaluated_at
                age_by_now = float(row.value_exact or 0) + unseen.total_seconds()
                if age_by_now > row.upper and unseen > 2 * self.datasets[row.dataset].recheck_every:
                    why = f"It was fresh at {words.moment(row.evaluated_at)}, and has not been measured since."
                    yield row.dataset, row.check, row.consumer, why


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
            entries.append(Unrepaired(name, check, unrepaired_labels(rows), [row.id for row in rows]))
    return entries
