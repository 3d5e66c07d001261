"""What an edited config would have done, on the stored history and against past verdicts."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Baseline, Evidence, LearnedBand
from ebbline.common import words
from ebbline.common.readings import ReadingKey
from ebbline.config.model import Config
from ebbline.evaluation.evidence import judge_again
from ebbline.evaluation.model import Evaluation, Outcome
from ebbline.evaluation.pipeline import judge_stored
from ebbline.evaluation.replay import Replay, load_cases, replay
from ebbline.evaluation.versions import check_of, current_versions, definitions_of, differences
from ebbline.service.reports.report import Report, ReportRow, ReportTable, check_name, plain
from ebbline.store import tables as t
from ebbline.store.history import History
from ebbline.store.observations import load_outlines, load_values
from ebbline.store.record_table import Db
from ebbline.store.records import RuleVersion, StoredResult
from ebbline_router.terms import State

States = Mapping[tuple[object, str], State]  # by period and slice


def preview_report(db: Db, config: Config, edited: Config, now: datetime) -> Report:
    rows = []
    for name, dataset in edited.datasets.items():
        versions, histories = current_versions(db, name), load_outlines(db, name)
        definitions = definitions_of(dataset, dataset.checks)
        evaluation = Evaluation(name, dataset, now, dataset.newest_period(now), tuple(dataset.consumers))
        for key in dict.fromkeys([*dataset.checks, *(key for key, version in versions.items() if version.metric_id)]):
            check, before = dataset.checks.get(key), versions.get(key)
            if check and before:
                changes = differences(before.definition, definitions[key])
            else:
                changes = ["new" if check else "removed"]
            if changes:
                history = histories.get(dataset.metric_digests[key]) if check else None
                effect = _effect(db, evaluation, key, before, history)
                rows.append({"dataset": name, "check": key, "changes": changes} | effect)
    columns = {"Check": check_name, "Change": plain("changes"), "Effect": plain("summary")}
    table = ReportTable("checks", "Changed checks", columns, rows, "No check differs from the rules in force.")
    summary = [*_costs(rows), *_routes(config, edited)]
    summary.append("Nothing was changed. A replay says what would have happened, not what will.")
    return Report("Preview", summary, [table])


def _costs(rows: list[ReportRow]) -> Iterator[str]:
    judged = [row for row in rows if row["real"]]
    for what, counts in (
        ("lost", [row["real"] - row["kept"] for row in judged]),
        ("caught later", [row["delayed"] for row in judged]),
        ("no longer paged", [row["demoted"] for row in judged]),
    ):
        if names := [f"{check_name(row)} ({count})" for row, count in zip(judged, counts, strict=True) if count]:
            yield f"Real alerts {what}: {words.listing(names, 10)}."


def _routes(config: Config, edited: Config) -> Iterator[str]:
    for name, owner in edited.owners.items():
        if name in config.owners and owner != config.owners[name]:
            silent = [severity for severity, channels in owner.routes.channels.items() if not channels]
            loss = f" Nobody would be told of {' or '.join(silent)} incidents." if silent else ""
            yield f"The routes of {name} change, and routing is not replayed.{loss}"


def _effect(db: Db, evaluation: Evaluation, key: str, before: RuleVersion | None, history: History | None) -> ReportRow:
    """Return the figures of one changed check, on its stored history and on its past verdicts."""
    dataset = evaluation.dataset
    check = dataset.checks.get(key)
    figures: ReportRow = dict.fromkeys(("periods", "failing_before", "failing_after", *Replay.__annotations__))
    if check and not history:
        return figures | {"summary": "It measures something that has no stored history, so it cannot be replayed."}
    sentences = []
    outcomes: dict[ReadingKey, Outcome] = {}
    if check and history:
        load_values(db, [history], (history.last or 0) - dataset.history_periods + 1, history.last or 0)
        old = check_of(before.definition) if before and before.metric_id == history.metric_id else None
        if check.reads_value_alone:
            outcomes = judge_stored(evaluation, check, history)
            old_states, new_states = _states(judge_stored(evaluation, old, history) if old else {}), _states(outcomes)
        else:
            old_states, new_states = _states_of_results(db, history, old, check)
        periods = len({period for period, _ in new_states})
        failing_before, failing_after = _failing_periods(old_states), _failing_periods(new_states)
        figures |= {"periods": periods, "failing_before": failing_before, "failing_after": failing_after}
        sentences.append(f"It would have failed {failing_after} of {periods} periods, against {failing_before} now.")

    def new_evidence(row: StoredResult) -> Evidence:
        outcome = outcomes.get((dataset.period_at(row.period_start), row.slice))
        if outcome and row.value_exact and float(outcome.reading.value or 0) == float(row.value_exact):
            return outcome.evidence
        return None

    if before and (cases := load_cases(db, evaluation.name, key, history.metric_id if history else before.metric_id)):
        in_force = check_of(before.definition)
        # The band of the time is the fairer evidence, wherever the edit leaves it valid.
        same_band = not check or _within_band_of(check.baseline, in_force.baseline)
        replayed = replay(check, cases, None if same_band else new_evidence)
        figures |= asdict(replayed)
        sentences.append(f"It would have {replayed}.")
        if already := replay(in_force, cases).dropped:
            sentences.append(f"The rule in force drops {already} already.")
    return figures | {"summary": " ".join(sentences) or "There are no verdicts to replay."}


def _within_band_of(new: Baseline, old: Baseline) -> bool:
    if not isinstance(new, LearnedBand):
        return True
    if not isinstance(old, LearnedBand) or old.direction != new.direction:
        return False
    return new.effect.relative >= old.effect.relative and new.effect.absolute >= old.effect.absolute


def _states_of_results(db: Db, history: History, *checks: Check | None) -> list[States]:
    stored = t.results.find(db, rule_version_id=[v.id for v in t.rule_versions.find(db, metric_id=history.metric_id)])
    newest = {(row.period, row.slice): row for row in stored}
    return [{key: judge_again(check, row).state for key, row in newest.items()} if check else {} for check in checks]


def _states(outcomes: Mapping[ReadingKey, Outcome]) -> States:
    return {key: outcome.judgement.state for key, outcome in outcomes.items()}


def _failing_periods(states: States) -> int:
    return len({period for (period, _), state in states.items() if state == "fail"})
