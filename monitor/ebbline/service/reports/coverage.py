"""What the checks cannot see."""

from collections.abc import Iterator

from ebbline.common import words
from ebbline.common.views import pick
from ebbline.config.discovered import spelling
from ebbline.config.model import Config
from ebbline.service.reports.report import Report, ReportRow, ReportTable, check_name, plain
from ebbline.store import tables as t
from ebbline.store.table import Db
from ebbline_router.diagnosis import FAMILIES, FAULTS

HARDLY = "It can hardly fire: its band reaches below a tenth of the expected value. Use a longer period, or a `min`."


def coverage_report(db: Db, config: Config) -> Report:
    datasets = []
    for name, dataset in config.datasets.items():
        has = {check.family for check in dataset.checks.values()}
        blind = [fault.name for fault in FAULTS if not fault.families & has]
        datasets.append(
            {"dataset": name, "lacks": [family for family in FAMILIES if family not in has], "cannot_see": blind}
        )
    datasets.sort(key=lambda row: (-len(row["cannot_see"]), -len(row["lacks"])))
    blunt = dict.fromkeys((r.dataset, r.check) for r in t.newest_results.find(db, can_hardly_fire=True))
    found = [*_weak_spots(config), *((n, key, "can_hardly_fire", HARDLY) for n, key in blunt if n in config.datasets)]
    weak = [dict(zip(("dataset", "check", "kind", "finding"), entry, strict=True)) for entry in found]
    missed = [pick(miss, "dataset note author at id") for miss in reversed(t.misses.find(db, withdrawn_by=None))]
    by_dataset = {
        "Dataset": plain("dataset"),
        "Lacks": plain("lacks"),
        "Cannot see": lambda row: "; ".join(row["cannot_see"]) or "-",
    }
    by_miss = {
        "Dataset": plain("dataset"),
        "What was missed": plain("note"),
        "Reported by": plain("author"),
        "On": lambda row: f"{row['at']:%Y-%m-%d}",
    }
    by_table = {"Source": plain("source"), "Table": plain("table"), "Kind": plain("kind")}
    tables = [
        ReportTable(
            "datasets",
            "Check families",
            by_dataset,
            datasets,
            "Every dataset has all six families.",
            lambda row: row["lacks"],
            fields=["dataset", "lacks", "cannot_see"],
        ),
        ReportTable(
            "unwatched", "Tables that nothing watches", by_table, _unwatched(db, config), "None that Ebbline has seen."
        ),
        ReportTable(
            "weak_spots", "Weak spots", {"Check": check_name, "Finding": plain("finding")}, weak, "None found."
        ),
        ReportTable(
            "misses", "Reported as missed", by_miss, missed, "Nobody has reported a fault that raised no incident."
        ),
    ]
    whole = sum(not row["lacks"] for row in datasets)
    return Report(
        "Coverage", [f"{whole} of {words.count(len(datasets), 'dataset')} have all six families of checks."], tables
    )


def _unwatched(db: Db, config: Config) -> list[ReportRow]:
    watched = {(dataset.source, spelling(dataset.table or "")) for dataset in config.datasets.values()}
    return [
        {"source": table.source, "table": table.table, "kind": "view" if table.is_view else "table"}
        for table in t.found_tables.find(db, exists=True, source=config.sources.keys())
        if not any((table.source, name) in watched for name in (*table.spellings, spelling(table.table)))
    ]


def _weak_spots(config: Config) -> Iterator[tuple[str, str | None, str, str]]:
    critical = {
        name for name, dataset in config.datasets.items() if any(check.may_page for check in dataset.checks.values())
    }
    critical |= {above for name in critical for above in config.graph.lineage.ancestors(name)}
    for name, dataset in config.datasets.items():
        paging = [check.metric for check in dataset.checks.values() if check.may_page]
        guarded = {"freshness": dataset.pushed or any(metric.follows_clock for metric in paging)}
        guarded["volume"] = any(metric.counts_rows for metric in paging)
        if name in critical and (lacking := " or ".join(kind for kind, has in guarded.items() if not has)):
            yield (
                name,
                None,
                "unguarded_input",
                f"A critical check depends on it, and it has no critical {lacking} check.",
            )
        for key, check in dataset.checks.items():
            yield from ((name, key, *spot) for spot in check.weak_spots(dataset))
