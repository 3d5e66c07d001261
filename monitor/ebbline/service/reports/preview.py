"""What an edited config would have done, on the stored history and against past verdicts."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Baseline, Evidence, LearnedBand
from ebbline.common import words
from ebbline.common.readings import Key
from ebbline.config.model import Config
from ebbline.evaluation.evidence import judge_again
from ebbline.evaluation.judging import judge_stored
from ebbline.evaluation.model import Evaluation, Outcome
from ebbline.evaluation.replay import Replay, load_cases, replay
from ebbline.evaluation.versions import check_of, current_versions, definitions_of, differences
from ebbline.service.reports.report import Report, ReportRow, ReportTable, check_name, plain
from ebbline.store import tables as t
from ebbline.store.history import History, load_outlines, load_values
from ebbline.store.records import RuleVersion, StoredResult
from ebbline.store.table import Db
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
            changes = (
                differences(before.definition, definitions[key])
                if check and before
                else ["new" if check else "removed"]
            )
            if changes:
                history = histories.get(dataset.metric_digests[key]) if check else None
                rows.append(
                    {"dataset": name, "check": key, "changes": changes} | _effect(db, evaluation, key, before, history)
                )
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
    check, name = evaluation.dataset.checks.get(key), evaluation.name
    figures: ReportRow = dict.fromkeys(("periods", "failing_before", "failing_after", *Replay.__annotations__))
    if check and not history:
        return figures | {"summary": "It measures something that has no stored history, so it cannot be replayed."}
    said, outcomes = [], dict[Key, Outcome]()
    if check and history:
        load_values(db, [history], (history.last or 0) - evaluation.dataset.history_periods + 1, history.last or 0)
        old = check_of(before.definition) if before and before.metric_id == history.metric_id else None
        if check.rule.reads_value_alone:
            outcomes = judge_stored(evaluation, check, history)
            states: list[States] = [
                {k: o.judgement.state for k, o in found.items()}
                for found in ((old and judge_stored(evaluation, old, history)) or {}, outcomes)
            ]
        else:
            states = _over_results(db, history, old, check)
        failing = [len({period for (period, _), state in found.items() if state == "fail"}) for found in states]
        figures |= {
            "periods": len({period for period, _ in states[1]}),
            "failing_before": failing[0],
            "failing_after": failing[1],
        }
        said.append(f"It would have failed {failing[1]} of {figures['periods']} periods, against {failing[0]} now.")

    def rebase(row: StoredResult) -> Evidence:
        outcome = outcomes.get((evaluation.dataset.period_at(row.period_start), row.slice))
        return (
            outcome.evidence
            if outcome and row.value_exact and float(outcome.reading.value or 0) == float(row.value_exact)
            else None
        )

    if before and (cases := load_cases(db, name, key, history.metric_id if history else before.metric_id)):
        # The band of the time is the fairer witness, wherever the edit leaves it valid.
        same_band = not check or _within_band_of(check.baseline, check_of(before.definition).baseline)
        figures |= asdict(replayed := replay(check, cases, None if same_band else rebase))
        said.append(f"It would have {replayed}.")
        if already := replay(check_of(before.definition), cases).dropped:
            said.append(f"The rule in force drops {already} already.")
    return figures | {"summary": " ".join(said) or "There are no verdicts to replay."}


def _within_band_of(new: Baseline, old: Baseline) -> bool:
    if not isinstance(new, LearnedBand):
        return True
    if not isinstance(old, LearnedBand) or old.direction != new.direction:
        return False
    return new.effect.relative >= old.effect.relative and new.effect.absolute >= old.effect.absolute


def _over_results(db: Db, history: History, *checks: Check | None) -> list[States]:
    stored = t.results.find(db, rule_version_id=[v.id for v in t.rule_versions.find(db, metric_id=history.metric_id)])
    newest = {(row.period, row.slice): row for row in stored}
    return [{key: judge_again(check, row).state for key, row in newest.items()} if check else {} for check in checks]
