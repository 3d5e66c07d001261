"""Replays a configured check over its history, and stores nothing."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.evaluation.model import MeasuredCheck, Outcome
from ebbline.evaluation.pipeline import Pipeline, stored_readings
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.store.context import Context
from ebbline.store.record_table import Db
from ebbline_baselines.parameters import LEAST_FAILING_SCORE

COLUMNS = pl.Schema(
    {"series": pl.String(), "wall": pl.Datetime("us"), "timestamp": pl.String()}
    | dict.fromkeys(("value", "expected", "lower", "upper"), pl.Float64())
    | {"state": pl.String(), "reason_code": pl.String(), "score": pl.Float64()}
)


class BacktestRun(Pipeline):
    """Judges every period of one check: from the table where it still holds the past, and else from the store."""

    def __init__(self, context: Context, session: SourceSession, name: str, check: str, now: datetime) -> None:
        super().__init__(context, session, name, now)
        self.check = check

    def plan(self, db: Db) -> None:
        evaluation = self.evaluation
        evaluation.checks = [measured for measured in evaluation.checks if measured.name == self.check]
        (self.measured,) = evaluation.checks
        self.measured.accepted = None  # the past is not compared with what came after it
        self.measured.span = self.measured.recent = Span(evaluation.first_in_reach(self.measured), evaluation.newest)
        self.table_has_past = evaluation.dataset.timed and not self.measured.check.metric.describes_now

    def read(self) -> None:
        measured, title = self.measured, f"{self.name}.{self.check}"
        if self.table_has_past:
            super().read()
        elif measured.check.reads_value_alone:
            measured.readings = stored_readings(measured.history)
        else:
            raise EbblineError(
                f"{title} looks at the table as it is now, so there is no past to replay. "
                "`ebbline preview` tries an edit on its stored results."
            )
        if measured.error:
            raise EbblineError(f"{title}: {measured.error}")
        if not measured.readings:
            raise EbblineError(f"{title} has no history to replay yet")

    def fill_gaps(self) -> None:
        if self.table_has_past:
            first = min(period for period, _ in self.measured.readings)
            self.measured.span = self.measured.recent = Span(first, self.evaluation.newest)
            super().fill_gaps()

    def choose_periods(self) -> None:
        self.measured.periods = {period for period, _ in self.measured.readings}

    def explain(self, checks: Sequence[MeasuredCheck]) -> None:
        """Look for no causes, which the replay does not show."""


def replay_check(context: Context, title: str, now: datetime) -> tuple[pl.DataFrame, pl.Series]:
    """Return a row for each slice and period, as `replaying.replay` gives them, and the time of each."""
    with SourceSession(context.config) as session:
        evaluation = BacktestRun(context, session, *context.config.check_named(title), now).run()
    grain, outcomes, rows = evaluation.dataset.period, evaluation.checks[0].outcomes, []
    for period, name in sorted(outcomes, key=lambda key: key[::-1]):
        outcome = outcomes[period, name]
        judgement, value = outcome.judgement, None if outcome.reading.value is None else float(outcome.reading.value)
        place = f"{title} {words.slice_name(name)}".strip(), grain.start(period), grain.label(period)
        band = judgement.expected, judgement.lower, judgement.upper
        rows.append((*place, value, *band, judgement.state, judgement.code, _score(outcome)))
    frame = pl.DataFrame(rows, COLUMNS, orient="row")
    return frame.drop("wall"), frame["wall"]


def _score(outcome: Outcome) -> float:
    """Return the distance from the expected value, as a multiple of that to the limit. Only a failure's is above 1."""
    judgement, value, distance = outcome.judgement, outcome.reading.value, 0.0
    if value is not None and judgement.expected is not None:
        limit = judgement.lower if value < judgement.expected else judgement.upper
        if limit is not None and limit != judgement.expected:
            distance = abs((float(value) - judgement.expected) / (limit - judgement.expected))
    return max(distance, LEAST_FAILING_SCORE) if judgement.state == "fail" else min(distance, 1)
