"""`ebbline dbt`: records what dbt reported as the results of checks, and sees to the notices."""

from collections.abc import Iterator
from datetime import datetime
from itertools import product
from pathlib import Path

from ebbline.alerting.alerts.dispatch import dispatch
from ebbline.common.errors import EbblineError
from ebbline.common.projections import grouped
from ebbline.common.readings import Reading
from ebbline.common.secrets import scrub
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.dbt.placing import place_reports, project_dataset
from ebbline.config.dbt.results import DbtReport, read_reports
from ebbline.config.discovered import Reported
from ebbline.config.lineage.graph import match_dbt
from ebbline.evaluation.gaps import fill_gaps
from ebbline.evaluation.judging import judge
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.recording import record
from ebbline.evaluation.results import Result, result_of
from ebbline.evaluation.scanning import observe
from ebbline.evaluation.scheduled.recording import take_snapshots
from ebbline.service.discovering import discover, save_discovered
from ebbline.service.runs import Run, run
from ebbline.sources.scanner import Span
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.history import History
from ebbline.store.locks import dataset_lock
from ebbline.store.observations import load_outlines
from ebbline.store.records import ImportedDbtResult
from ebbline.store.results import newest_results
from ebbline_router.incidents import Notice

Reports = dict[str, list[DbtReport]]  # by dataset


def take_results(context: Context, folder: Path, as_of: datetime | None, notes: list[str]) -> Run:
    """Record the results in dbt's target folder, and send their alerts. What is worth a word is added to `notes`."""
    started = context.clock()
    now = as_of or started
    manifest = Manifest.read(folder / "manifest.json")
    reports = read_reports(folder, manifest, notes)
    discover(context, now)

    datasets = match_dbt(context.config.datasets, manifest, notes)
    if reports and not datasets:
        raise EbblineError(f"no dataset is on a table of {folder / 'manifest.json'}. Name it under `discover`.")
    known_checks = {each[:2] for each in context.config.discovered.reported}
    by_dataset = place_reports(reports, manifest, datasets, known_checks)

    matched = {project_dataset(manifest), *(name for names in datasets.values() for name in names)}
    _add_checks(context, by_dataset, manifest, matched)
    first_snapshots: dict[str, int] = {}
    for name in context.config.graph.lineage.order():  # causes first, as a running service routes meanwhile
        _record(context, name, by_dataset.get(name, []), now, first_snapshots)
    results = list(_stored_results(context, by_dataset))
    if waiting := _awaiting_second_look(context):
        run(context, waiting, as_of)
    return Run(results, [], dispatch(context, as_of or context.clock(), started), [])


def _stored_results(context: Context, by_dataset: Reports) -> Iterator[Result]:
    with context.store.read() as db:
        stored = {(row.dataset, row.check, row.consumer): row for row in newest_results(db, dataset=by_dataset.keys())}
    for name, reports in by_dataset.items():
        for report, consumer in product(reports, context.config.datasets[name].consumers):
            if row := stored.get((name, report.check, consumer)):
                yield result_of(row)


def _awaiting_second_look(context: Context) -> list[str]:
    """Return the datasets with an incident folded under one that has ended, unless a service will look at them."""
    with context.store.read() as db:
        if context.service_is_running(db):
            return []
        folded = t.incidents.find(db, notice=Notice.FOLDED, resolved_at=None, dataset=context.config.datasets.keys())
        ended = {cause.id for cause in t.incidents.find(db, id=[each.cause_id for each in folded]) if cause.resolved_at}
    measured = (each for each in folded if each.check in context.config.datasets[each.dataset].measured_checks)
    return sorted({each.dataset for each in measured if each.cause_id in ended})


def _add_checks(context: Context, reports: Reports, manifest: Manifest, matched: set[str]) -> None:
    """Make each check part of its dataset, from its first report until its node leaves the project."""
    discovered, nodes = context.config.discovered, {"", *manifest.node_ids}
    checks = {each[:2]: each for each in discovered.reported if each.node in nodes or each.dataset not in matched}
    for name, own in reports.items():
        checks |= {(name, report.check): Reported(name, report.check, report.node, report.definition) for report in own}
    save_discovered(context, discovered._replace(reported=[checks[key] for key in sorted(checks)]))


def _record(
    context: Context, name: str, reports: list[DbtReport], now: datetime, first_snapshots: dict[str, int]
) -> None:
    """Store a dataset's reports, oldest first. One that is on record, or older than the one that is, is left out.

    A node's result may stand on several datasets. It is told once, with its snapshot in `first_snapshots`.
    """
    dataset = context.config.datasets[name]
    for at, simultaneous in sorted(grouped(reports, lambda report: report.at or now).items()):
        with context.store.write(dataset_lock(name)) as db:
            evaluation = Evaluation(name, dataset, now, dataset.newest_period(min(at, now)), tuple(dataset.consumers))
            histories = load_outlines(db, name)
            imported = {row.check: row for row in t.reports.find(db, dataset=name)}
            for report in simultaneous:
                new = ImportedDbtResult(name, report.check, report.digest, at)
                last = imported.get(report.check)
                if not last or (last.digest != new.digest and last.at <= at):
                    t.reports.put(db, [new])
                    history = histories[dataset.metric_digests[report.check]]
                    evaluation.checks.append(_judged(evaluation, report, history))
            if evaluation.checks:
                snapshots = take_snapshots(db, evaluation, {evaluation.newest})
                own = snapshots[evaluation.newest].id
                failures = (report for report in simultaneous if report.is_failure)
                evaluation.told_with = min(
                    [first_snapshots.setdefault(each.node, own) for each in failures], default=None
                )
                # Not `record_run`: another tool's results say nothing of whether the dataset has been measured.
                record(db, context.config, evaluation, snapshots)


def _judged(evaluation: Evaluation, report: DbtReport, history: History) -> MeasuredCheck:
    dataset, period = evaluation.dataset, evaluation.newest
    measured = MeasuredCheck(report.check, dataset.checks[report.check], dataset.metric_digests[report.check], history)
    query: dict[str, object] = {"query": scrub(report.query)} if report.query else {}
    stopped = {"stopped_build": True} if report.stopped_build else {}
    measured.readings = {(period, ""): Reading(report.value, details={"dbt": report.outcome, **query, **stopped})}
    measured.span = measured.recent = Span(period, period)
    measured.periods = {period}
    fill_gaps(evaluation, measured)
    observe(measured)
    judge(evaluation, measured)
    return measured
