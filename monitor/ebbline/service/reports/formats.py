"""Names the reports, and writes one as data or CSV."""

import csv
import io
import re
from datetime import datetime
from typing import Literal

from ebbline.common.views import Json
from ebbline.common.words import FORMULA
from ebbline.config.model import Config
from ebbline.service.reports.budget import budget_report
from ebbline.service.reports.cost import cost_report
from ebbline.service.reports.coverage import coverage_report
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import ALL_TIME, Report, Window
from ebbline.service.reports.slo import slo_report
from ebbline.store.table import Db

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
    text = "; ".join(value) if isinstance(value, list) else value
    return f"'{text}" if isinstance(text, str) and re.match(FORMULA, text) else text


def as_csv(report: Report) -> str:
    """The report's first table, with every field."""
    table, text = report.tables[0], io.StringIO()
    figures = report.figures if report.figures_in_csv else {}
    writer = csv.DictWriter(text, [*table.fields, *figures], lineterminator="\n")
    writer.writeheader()
    for row in table.rows or ([{}] if figures else []):
        writer.writerow({key: _cell(value) for key, value in (row | figures).items()})
    return text.getvalue()
