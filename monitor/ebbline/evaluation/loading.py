"""Loads as much of each check's history as an evaluation needs in memory."""

from collections import defaultdict
from collections.abc import Mapping

from ebbline.evaluation.absences import recent_past
from ebbline.evaluation.evidence import unpack
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.store import tables as t
from ebbline.store.history import History, load_before_holds, load_signs_of_life, load_values
from ebbline.store.table import Db
from ebbline_baselines.watch.terms import TableDetection


def load_history(db: Db, evaluation: Evaluation, first_judged: int, first_read: Mapping[str, int] = {}) -> None:
    """With a store to come back to, a band's earlier values are left there. `first_read` is by check."""
    dataset, by_metric = evaluation.dataset, defaultdict[str | None, list[Measured]](list)
    for measured in evaluation.checks:
        if measured.check.by or not measured.check.metric.follows_clock:  # otherwise its value is new each time
            by_metric[measured.digest].append(measured)
    alike, oldest = defaultdict(list), dataset.learns_from(min(first_judged, evaluation.first_revisited))
    for checks in by_metric.values():
        first = min(_first_needed(evaluation, measured, first_judged, oldest) for measured in checks)
        first = min(first, *(first_read.get(measured.name, first) for measured in checks))
        checks[0].history.loaded_from = first
        alike[first, any(measured.keeps_rows for measured in checks)].append(checks[0].history)
    for (first, with_rows), histories in alike.items():
        load_values(db, histories, first, evaluation.newest, with_rows)
    for measured, *_ in by_metric.values():
        if measured.check.by and measured.check.metric.counts_rows:
            load_signs_of_life(db, measured.history, oldest)
        if measured.check.metric.profiles_table:
            load_before_holds(db, measured.history, measured.check.metric.reach(dataset))
            _load_judged_shifts(db, measured.history)


def _load_judged_shifts(db: Db, history: History) -> None:
    """A census has no one value, so its verdicts are about the signals that failed."""
    places = {
        number: place
        for place, judged in history.verdicts.items()
        if place in history.profiles
        for number in judged.result_ids
    }
    for result in t.results.find(db, id=places.keys()) if places else ():
        if isinstance(survey := unpack(result.evidence or {}), TableDetection):
            history.judged_shifts[places[result.id]] = survey.shifts


def _first_needed(evaluation: Evaluation, measured: Measured, first_judged: int, oldest: int) -> int:
    dataset, check, last = evaluation.dataset, measured.check, measured.history.last
    if measured.needs_whole_history:
        return first_judged - check.metric.reach(dataset)
    if dataset.pushed or (check.learns and not evaluation.store):
        return min(oldest, measured.learns_from(dataset, first_judged))
    if check.learns or check.by:
        return max(min(first_judged, first_judged if last is None else last) - recent_past(dataset), oldest)
    return first_judged
