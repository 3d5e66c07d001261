"""Keeps a dataset's history right around a gate: reads what it lacks, and keeps a held candidate out of it."""

from typing import NamedTuple

from ebbline.common.observations import Observation
from ebbline.evaluation.gaps import fill_gaps
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.scanning import observe, scan
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.store.history import SeriesPeriod


class KnownValue(NamedTuple):
    """A good observation that was on record before the candidate."""

    observation: Observation
    rows: int | None


KnownValues = dict[SeriesPeriod, KnownValue]


def backfill(evaluation: Evaluation, session: SourceSession) -> None:
    """Read the history of the learned checks that have none from the dataset's own table, if that has any."""
    if not evaluation.dataset.time:
        return
    last, copies = evaluation.newest - 1, []
    for measured in evaluation.learned_checks:
        if measured.history.last is None:
            copies.append(copy := measured.for_span(Span(evaluation.first_in_reach(measured) - 1, last)))
            copy.recent = Span(last, last)
    scan(evaluation, session, copies)
    for copy in copies:
        if copy.readings:
            # The table may be where snapshots go once published, so its end is no evidence of empty periods.
            last_row = max(period for period, _ in copy.readings)
            copy.span, copy.recent = Span(copy.span.first, last_row), Span(last_row, last_row)
            fill_gaps(evaluation, copy)
            known = copy.history.values
            copy.readings = {key: reading for key, reading in copy.readings.items() if key[0] not in known[key[1]]}
            observe(copy)


def known_values(measured: MeasuredCheck, span: Span) -> KnownValues:
    """Return a check's good observations within a span."""
    history = measured.history
    return {
        (name, period): KnownValue(history.observation((name, period)), history.rows[name].get(period))
        for name, values in history.values.items()
        for period in values
        if span.first <= period <= span.last and (name, period) not in history.held
    }


def unchanged_periods(measured: MeasuredCheck, known: KnownValues) -> set[int]:
    """Return the periods in which every slice of the candidate has the value that is on record."""
    changed = set()
    for (period, name), reading in measured.readings.items():
        before = known.get((name, period))
        if not before or before.observation.value != measured.observed_value(reading):
            changed.add(period)
    return {period for period, _ in measured.readings} - changed


def withhold(evaluation: Evaluation, measured: MeasuredCheck, known: KnownValues, is_held: bool) -> None:
    """Keep a held candidate out of training, or release the holds that a published one mends.

    A held value stays for a verdict to refer to, unless its period already had a good one.
    """
    history = measured.history
    for period, name in measured.readings:
        if period not in measured.periods or period not in history.values[name]:
            continue
        place, is_newest = (name, period), period == evaluation.newest
        before, outcome = known.get(place), measured.outcomes.get((period, name))
        if is_held and before and before.observation.value != history.values[name][period]:
            history.put(place, *before)
        elif is_held and (is_newest or not before):
            history.hold({place})
        elif not is_held and place in history.held and (is_newest or (outcome and outcome.judgement.state == "pass")):
            history.release(place)
