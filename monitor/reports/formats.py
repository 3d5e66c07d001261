"""Names the reports, and writes one as data or CSV."""

import csv
import io
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from monitor.config.model import Config
from monitor.reports.budget import budget_report
from monitor.reports.coverage import coverage_report
from monitor.reports.noise import noise_report
from monitor.reports.report import Report
from monitor.reports.slo import slo_report
from monitor.store.connection import Db
from monitor.words import FORMULA

REPORTS: dict[str, Callable[[Db, Config, datetime], Report]] = {
    "noise": noise_report,
    "budget": budget_report,
    "coverage": coverage_report,
    "slo": slo_report,
}


def as_data(report: Report) -> dict[str, Any]:
    return {table.key: table.rows for table in report.tables if table.key} | report.figures


def _cell(value: Any) -> Any:
    text = "; ".join(value) if isinstance(value, list) else value
    return f"'{text}" if isinstance(text, str) and re.match(FORMULA, text) else text


def as_csv(report: Report) -> str:
    """The report's first table, with every field."""
    rows, text = report.tables[0].rows, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)] if rows else [])
    return text.getvalue()


ReportName = Literal["noise", "budget", "coverage", "slo"]
