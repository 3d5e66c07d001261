"""Spares the work on a table that has not changed: its results are reused, or judged again from what was stored."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ebbline.evaluation.evidence import reading_of
from ebbline.evaluation.model import CachedResults, Evaluation, MeasuredCheck
from ebbline.evaluation.scheduled.periods import Digests
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline_router.incidents import IncidentRecord, Notice


class ResultCache:
    """The results of a dataset's last run, as far as they hold under the rules in force."""

    def __init__(self, db: Db, evaluation: Evaluation, incidents: Collection[IncidentRecord]) -> None:
        self.evaluation = evaluation
        self.results: dict[str, CachedResults] = {}  # by check
        self.source_version: str | None = None
        self.period: int | None = None
        self.rows: int | None = None
        dataset, state = evaluation.dataset, t.dataset_states.last(db, dataset=evaluation.name)
        if state and state.standing and state.rules == dataset.rules_digest and state.evaluated_at <= evaluation.now:
            waiting = {incident.check for incident in incidents if _awaits_another_look(incident)}
            self.results = {
                check: CachedResults(*entry) for check, entry in state.standing.items() if check not in waiting
            }
            self.source_version, self.rows = state.source_version, state.rows
            self.period = dataset.period_at(state.period_start)

    @property
    def source_is_unchanged(self) -> bool:
        """Whether the source's metadata proves that the table is as it was."""
        return bool(self.source_version) and self.source_version == self.evaluation.source_version

    def reuse_for_unchanged_table(self) -> None:
        self._reuse(measured for measured in self.evaluation.checks if measured.check.metric.reads_table_alone)

    def reuse_for_passing_table_scans(self) -> None:
        """On the service's beat, a whole table is read only while there is a repair to look for."""
        passing = {name for name, cached in self.results.items() if cached.state == "pass"}
        checks = (measured for measured in self.evaluation.checks if measured.name in passing)
        self._reuse(measured for measured in checks if measured.check.metric.extent == "whole_table")
        if self.evaluation.reused:  # those results are not of this version
            self.evaluation.source_version = None

    def reuse_for_equal_readings(self, known: Mapping[int, Digests]) -> None:
        """Reuse the results of the checks that were measured, provided that every reading is on record as it is."""
        evaluation = self.evaluation
        if all(digests.items() <= known.get(period, {}).items() for period, digests in evaluation.digests.items()):
            newest = evaluation.digests.get(evaluation.newest, {})
            read = (measured for measured in evaluation.checks if measured.digest in newest and not measured.error)
            self._reuse(measured for measured in read if not measured.history.changed)

    def _reuse(self, checks: Iterable[MeasuredCheck]) -> None:
        """Take these checks out of the evaluation, where they have results for its period."""
        evaluation = self.evaluation
        if self.period != evaluation.newest:
            return
        for measured in checks:
            if measured.name in self.results and measured.check.metric.kind != "age":
                evaluation.reused[measured.name] = self.results[measured.name]
        if evaluation.reused and self.rows is not None:
            evaluation.row_counts.setdefault(evaluation.newest, self.rows)
        evaluation.checks = [measured for measured in evaluation.checks if measured.name not in evaluation.reused]

    def recall_readings(self, db: Db) -> None:
        """Give the checks of an unchanged table the readings that a scan would, where those are known."""
        evaluation, is_timed = self.evaluation, self.evaluation.dataset.timed
        if self.rows is not None and not is_timed:
            evaluation.row_counts = {evaluation.newest: self.rows}
        for measured in evaluation.checks:
            metric, cached = measured.check.metric, self.results.get(measured.name)
            if not (cached and metric.reads_table_alone):
                continue
            if metric.kind == "age" or (not is_timed and cached.state != "fail"):
                self._recall(db, measured, cached)

    def _recall(self, db: Db, measured: MeasuredCheck, cached: CachedResults) -> None:
        assert self.period is not None
        evaluation, readings = self.evaluation, {}
        for result in t.results.find(db, id=cached.result_ids):
            stored = replace(reading_of(result), profile=measured.history.profiles.get((result.slice, self.period)))
            if not (reading := measured.check.metric.aged(stored, evaluation.dataset, evaluation.now)):
                return
            readings[evaluation.newest, result.slice] = reading
        measured.readings, measured.is_recalled = readings, bool(readings)


def _awaits_another_look(incident: IncidentRecord) -> bool:
    """Whether an open incident moves on with its check's next judgement, whatever that shows."""
    return not incident.resolved_at and bool(incident.notice == Notice.FOLDED or incident.gated or incident.passes)
