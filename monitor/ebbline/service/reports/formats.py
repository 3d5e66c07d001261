"""Builds a report by its name, and writes reports as data, as CSV, or as the weekly digest."""

import csv
import io
import re
from datetime import datetime, timedelta
from typing import Literal

from ebbline.common import words
from ebbline.common.projections import Json
from ebbline.config.model import Config
from ebbline.service.reports.budget import budget_report
from ebbline.service.reports.cost import cost_report
from ebbline.service.reports.coverage import coverage_report
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import ALL_TIME, Report, Window, check_name
from ebbline.service.reports.slo import objectives, slo_report
from ebbline.store.record_table import Db
from ebbline_router.message import Event, Message

ReportName = Literal["noise", "budget", "coverage", "slo", "cost"]


def build(name: ReportName, db: Db, config: Config, now: datetime, window: Window = ALL_TIME) -> Report:
    match name:
        case "noise":
            return noise_report(db, config, now, window)
        case "budget":
            return budget_report(db, config, now, window.until)
        case "coverage":
            return coverage_report(db, config)
        case "cost":
            return cost_report(db, config, now)
        case "slo":
            return slo_report(db, config, now)


def as_data(report: Report) -> Json:
    return {table.key: table.rows for table in report.tables if table.key} | report.figures


def _cell(value: object) -> object:
    """Return a value for CSV, in a form that a spreadsheet does not run as a formula."""
    text = "; ".join(value) if isinstance(value, list) else value
    return f"'{text}" if isinstance(text, str) and re.match(words.FORMULA, text) else text


def as_csv(report: Report) -> str:
    """Write the report's first table, with every field."""
    table = report.tables[0]
    text = io.StringIO()
    figures = report.figures if report.figures_in_csv else {}
    writer = csv.DictWriter(text, [*table.fields, *figures], lineterminator="\n")
    writer.writeheader()
    for row in table.rows or ([{}] if figures else []):
        writer.writerow({key: _cell(value) for key, value in (row | figures).items()})
    return text.getvalue()


def weekly_digest(db: Db, config: Config, now: datetime) -> Message:
    """Return the reports' headlines as one message."""
    noise = noise_report(db, config, now, Window(now - timedelta(weeks=1)), whole=False)
    budget = budget_report(db, config, now)
    noisiest = sorted(noise.tables[0].rows, key=lambda row: -row["incidents"])
    missed = [row for row in objectives(db, config, list(config.datasets), now) if row["state"] == "missed"]
    facts = {
        "Most incidents": words.listing(f"{check_name(row)} ({row['incidents']})" for row in noisiest),
        "Alarm budget": budget.summary[0],
        "Recommended": " ".join(f"{check_name(row)}: {row['summary']}" for row in budget.tables[0].rows[:3]),
        "Objectives missed": words.listing(f"{row['dataset']}: {row['consumer']}" for row in missed),
        "Coverage": coverage_report(db, config).summary[0],
    }
    facts = {heading: text for heading, text in facts.items() if text}
    url = config.public_url and f"{config.public_url.rstrip('/')}/reports/noise"
    summary = f"The week in Ebbline: {noise.summary[0]}"
    return Message("", "report", Event.OPENED, now.isoformat(), "info", summary, url=url, facts=facts)
