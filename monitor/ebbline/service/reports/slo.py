"""Each consumer's objective. The schedule gives the denominator, so an absent period is a bad one."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import islice

from ebbline.common import words
from ebbline.config.model import Config, Dataset
from ebbline.config.sections import Objective
from ebbline.service.reports.report import Report, ReportRow, ReportTable, plain, share
from ebbline.store.record_table import Db
from ebbline.store.summaries import first_validated, good_periods

RECENT_SHARE = 10  # the recent burn is that of the window's last tenth
LISTED_BAD, SHOWN_BAD = 100, 5  # periods
FIELDS = "dataset consumer target within_seconds expected good bad attained budget burn recent_burn state"
FIELDS += " window_seconds bad_periods"


def objectives(db: Db, config: Config, names: Sequence[str], now: datetime) -> list[ReportRow]:
    """Return a row for each consumer of these datasets that has an objective."""
    wanted = {
        (name, consumer): spec.objective
        for name in names
        for consumer, spec in config.datasets[name].consumers.items()
        if spec.objective
    }
    datasets = {name: config.datasets[name] for name, _ in wanted}
    slack = {name: dataset.due_after + 2 * dataset.period.nominal for name, dataset in datasets.items()}
    spans = (objective.window + objective.within + slack[name] for (name, _), objective in wanted.items())
    first = first_validated(db, datasets)
    good = good_periods(db, datasets, now - max(spans, default=timedelta(0)))
    return [
        {"dataset": name, "consumer": consumer}
        | _figures(config.datasets[name], objective, good[name, consumer], first.get((name, consumer)), now)
        for (name, consumer), objective in wanted.items()
    ]


def _figures(
    dataset: Dataset, objective: Objective, good: dict[int, float], first: datetime | None, now: datetime
) -> ReportRow:
    within = objective.within.total_seconds()
    on_time = {period for period, delay in good.items() if delay <= within}
    last = dataset.newest_period(now)
    while last and last not in on_time and dataset.closes(last) + objective.within > now:  # it still has time
        last -= 1
    length = max(round(objective.window / dataset.period.nominal), 1)
    start = max(last - length + 1, dataset.period_at(first)) if first else last + 1
    periods = [period for period in range(start, last + 1) if dataset.period != "hour" or dataset.exists(period)]
    outcomes = [period in on_time for period in periods]
    recent = outcomes[-max(length // RECENT_SHARE, 1) :]
    allowed = 1 - Fraction(objective.target.value)
    bad = outcomes.count(False)
    newest_bad = (period for period in reversed(periods) if period not in on_time)
    return {
        "target": float(objective.target.value),
        "within_seconds": within,
        "expected": len(outcomes),
        "good": len(outcomes) - bad,
        "bad": bad,
        "attained": 1 - bad / len(outcomes) if outcomes else None,
        "budget": float(allowed * len(outcomes)),
        "burn": float(bad / (allowed * len(outcomes))) if outcomes and allowed else None,
        "recent_burn": float(recent.count(False) / (allowed * len(recent))) if outcomes and allowed else None,
        "state": "unknown" if not outcomes else "missed" if bad > allowed * len(outcomes) else "met",
        "window_seconds": objective.window.total_seconds(),
        "bad_periods": list(map(dataset.period.label, islice(newest_bad, LISTED_BAD))),
    }


def _burn(row: ReportRow) -> str:
    return "-" if row["burn"] is None else f"{row['burn']:.2g}x, lately {row['recent_burn']:.2g}x"


def _objective(row: ReportRow) -> str:
    within, window = (words.duration(timedelta(seconds=row[key])) for key in ("within_seconds", "window_seconds"))
    return f"{words.percent(row['target'])} within {within} of closing, over {window}"


def _bad_periods(row: ReportRow) -> str:
    earlier = f" and {row['bad'] - SHOWN_BAD:,} earlier" if row["bad"] > SHOWN_BAD else ""
    return ", ".join(row["bad_periods"][:SHOWN_BAD]) + earlier or "-"


def slo_report(db: Db, config: Config, now: datetime) -> Report:
    rows = sorted(objectives(db, config, list(config.datasets), now), key=lambda row: row["state"] == "met")
    columns = {
        "Consumer": lambda row: f"{row['dataset']}: {row['consumer']}",
        "State": plain("state"),
        "On time": lambda row: f"{row['good']:,} of {row['expected']:,} ({share('attained')(row)})",
        "Objective": _objective,
        "Bad / budget": lambda row: f"{row['bad']:,} / {words.about(row['budget'])}",
        "Burn": _burn,
        "Bad periods": _bad_periods,
    }
    empty = "No consumer has an `objective`."
    summary = "A period is good when it was validated in time. Absent, skipped and unknown periods are bad."
    table = ReportTable("objectives", "Objectives", columns, rows, empty, fields=FIELDS.split())
    return Report("Objectives", [summary], [table])
