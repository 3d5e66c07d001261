"""The rules that need a person's attention: those with a better limit, the noisy, the overdue and the often widened."""

from dataclasses import fields
from datetime import datetime
from itertools import groupby, pairwise
from operator import attrgetter

from ebbline.checks.base import Definition
from ebbline.common import words
from ebbline.common.projections import Json, select_fields
from ebbline.common.settings.values import parse_amount, parse_duration
from ebbline.config.model import Config
from ebbline.evaluation.evidence import unpack
from ebbline.evaluation.replay import Replay
from ebbline.service.reports.report import Cell, ReportTable, check_name, plain
from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Db
from ebbline.store.results import newest_results
from ebbline.store.summaries import often_edited, unreviewed_rules
from ebbline_baselines.watch.terms import TableDetection

WIDENED_FROM = 2  # times
NOISY_TOLERANCE = 1.5  # Most tables have less.
DEFAULT_LIMITS = {"allow": "0", "tolerance": "0", "min_effect": "15%"}
LOOSER_WHEN_LARGER = ("allow", "allow_value", "tolerance", "count_tolerance", "max", "max_age", "max_lag", "min_effect")


def recommendations(db: Db, config: Config) -> ReportTable:
    advised = (rule for rule in t.rules.find(db, advice=NOT_NULL) if _is_in(config, rule.dataset, rule.check))
    rows: list[Json] = [select_fields(rule, "dataset check") | dict(rule.advice or {}) for rule in advised]
    rows.sort(key=lambda row: (-row["pages_dropped"], -row["dropped"], row["dataset"], row["check"]))
    columns = {
        "Check": check_name,
        "Set": plain("change"),
        "Replayed on past verdicts": plain("summary"),
        "Past pages saved": _pages_saved,
    }
    csv_fields = ["dataset", "check", "summary", "change", *(field.name for field in fields(Replay))]
    empty = "No rule, as it stands, would repeat two of its false alarms."
    return ReportTable("recommendations", "Recommendations", columns, rows, empty, fields=csv_fields)


def _pages_saved(row: Json) -> str:
    shared = row.get("pages_shared")
    return f"{row['pages_dropped']}" + (f", and {shared} that other checks sent too" if shared else "")


def less_sensitive(db: Db, config: Config) -> ReportTable:
    """List the `watch` checks whose own history has raised their limit for changes of mix."""
    specs = config.datasets.items()
    watches = {(name, key) for name, spec in specs for key, check in spec.checks.items() if check.type == "watch"}
    tolerances = {}
    for result in newest_results(db, check={key for _, key in watches}):
        detection = unpack(result.evidence or {})
        if (result.dataset, result.check) in watches and isinstance(detection, TableDetection):
            tolerances[result.dataset, result.check] = detection.tolerance
    rows: list[Json] = [
        {"dataset": name, "check": key, "tolerance": tolerance}
        for (name, key), tolerance in sorted(tolerances.items(), key=lambda entry: (-entry[1], entry[0]))
        if tolerance >= NOISY_TOLERANCE
    ]
    columns: dict[str, Cell] = {
        "Check": check_name,
        "Why": lambda row: (
            f"Its mix often moves, so a change of mix must be {row['tolerance']:.1f} times as clear to "
            "raise an alert. It is as sensitive to flaws as ever."
        ),
    }
    return ReportTable("less_sensitive", "Less sensitive to changes of mix", columns, rows)


def _limit(key: str, definition: Definition) -> float | None:
    value = definition.get(key, DEFAULT_LIMITS.get(key))
    value = value.get("relative") or value.get("absolute") if isinstance(value, dict) else value
    try:
        return parse_duration(value).total_seconds() if key.startswith("max_") else float(parse_amount(value).value)
    except ValueError:
        return None


def _is_looser(before: Definition, after: Definition) -> bool:
    for key in (*LOOSER_WHEN_LARGER, "min"):
        if before.get(key) != after.get(key):
            old, new = _limit(key, before), _limit(key, after)
            if old is not None and new is not None and (new < old if key == "min" else new > old):
                return True
    return False


def rules_to_review(db: Db, config: Config, now: datetime) -> ReportTable:
    due = now - config.review.every
    window = words.duration(config.review.every)
    reasons = [(key, f"Its limits were widened {times} times in {window}.") for key, times in _widened(db, due).items()]
    reasons += [(key, f"Overdue: no edit and no verdict in {window}.") for key in unreviewed_rules(db, due)]
    rows = [{"dataset": name, "check": key, "why": why} for (name, key), why in reasons if _is_in(config, name, key)]
    return ReportTable("review", "Rules to review", {"Check": check_name, "Why": plain("why")}, rows)


def _is_in(config: Config, name: str, check: str) -> bool:
    return name in config.datasets and check in config.datasets[name].checks


def _widened(db: Db, since: datetime) -> dict[tuple[str, str], int]:
    rule = attrgetter("dataset", "check")
    counts = {
        key: sum(new.created_at >= since and _is_looser(old.definition, new.definition) for old, new in pairwise(edits))
        for key, edits in groupby(sorted(often_edited(db, since, WIDENED_FROM), key=rule), rule)
    }
    return {key: times for key, times in counts.items() if times >= WIDENED_FROM}
