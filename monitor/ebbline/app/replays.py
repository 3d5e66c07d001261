"""Words a replay of all datasets: as JSON, and as one page with a chart for each alert."""

from dataclasses import asdict

from ebbline.common import words
from ebbline.common.projections import Json, grouped
from ebbline.service.replay import ReplayedAlert, ReplayReport
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.results import first_failures

PERIODS_BEFORE, PERIODS_AFTER = 42, 7  # in an alert's chart


def as_data(replay: ReplayReport) -> Json:
    alerts = [{key: value for key, value in asdict(alert).items() if key != "incident"} for alert in replay.alerts]
    covered = {"since": replay.since, "until": replay.until, "runs": replay.runs, "datasets": replay.datasets}
    return covered | {"alerts": alerts, "not_replayed": replay.not_replayed}


def headline(replay: ReplayReport) -> str:
    if not replay.runs:
        return (
            "Nothing could be replayed. A dataset needs a time column, and for its standard checks 14 periods of rows."
        )
    when = f"from {replay.since:%Y-%m-%d} to {replay.until:%Y-%m-%d}"
    over = f"{words.count(replay.runs, 'run')} of {words.count(len(replay.datasets), 'dataset')}"
    return f"{words.count(len(replay.alerts), 'alert')} would have been sent, in {over} {when}."


def not_replayed_lines(replay: ReplayReport) -> list[str]:
    by_reason = grouped(replay.not_replayed, lambda entry: entry["reason"])
    names = {why: [f"{each['dataset']}.{each['check']}" for each in entries] for why, entries in by_reason.items()}
    return [f"{words.listing(checks, 12)}: {why}" for why, checks in names.items()]


def as_page(replay: ReplayReport) -> str:
    from ebbline.app.web.templating import render

    with replay.context.store.read() as db:
        charted = [(alert, _chart_of(db, replay, alert)) for alert in replay.alerts]
    return render("replay_file.html", headline=headline(replay), alerts=charted, left_out=not_replayed_lines(replay))


def _chart_of(db: Db, replay: ReplayReport, alert: ReplayedAlert) -> object:
    """Return the chart of what the alert's first check judged."""
    from ebbline.app.web.chart import draw_result

    incident = t.incidents.one(db, id=alert.incident)
    dataset = replay.context.config.datasets.get(incident.dataset)
    if not dataset or not incident.rule_version_id:
        return None
    period = dataset.named_period(alert.period)
    start = dataset.starts(period)
    result = first_failures(db, incident.dataset, incident.check, [start]).get(start)
    result = result or t.results.last(db, id=incident.quoted_result_id)
    periods = range(period - PERIODS_BEFORE, min(period + PERIODS_AFTER, dataset.newest_period(replay.until)) + 1)
    return next(iter(draw_result(db, dataset, result, periods, replay.until)), None) if result else None
