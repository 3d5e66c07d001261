"""What the checks cannot see."""

from operator import itemgetter

from ebbline.common import words
from ebbline.common.projections import select_fields
from ebbline.config.discovered import spelling
from ebbline.config.model import Config
from ebbline.service.reports.report import Report, ReportRow, ReportTable, check_name, plain, plain_columns
from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Db
from ebbline.store.timestamps import LISTED
from ebbline_router.diagnosis import FAMILIES, FAULTS

WATCH_COUNTS = {"uniqueness", "validity"}  # It counts repeats and bad values, beside its own family.
HARDLY = "It can hardly fire: its band reaches below a tenth of the expected value. Use a longer period, or a `min`."


def coverage_report(db: Db, config: Config) -> Report:
    families = _families(db, config)
    complete = sum(not row["lacks"] for row in families.rows)
    summary = f"{complete} of {words.count(len(families.rows), 'dataset')} have all six families of checks."
    misses, unwatched = _misses(db), _unwatched(db, config)
    counts = f"Reported as missed: {len(misses.rows):,}. Tables that nothing watches: {len(unwatched.rows):,}."
    tables = [misses, unwatched, _weak_spots(db, config), families]
    return Report("Coverage", [summary, counts, *_unlisted(db, config)], tables)


def _families(db: Db, config: Config) -> ReportTable:
    with_sql = t.sql_versions.count_by(db, "dataset", is_current=True)
    rows: list[ReportRow] = []
    for name, dataset in config.datasets.items():
        families = {check.family for check in dataset.checks.values()}
        is_watched = any(check.metric.kind == "profile" for check in dataset.checks.values())
        unseen = [
            fault for fault in FAULTS if not fault.families & (families | (WATCH_COUNTS if is_watched else set()))
        ]
        # `watch` sees any fault that changes the table's shape, and `deploy` a wrong transform that a change brings.
        partly = [
            each.name for each in unseen if is_watched or (name in with_sql and each.families == {"reconciliation"})
        ]
        blind = [fault.name for fault in unseen if fault.name not in partly]
        lacks = [family for family in FAMILIES if family not in families]
        rows.append({"dataset": name, "lacks": lacks, "cannot_see": blind, "sees_in_part": partly})
    rows.sort(key=lambda row: (-len(row["cannot_see"]), -len(row["lacks"])))
    columns = plain_columns("dataset", "lacks") | {
        "Cannot see": lambda row: "; ".join(row["cannot_see"]) or "-",
        "Sees only in part": lambda row: "; ".join(row["sees_in_part"]) or "-",
    }
    empty = "Every dataset has all six families."
    fields = ["dataset", "lacks", "cannot_see", "sees_in_part"]
    return ReportTable("datasets", "Check families", columns, rows, empty, itemgetter("lacks"), fields)


def _unlisted(db: Db, config: Config) -> list[str]:
    """Name the sources whose unwatched tables are not known."""
    listings = t.timestamps.find(db, name=[LISTED + source for source in config.sources], note=NOT_NULL)
    return [f"The tables of {each.name.removeprefix(LISTED)} could not be listed. {each.note}" for each in listings]


def _unwatched(db: Db, config: Config) -> ReportTable:
    watched = {(dataset.source, spelling(dataset.table or "")) for dataset in config.datasets.values()}
    rows = [
        {"source": table.source, "table": table.table, "kind": "view" if table.is_view else "table"}
        for table in t.found_tables.find(db, exists=True, source=config.sources.keys())
        if not any((table.source, name) in watched for name in (*table.spellings, spelling(table.table)))
    ]
    columns = plain_columns("source", "table", "kind")
    return ReportTable("unwatched", "Tables that nothing watches", columns, rows, "None that Ebbline has seen.")


def _weak_spots(db: Db, config: Config) -> ReportTable:
    paging = {
        name: [check for check in spec.checks.values() if check.may_page] for name, spec in config.datasets.items()
    }
    critical = {name for name, checks in paging.items() if checks}
    critical |= {above for name in critical for above in config.graph.lineage.ancestors(name)}
    spots: list[tuple[str, str | None, str, str]] = []
    for name, dataset in config.datasets.items():
        is_guarded = {
            "freshness": dataset.pushed or any(check.metric.kind == "age" for check in paging[name]),
            "volume": any(check.metric.kind == "row_count" for check in paging[name]),
        }
        if name in critical and (lacking := " or ".join(kind for kind in is_guarded if not is_guarded[kind])):
            finding = f"A critical check depends on it, and it has no critical {lacking} check."
            spots.append((name, None, "unguarded_input", finding))
        spots += [(name, key, *spot) for key, check in dataset.checks.items() for spot in check.weak_spots(dataset)]
    blunt = dict.fromkeys((result.dataset, result.check) for result in t.newest_results.find(db, can_hardly_fire=True))
    spots += [(name, key, "can_hardly_fire", HARDLY) for name, key in blunt if name in config.datasets]
    rows = [dict(zip(("dataset", "check", "kind", "finding"), spot, strict=True)) for spot in spots]
    return ReportTable(
        "weak_spots", "Weak spots", {"Check": check_name, "Finding": plain("finding")}, rows, "None found."
    )


def _misses(db: Db) -> ReportTable:
    rows = [select_fields(miss, "dataset note author at id") for miss in reversed(t.misses.find(db, withdrawn_by=None))]
    columns = {
        "Dataset": plain("dataset"),
        "What was missed": plain("note"),
        "Reported by": plain("author"),
        "On": lambda row: f"{row['at']:%Y-%m-%d}",
    }
    empty = "Nobody has reported a fault that raised no incident."
    return ReportTable("misses", "Reported as missed", columns, rows, empty)
