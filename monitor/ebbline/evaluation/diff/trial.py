"""Tries a dataset's checks on the head's rows, to name those that a change would break."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from ebbline.common.secrets import scrub
from ebbline.evaluation.diff.report import FailingCheck, TableDiff
from ebbline.evaluation.model import MeasuredCheck
from ebbline.evaluation.pipeline import Pipeline
from ebbline.evaluation.why import span_with_history
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.record_table import Db
from ebbline_router.terms import highest

JUDGED_PERIODS = 7  # the newest in which the sides differ
BROKEN_BY_A_COLUMN = ("missing_column", "wrong_type", "query_failed", "no_rows")


def newly_failing(
    context: Context, name: str, diff: TableDiff, sides: Sequence[Mapping[str, Table]], as_of: datetime | None
) -> list[FailingCheck]:
    """Return the checks that the head fails and the base does not. Each side has its own version of some datasets."""
    dataset = context.config.datasets[name]
    with context.store.read() as db:
        state = t.dataset_states.last(db, dataset=name)
    now = as_of or (state.evaluated_at if state else context.clock())
    newest = dataset.newest_period(now)
    differing = [dataset.named_period(each["period"]) for each in diff["periods"]] if dataset.time else []
    periods = [period for period in differing if period <= newest][-JUDGED_PERIODS:] or [newest]
    failures = []
    for tables in sides:
        with SourceSession(context.config) as session:
            session.tables |= tables
            failures.append(_TrialRun(context, session, name, now, periods).failures())
    new = {key: failure for key, failure in sorted(failures[1].items()) if key not in failures[0]}
    return list({failure["check"]: failure for failure in new.values()}.values())


class _TrialRun(Pipeline):
    def __init__(
        self, context: Context, session: SourceSession, name: str, now: datetime, periods: Sequence[int]
    ) -> None:
        super().__init__(context, session, name, now, periods[-1])
        self.periods = periods

    def plan(self, db: Db) -> None:
        evaluation, first, last = self.evaluation, self.periods[0], self.periods[-1]
        evaluation.checks = [measured for measured in evaluation.checks if measured.check.metric.kind != "deploy"]
        for measured in evaluation.checks:
            measured.recent = Span(first, last, whole=not evaluation.dataset.timed)
            measured.span = span_with_history(evaluation, measured) if measured.check.learns else measured.recent

    def choose_periods(self) -> None:
        for measured in self.evaluation.checks:
            is_of_newest = measured.error or measured.check.metric.describes_now
            measured.periods = {self.periods[-1]} if is_of_newest else set(self.periods)

    def explain(self, checks: Sequence[MeasuredCheck]) -> None:
        """The diff itself says where the rows differ."""

    def failures(self) -> dict[tuple[str, int, str], FailingCheck]:
        evaluation, failures = self.run(), {}
        for measured in evaluation.checks:
            for (period, slice_key), outcome in measured.outcomes.items():
                judgement = outcome.judgement
                if judgement.state == "fail" or judgement.code in BROKEN_BY_A_COLUMN:
                    severity = highest(measured.check.severity_for(each, judgement) for each in evaluation.consumers)
                    failure = FailingCheck(check=measured.name, severity=severity, message=scrub(judgement.message))
                    failures[measured.name, period, slice_key] = failure
        return failures
