"""The rules that need a person's attention: those with a better limit, the overdue, and the often widened."""

from datetime import datetime
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.reports.report import Table, check_name, plain
from monitor.settings.values import parse_amount, parse_duration
from monitor.store.connection import Db
from monitor.store.tables import incidents, rule_versions, rules, verdicts

WIDENED_FROM = 2
LOOSER_WHEN_LARGER = ("allow", "allow_value", "tolerance", "count_tolerance", "max", "max_age", "max_lag", "min_effect")


def recommendations(db: Db, config: Config) -> Table:
    advised = db.execute(sa.select(rules.c.dataset, rules.c.check, rules.c.advice).where(rules.c.advice.is_not(None)))
    rows = [
        {"dataset": name, "check": check, **advice} for name, check, advice in advised if _is_in(config, name, check)
    ]
    rows.sort(key=lambda row: (-row["pages_dropped"], -row["dropped"], row["dataset"], row["check"]))
    columns = {
        "Check": check_name,
        "Set": plain("change"),
        "Replayed on past verdicts": plain("summary"),
        "Past pages saved": plain("pages_dropped"),
    }
    return Table("recommendations", "Recommendations", columns, rows, "No rule has two false alarms to learn from.")


def _size(key: str, definition: dict[str, Any]) -> float | None:
    value = definition.get(key, {"allow": "0", "tolerance": "0", "min_effect": "15%"}.get(key))
    value = value.get("relative") or value.get("absolute") if isinstance(value, dict) else value
    try:
        return parse_duration(value).total_seconds() if key.startswith("max_") else float(parse_amount(value).value)
    except ValueError:
        return None


def _is_looser(before: dict[str, Any], after: dict[str, Any]) -> bool:
    changed = [key for key in (*LOOSER_WHEN_LARGER, "min") if before.get(key) != after.get(key)]
    pairs = [(_size(key, before), _size(key, after), key) for key in changed]
    return any(
        old is not None and new is not None and (new < old if key == "min" else new > old) for old, new, key in pairs
    )


def rules_to_review(db: Db, config: Config, now: datetime) -> Table:
    due, window = now - config.review.every, words.duration(config.review.every)
    found = [(key, f"Its limits were widened {times} times in {window}.") for key, times in _widened(db, due).items()]
    found += [(key, f"Overdue: no edit and no verdict in {window}.") for key in _overdue(db, due)]
    rows = [
        {"dataset": name, "check": check, "why": why} for (name, check), why in found if _is_in(config, name, check)
    ]
    return Table("review", "Rules to review", {"Check": check_name, "Why": plain("why")}, rows, "")


def _is_in(config: Config, name: str, check: str) -> bool:
    return name in config.datasets and check in config.datasets[name].checks


def _widened(db: Db, since: datetime) -> dict[tuple[str, str], int]:
    recent, rule = rule_versions.alias(), rule_versions.c["dataset", "check"]
    often = sa.select(*recent.c["dataset", "check"]).where(
        recent.c.version > WIDENED_FROM, recent.c.created_at >= since
    )
    edits = rule_versions.select().where(sa.tuple_(*rule).in_(often)).order_by(*rule, rule_versions.c.version)
    counts = {
        key: sum(new.created_at >= since and _is_looser(old.definition, new.definition) for old, new in pairwise(own))
        for key, own in groupby(db.execute(edits), attrgetter("dataset", "check"))
    }
    return {key: times for key, times in counts.items() if times >= WIDENED_FROM}


def _overdue(db: Db, since: datetime) -> list[tuple[str, str]]:
    reviewed = sa.select(incidents.c.dataset, incidents.c.check).join(verdicts).where(verdicts.c.at >= since).distinct()
    looked_at = set(map(tuple, db.execute(reviewed)))
    old = sa.select(rules.c.dataset, rules.c.check).join(rule_versions).where(rule_versions.c.created_at < since)
    return [(name, check) for name, check in db.execute(old) if (name, check) not in looked_at]
