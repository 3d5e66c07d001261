"""Enters a candidate in its dataset's history to judge it, and keeps it out of the baseline if it is held."""

from dataclasses import replace
from typing import NamedTuple

from ebbline.common.observations import Observation
from ebbline.evaluation import scanning
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.store.history import SeriesPeriod


class Known(NamedTuple):
    """A good value that was on record before the candidate."""

    observation: Observation
    rows: int | None


def backfill(evaluation: Evaluation, session: SourceSession) -> None:
    """With no history on record, read it from the dataset's own table, if that has any."""
    dataset, last = evaluation.dataset, evaluation.newest - 1
    unread = (m for m in evaluation.checks if m.check.learns and m.history.last is None)
    lacking = [Measured(m.name, m.check, m.digest, m.history) for m in unread]
    if not lacking or not dataset.time:
        return
    earlier = replace(evaluation, checks=lacking)
    spans = {m.name: Span(last - m.check.metric.reach(dataset) + 1, last) for m in lacking}
    scanning.scan(earlier, session, None, {name: (span, Span(last, last)) for name, span in spans.items()})
    for measured in lacking:
        if measured.readings:
            # The table may be where snapshots go once published, so its end is no evidence of empty periods.
            until = Span(spans[measured.name].first, max(period for period, _ in measured.readings))
            scanning.prepare(replace(earlier, newest=until.last), measured, until, Span(until.last, until.last))
            known = measured.history.values
            measured.readings = {key: r for key, r in measured.readings.items() if key[0] not in known[key[1]]}
            scanning.add_to_history(measured, until.last)


def known_values(measured: Measured, span: Span) -> dict[SeriesPeriod, Known]:
    history = measured.history
    return {
        (name, period): Known(history.observation((name, period)), history.rows[name].get(period))
        for name, values in history.values.items()
        for period in values
        if span.first <= period <= span.last and (name, period) not in history.held
    }


def enter(evaluation: Evaluation, measured: Measured, span: Span) -> None:
    scanning.prepare(evaluation, measured, span, span)
    if not (measured.error or measured.check.metric.describes_now):
        measured.periods |= {period for period, _ in measured.readings if span.first <= period <= span.last}
    last = measured.history.last
    scanning.add_to_history(measured, span.last)
    measured.history.last = last  # `run` still owes the periods up to this one


def unchanged_periods(measured: Measured, known: dict[SeriesPeriod, Known]) -> set[int]:
    same = {
        (period, (name, period) in known and known[name, period].observation.value == measured.point(reading))
        for (period, name), reading in measured.readings.items()
    }
    return {period for period, _ in same if (period, False) not in same}


def withhold(evaluation: Evaluation, measured: Measured, known: dict[SeriesPeriod, Known], is_held: bool) -> None:
    """A held value is kept for a verdict to refer to, unless its period already has a good one."""
    history = measured.history
    for period, name in measured.readings:
        if period not in measured.periods or period not in history.values[name]:
            continue
        place, outcome = (name, period), measured.outcomes.get((period, name))
        is_newest, before = period == evaluation.newest, known.get(place)
        if is_held and before and before.observation.value != history.values[name][period]:
            history.put(place, *before)
        elif is_held and (is_newest or not before):
            history.hold({place})
        elif not is_held and place in history.held and (is_newest or (outcome and outcome.judgement.state == "pass")):
            history.held.discard(place)
            history.changed.add(place)
