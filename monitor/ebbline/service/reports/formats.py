"""Builds a report by its name, and writes reports as data, as CSV, or as the weekly digest."""

import csv
import io
import re
from datetime import datetime, timedelta
from typing import Literal

from ebbline.common import words
from ebbline.common.errors import NotFound
from ebbline.common.projections import Json
from ebbline.config.model import Config
from ebbline.service.discovering import list_every_source
from ebbline.service.reports.budget import budget_report
from ebbline.service.reports.cost import cost_report
from ebbline.service.reports.coverage import coverage_report
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import Report, Window, check_name
from ebbline.service.reports.slo import objectives, slo_report
from ebbline.store.context import Context
from ebbline.store.record_table import Db
from ebbline_router.message import Event, Message

ReportName = Literal["noise", "budget", "coverage", "slo", "cost"]
SERVED_LISTING = timedelta(minutes=1)  # The server lists the sources' tables no more often than this.


def build(
    name: ReportName,
    context: Context,
    now: datetime,
    window: Window,
    max_age: timedelta = timedelta(0),
    whole: bool = True,
) -> Report:
    """Build a report. One that is about the sources' tables lists them first, unless that was done within `max_age`."""
    if name in ("coverage", "cost"):
        list_every_source(context, now, max_age)
    config = context.config
    with context.store.read() as db:
        match name:
            case "noise":
                return noise_report(db, config, now, window, whole)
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


def as_csv(report: Report, key: str | None = None) -> str:
    """Write the table of this key, or else the main one. `all` writes the others after that, each under its title."""
    tables = {table.key: table for table in report.tables if table.key}
    main = next(table for table in report.tables if table.fields)
    if key not in (None, "all", *tables):
        raise NotFound(f"this report has no table {key!r}. It has {', '.join(tables)}.")
    others = [table for table in tables.values() if key == "all" and table is not main and table.rows]
    text = io.StringIO()
    for table in (tables.get(key or "", main), *others):
        text.write(f"\n{table.title}\n" if text.tell() else "")
        figures = report.figures if report.figures_in_csv else {}
        fields = [*(table.fields or (table.rows[0] if table.rows else ())), *figures]
        writer = csv.DictWriter(text, fields, lineterminator="\n")
        writer.writeheader()
        for row in table.rows or ([{}] if figures else []):
            writer.writerow({name: _cell(value) for name, value in (row | figures).items()})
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
