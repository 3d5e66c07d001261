"""Starts an evaluation, and loads as much of each check's history as it needs in memory."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal

from ebbline.checks.rules.base import LearnedBand, LearnedProfile
from ebbline.common.projections import grouped
from ebbline.common.readings import Reading, Readings
from ebbline.config.model import Config
from ebbline.config.replaying import why_not_replayed
from ebbline.evaluation.ageing import read_ageing
from ebbline.evaluation.evidence import unpack
from ebbline.evaluation.gaps import recent_past
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.versions import definitions_of
from ebbline.store import tables as t
from ebbline.store.changes import sql_changes
from ebbline.store.history import History, SeriesPeriod
from ebbline.store.incidents import lasting_failures, open_or_unrepaired
from ebbline.store.memories import load_memories
from ebbline.store.observations import load_before_holds, load_earlier, load_outlines, load_signs_of_life, load_values
from ebbline.store.record_table import Between, Db
from ebbline_baselines.watch.terms import TableDetection

IN_A_COLUMN = ("flaw", "lower", "higher")  # the kinds of damage whose repair leaves the other columns alone


def start_evaluation(db: Db, config: Config, name: str, now: datetime, period: int | None = None) -> Evaluation:
    """Return an evaluation of all of a dataset's checks up to `period`, with their verdicts but no values yet."""
    dataset, histories = config.dataset(name), load_outlines(db, name)
    closed = dataset.newest_period(now)
    evaluation = Evaluation(name, dataset, now, closed if period is None else period, tuple(dataset.consumers))
    checks, has_run = dataset.measured_checks, any(history.metric_id for history in histories.values())
    if config.horizon:
        checks = {key: check for key, check in checks.items() if not why_not_replayed(config, name, check)}
    failing_since = lasting_failures(db, name) if any(check.learns for check in checks.values()) else {}
    compares = any(check.accepted_detail for check in checks.values())
    accepted = {rule.check: rule.accepted_schema for rule in t.rules.find(db, dataset=name)} if compares else {}
    for key, check in checks.items():
        digest = dataset.metric_digests[key]
        if has_run and digest not in histories and (earlier := _earlier_history(db, evaluation, key, histories)):
            histories[digest] = earlier
        measured = MeasuredCheck(key, check, digest, histories[digest], accepted.get(key))
        measured.is_relation = key in config.relations_of(name)
        if check.metric.kind == "deploy":
            measured.changes, measured.statements = sql_changes(db, name)
        if key in failing_since:
            measured.failing_since = dataset.period_at(failing_since[key])
        if measured.history.watched_from is None:
            measured.history.watched_from = closed
        evaluation.checks.append(measured)
    return evaluation


def _earlier_history(db: Db, evaluation: Evaluation, check: str, histories: Mapping[str, History]) -> History | None:
    """Return the history of a check's last version, if its metric can go on from it and no other check has it."""
    dataset = evaluation.dataset
    version = t.rule_versions.last(db, dataset=evaluation.name, check=check)
    if not version or not dataset.checks[check].metric.goes_on_from(version.definition):
        return None
    if version.definition["dataset"] != definitions_of(dataset, {check: dataset.checks[check]})[check]["dataset"]:
        return None
    unused = (history for digest, history in histories.items() if digest not in dataset.metric_digests.values())
    return next((history for history in unused if history.metric_id == version.metric_id), None)


def load_memory(db: Db, evaluation: Evaluation) -> None:
    """Load what the checks have learned of how the table changes."""

    def has_ages(measured: MeasuredCheck) -> bool:
        is_followed = isinstance(measured.check.baseline, LearnedBand | LearnedProfile)
        return is_followed and bool(evaluation.dataset.time) and not measured.check.metric.describes_now

    checks = [measured for measured in evaluation.checks if has_ages(measured) or measured.check.metric.kind == "past"]
    memories = load_memories(db, evaluation.name, {measured.name: measured.digest for measured in checks})
    for measured in checks:
        measured.memory = memories.get(measured.name)
        measured.ageing = read_ageing(measured.memory) if has_ages(measured) else None
    if checks and not evaluation.is_untroubled:
        _load_failures(db, evaluation)


