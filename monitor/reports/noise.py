"""Precision by check, rule version and owner. Unreviewed incidents never count as right, and recall is not claimed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from operator import itemgetter
from statistics import median
from typing import Any

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.config.values import parse_amount, parse_duration
from monitor.reports.report import Report, Row, Table, check_name, plain, share, span
from monitor.store.connection import Db, Record
from monitor.store.tables import incidents, rule_versions, rules, verdicts

FLAP_WITHIN = 3  # periods from one incident's end to the next one's start
WIDENED_FROM = 2
SHOWN_CHECKS = 200
LOOSER_WHEN_LARGER = ("allow", "allow_value", "tolerance", "count_tolerance", "max", "max_age", "max_lag", "min_effect")


def noise_report(db: Db, config: Config, now: datetime, since: datetime | None = None, whole: bool = True) -> Report:
    """Unless `whole`, only the noisiest checks are listed."""
    columns = incidents.c[
        "dataset", "check", "consumer", "owner", "verdict", "opened_at", "acknowledged_at", "resolved_at", "closed_as"
    ]
    listed = sa.select(*columns, rule_versions.c.version).join(rule_versions).where(incidents.c.kind == "check")
    rows = db.execute(
        listed.where(incidents.c.opened_at >= since if since else sa.true()).order_by(incidents.c.id)
    ).all()
    by_check = _grouped(rows, itemgetter(0, 1))
    for name, dataset in config.datasets.items() if whole else ():
        by_check |= {(name, key): [] for key in dataset.checks if (name, key) not in by_check}
    false_alarms = Counter((row[0], row[1]) for row in rows if row[4] == "false-alarm")
    noisiest = sorted(by_check, key=lambda key: (-false_alarms[key], -len(by_check[key]), key))[
        : None if whole else SHOWN_CHECKS
    ]
    checks = [
        {"dataset": name, "check": key, "owner": own[-1].owner if own else config.owner_of(name, key)}
        | _precision(own)
        | _handling(own, config.datasets[name].period.nominal if name in config.datasets else timedelta(days=1))
        for name, key in noisiest
        for own in [by_check[name, key]]
    ]
    edited = {key for key, own in by_check.items() if own and own[0][-1] != own[-1][-1]}
    by_version = _grouped(rows if whole else (row for key in edited for row in by_check[key]), itemgetter(0, 1, -1))
    versions = [
        {"dataset": d, "check": c, "version": v} | _precision(own) for (d, c, v), own in sorted(by_version.items())
    ]
    owners = [{"owner": owner} | _precision(own) for owner, own in sorted(_grouped(rows, itemgetter(3)).items())]
    total = _precision(rows)
    _add_intervals([total, *checks, *versions, *owners])
    measured = {
        "Incidents": plain("incidents"),
        "Reviewed": share("reviewed"),
        "Precision": _precision_text,
    }
    handling = {
        "Flaps": plain("flaps"),
        "To acknowledge": span("seconds_to_acknowledge"),
        "To recover": span("seconds_to_recover"),
    }
    tables = [
        Table(
            "checks",
            "By check",
            {"Check": check_name, **measured, "Not real": _others},
            checks,
            "No incidents yet.",
            lambda row: row["incidents"],
        ),
        recommendations(db, config),
        Table("owners", "By owner", {"Owner": plain("owner"), **measured}, owners, ""),
        Table(
            "versions",
            "By rule version",
            {"Check": check_name, "Version": plain("version"), **measured},
            versions,
            "",
            lambda row: (row["dataset"], row["check"]) in edited,
        ),
        Table("", "Handling (medians)", {"Check": check_name, **handling}, checks, "", lambda row: row["incidents"]),
        Table("review", "Rules to review", {"Check": check_name, "Why": plain("why")}, _to_review(db, config, now), ""),
    ]
    summary = [
        f"{words.count(total['incidents'], 'incident')}, "
        f"{total['verdicts']:,} with a verdict. Precision: {_precision_text(total)}.",
        "Precision is `real` over all verdicts, with its 95% interval. "
        "It says nothing of faults that raised no incident.",
    ]
    if len(noisiest) < len(by_check):
        summary.append(
            f"The {SHOWN_CHECKS} noisiest of {len(by_check):,} checks are shown. The downloads have them all."
        )
    return Report("Noise", summary, tables, {"total": total})


def recommendations(db: Db, config: Config) -> Table:
    advised = db.execute(sa.select(rules.c.dataset, rules.c.check, rules.c.advice).where(rules.c.advice.is_not(None)))
    rows = [
        {"dataset": d, "check": c, **advice}
        for d, c, advice in advised
        if d in config.datasets and c in config.datasets[d].checks
    ]
    rows.sort(key=lambda row: (-row["pages_dropped"], -row["dropped"], row["dataset"], row["check"]))
    columns = {
        "Check": check_name,
        "Set": plain("change"),
        "Replayed on past verdicts": plain("summary"),
        "Pages saved": plain("pages_dropped"),
    }
    return Table("recommendations", "Recommendations", columns, rows, "No rule has two false alarms to learn from.")


def _grouped(rows: Iterable[Record], key: Callable[[Record], Hashable]) -> dict[Any, list[Record]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def _precision(own: Sequence[Record]) -> Row:
    given = [row[4] for row in own]
    judged, real = len(given) - given.count(None), given.count("real")
    others = {verdict.replace("-", "_"): given.count(verdict) for verdict in ("false-alarm", "expected", "new-normal")}
    shares = {"precision": real / judged if judged else None, "reviewed": judged / len(own) if own else None}
    return {
        "incidents": len(own),
        "verdicts": judged,
        "real": real,
        **others,
        **shares,
        "precision_low": None,
        "precision_high": None,
    }


def _add_intervals(rows: list[Row]) -> None:
    if judged := [row for row in rows if row["verdicts"]]:
        from statsmodels.stats.proportion import proportion_confint

        low, high = proportion_confint(
            [row["real"] for row in judged], [row["verdicts"] for row in judged], method="wilson"
        )
        for row, lowest, highest in zip(judged, low.tolist(), high.tolist(), strict=True):
            row |= {"precision_low": round(lowest, 4), "precision_high": round(highest, 4)}


def _precision_text(row: Row) -> str:
    if row["precision"] is None:
        return "no verdicts"
    return f"{row['precision']:.0%} ({100 * row['precision_low']:.0f}-{row['precision_high']:.0%})"


def _others(row: Row) -> str:
    counts = {"false": row["false_alarm"], "expected": row["expected"], "new normal": row["new_normal"]}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "-"


def _handling(own: Sequence[Record], period: timedelta) -> Row:
    flaps, ended, to_acknowledge, to_recover = 0, dict[str, datetime](), [], []
    for _, _, consumer, _, _, opened, acknowledged, resolved, closed_as, _ in own:
        flaps += consumer in ended and opened - ended[consumer] <= FLAP_WITHIN * period
        if resolved:
            ended[consumer] = resolved
        if acknowledged:
            to_acknowledge.append((acknowledged - opened).total_seconds())
        if closed_as == "recovered":
            to_recover.append((resolved - opened).total_seconds())
    times = {"seconds_to_acknowledge": to_acknowledge, "seconds_to_recover": to_recover}
    return {"flaps": flaps} | {name: median(seconds) if seconds else None for name, seconds in times.items()}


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


def _to_review(db: Db, config: Config, now: datetime) -> list[Row]:
    due, found = now - config.review.every, []
    recent = rule_versions.alias()
    often = sa.select(recent.c.dataset, recent.c.check).where(
        recent.c.version > WIDENED_FROM, recent.c.created_at >= due
    )
    edits = (
        rule_versions.select()
        .where(sa.tuple_(*rule_versions.c["dataset", "check"]).in_(often))
        .order_by(rule_versions.c.version)
    )
    for key, versions in _grouped(db.execute(edits), lambda row: (row.dataset, row.check)).items():
        widened = sum(
            new.created_at >= due and _is_looser(old.definition, new.definition) for old, new in pairwise(versions)
        )
        found += [(*key, f"Its limits were widened {widened} times in {words.duration(config.review.every)}.")] * (
            widened >= WIDENED_FROM
        )
    reviewed = sa.select(incidents.c.dataset, incidents.c.check).join(verdicts).where(verdicts.c.at >= due).distinct()
    looked_at = set(map(tuple, db.execute(reviewed)))
    old = sa.select(rules.c.dataset, rules.c.check).join(rule_versions).where(rule_versions.c.created_at < due)
    why = f"Overdue: no edit and no verdict in {words.duration(config.review.every)}."
    found += [(name, key, why) for name, key in db.execute(old) if (name, key) not in looked_at]
    datasets = config.datasets
    return [
        {"dataset": name, "check": key, "why": why}
        for name, key, why in found
        if name in datasets and key in datasets[name].checks
    ]
