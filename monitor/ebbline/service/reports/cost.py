"""What watching costs each source, and where an index or a partition would lower that."""

from datetime import datetime

from ebbline.common import words
from ebbline.config.discovered import spelling
from ebbline.config.model import Config
from ebbline.service.reports.report import Report, ReportRow, ReportTable, plain
from ebbline.store import tables as t
from ebbline.store.retention import WORK_RECORDS
from ebbline.store.summaries import scan_totals
from ebbline.store.table import Db

WORTH_AN_INDEX = 10_000  # rows
FIELDS = "dataset source evaluations statements rows_fetched seconds table_rows advice"


def cost_report(db: Db, config: Config, now: datetime) -> Report:
    totals, rows = scan_totals(db, now - WORK_RECORDS), list[ReportRow]()
    listed = {(table.source, name): table for table in t.found_tables.find(db) for name in table.spellings}
    for name, dataset in config.datasets.items():
        evaluations, statements, fetched, seconds = totals.get(name, (0, 0, 0, 0.0))
        table, advice = listed.get((dataset.source or "", spelling(dataset.table or ""))), None
        if table and table.indexed is not None and (table.rows is None or table.rows >= WORTH_AN_INDEX):
            indexed = {words.fold(column) for column in table.indexed}
            if bare := [
                c for c in (dataset.time, dataset.changed_at) if dataset.time and c and words.fold(c) not in indexed
            ]:
                advice = f"No index or partition starts with {' or '.join(bare)}, so each period reads the whole table."
        figures = {
            "evaluations": evaluations,
            "statements": statements,
            "rows_fetched": fetched,
            "seconds": round(seconds, 3),
        }
        rows.append(
            {"dataset": name, "source": dataset.source, **figures, "table_rows": table and table.rows, "advice": advice}
        )
    rows.sort(key=lambda row: -row["seconds"])
    columns = {
        "Dataset": plain("dataset"),
        "Evaluations": plain("evaluations"),
        "Statements": plain("statements"),
        "Rows fetched": plain("rows_fetched"),
        "Seconds": plain("seconds"),
        "Advice": plain("advice"),
    }
    statements, seconds = (sum(row[key] for row in rows) for key in ("statements", "seconds"))
    summary = f"In the last {WORK_RECORDS.days} days: {words.count(statements, 'statement')}, {seconds:,.1f} seconds."
    listing = ReportTable("datasets", "By dataset", columns, rows, "There are no datasets.", fields=FIELDS.split())
    return Report("Cost", [summary], [listing])