def _load_failures(db: Db, evaluation: Evaluation) -> None:
    """Note the periods whose own rows have failed and are not mended: for each check, and with the columns at fault."""
    failed, faults = defaultdict[str, set[SeriesPeriod]](set), defaultdict[int, set[str | None]](set)
    for incident in open_or_unrepaired(db, evaluation.name):
        for occurrence in (each for each in incident.still_bad() if not each.of_whole_table):
            failed[incident.check] |= {(name, occurrence.period) for name in occurrence.points}
            columns = {each.get("column") if each["kind"] in IN_A_COLUMN else None for each in occurrence.damage or ()}
            faults[occurrence.period] |= columns or {None}
    for measured in evaluation.checks:
        measured.failed = failed[measured.name]
    for period, columns in faults.items():
        evaluation.bad_periods[period] = None if None in columns else set(filter(None, columns))


def load_history(db: Db, evaluation: Evaluation, first_judged: int, resumes_from_cache: bool) -> None:
    """Load the values that are needed to judge the periods from `first_judged` on."""
    dataset = evaluation.dataset
    oldest = dataset.learns_from(min(first_judged, evaluation.first_revisited))

    def first_needed(measured: MeasuredCheck) -> int:
        check, last = measured.check, measured.history.last
        if measured.needs_whole_history:
            return first_judged - check.metric.reach(dataset)
        if dataset.pushed or (check.learns and not resumes_from_cache):
            return min(oldest, measured.learns_from(dataset, first_judged))
        if check.learns or check.by:
            return max(min(first_judged, first_judged if last is None else last) - recent_past(dataset), oldest)
        return first_judged

    by_metric = defaultdict[str | None, list[MeasuredCheck]](list)
    for measured in evaluation.checks:
        if measured.check.by or measured.check.metric.kind != "age":  # an age is new each time
            by_metric[measured.digest].append(measured)

    # Histories that reach equally far back are loaded by one query.
    by_query = defaultdict[tuple[int, bool], list[History]](list)
    for checks in by_metric.values():
        history = checks[0].history
        history.loaded_from = min(min(first_needed(measured), measured.span.first) for measured in checks)
        by_query[history.loaded_from, any(measured.keeps_rows for measured in checks)].append(history)
    for (first, with_rows), histories in by_query.items():
        load_values(db, histories, first, evaluation.newest, with_rows)

    for measured, *_ in by_metric.values():
        metric = measured.check.metric
        if metric.kind == "row_count" and measured.check.by:
            load_signs_of_life(db, measured.history, oldest)
        if metric.kind == "profile":
            load_before_holds(db, measured.history, metric.reach(dataset))
            _load_judged_shifts(db, measured.history)

    # A profile is compared with those of the same age. Of a number, only how it has just grown is needed.
    ageing = (measured for measured in evaluation.checks if measured.ageing)
    for first, checks in grouped(ageing, _first_with_ages).items():
        load_earlier(db, [measured.history for measured in checks], first)


def _first_with_ages(measured: MeasuredCheck) -> int:
    return (measured.history.loaded_from or 0) if measured.needs_whole_history else measured.span.first


def _load_judged_shifts(db: Db, history: History) -> None:
    """Load the signals that each verdict is about, since a profile has no one value."""
    judged = history.verdicts.keys() & history.profiles.keys()
    places = {result_id: place for place in judged for result_id in history.verdicts[place].result_ids}
    for result in t.results.find(db, id=places.keys()) if places else ():
        if isinstance(detection := unpack(result.evidence or {}), TableDetection):
            history.judged_shifts[places[result.id]] = detection.shifts


def load_pushes(db: Db, evaluation: Evaluation) -> dict[str, Readings]:
    """Return the pushed values by check, and note those whose check is gone."""
    dataset = evaluation.dataset
    first, last = evaluation.newest - dataset.history_periods + 1, evaluation.newest
    pushes = t.pushes.find(db, dataset=evaluation.name, period_start=Between(*map(dataset.starts, (first, last))))
    new_names = {check.renamed_from: name for name, check in dataset.checks.items() if check.renamed_from}
    by_check = defaultdict[str, Readings](dict)
    for push in sorted(pushes, key=lambda push: push.check not in new_names):  # a value under the new name wins
        key = dataset.period_at(push.period_start), push.slice
        by_check[new_names.get(push.check, push.check)][key] = Reading(Decimal(push.value))
    gone = [name for name in by_check if name not in dataset.checks]
    evaluation.left_behind = {name: len({period for period, _ in by_check[name]}) for name in gone}
    return by_check
