"""Precision by check, rule version and owner. Unreviewed incidents never count as right, and recall is not claimed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter
from statistics import median

from ebbline.common import words
from ebbline.common.views import grouped
from ebbline.config.model import Config
from ebbline.service.reports.report import (
    ALL_TIME,
    Report,
    ReportRow,
    ReportTable,
    Window,
    check_name,
    plain,
    share,
    span,
)
from ebbline.service.reports.review import recommendations, rules_to_review
from ebbline.store import tables as t
from ebbline.store.summaries import ReviewedIncident, cases_opened
from ebbline.store.table import Between, Db
from ebbline_baselines.periods import Grain

FLAP_WITHIN = 3  # periods from one incident's end to the next one's start
SHOWN_CHECKS, SHOWN_WEEKS, QUIET_WEEKS = 200, 12, 4


def _check_row(config: Config, name: str, check: str, own: list[ReviewedIncident]) -> ReportRow:
    period = config.datasets[name].period.nominal if name in config.datasets else timedelta(days=1)
    owner = own[-1].owner if own else config.owner_of(name, check)
    return {"dataset": name, "check": check, "owner": owner} | _precision(own) | _handling(own, period)


def noise_report(db: Db, config: Config, now: datetime, window: Window = ALL_TIME, whole: bool = True) -> Report:
    """Unless `whole`, only the noisiest checks are listed."""
    cases = cases_opened(db, Between(*window))
    by_check = grouped(cases, attrgetter("dataset", "check"))
    for name, dataset in config.datasets.items() if whole else ():
        by_check |= {(name, key): [] for key in dataset.checks if (name, key) not in by_check}
    false = grouped((case for case in cases if case.verdict == "false-alarm"), attrgetter("dataset", "check"))
    ranked = sorted(by_check, key=lambda key: (-_events(false.get(key, ())), -len(by_check[key]), key))
    noisiest = ranked if whole else ranked[:SHOWN_CHECKS]
    checks = [_check_row(config, name, check, by_check[name, check]) for name, check in noisiest]

    versions = _versions(db, {key: by_check[key] for key in noisiest if by_check[key]}, window)
    edited = {(row["dataset"], row["check"]) for row in versions if row["version"] > 1}
    weeks = _weeks(cases, now)
    owners = [{"owner": owner} | _precision(own) for owner, own in sorted(grouped(cases, attrgetter("owner")).items())]
    total = _precision(cases)
    _add_intervals([total, *checks, *versions, *owners, *weeks])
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
        ReportTable(
            "checks",
            "By check",
            {"Check": check_name, **measured, "Not real": _others},
            checks,
            "No incidents yet.",
            lambda row: row["incidents"],
            fields=["dataset", "check", "owner", *_precision([]), *_handling([], timedelta())],
        ),
        recommendations(db, config),
        ReportTable("weeks", "By week", {"From": plain("week"), "Critical": plain("critical"), **measured}, weeks, ""),
        ReportTable("owners", "By owner", {"Owner": plain("owner"), **measured}, owners, ""),
        ReportTable(
            "versions",
            "By rule version",
            {"Check": check_name, "Version": plain("version"), **measured},
            versions,
            "",
            lambda row: (row["dataset"], row["check"]) in edited,
        ),
        ReportTable(
            "", "Handling (medians)", {"Check": check_name, **handling}, checks, "", lambda row: row["incidents"]
        ),
        rules_to_review(db, config, now),
    ]
    summary = [
        f"{words.count(total['incidents'], 'incident')}, "
        f"{total['verdicts']:,} with a verdict. Precision: {_precision_text(total)}.",
        "Precision is `real` over all verdicts, with its 95% interval. "
        "It says nothing of faults that raised no incident.",
    ]
    if ends := [f"{word} {words.moment(end)}" for word, end in zip(("from", "up to"), window, strict=True) if end]:
        summary.insert(1, f"These are the incidents opened {' '.join(ends)}.")
    if len(noisiest) < len(by_check):
        summary.append(
            f"The {SHOWN_CHECKS} noisiest of {len(by_check):,} checks are shown. The downloads have them all."
        )
    return Report("Noise", summary, tables, {"total": total})


def _versions(db: Db, by_check: dict[tuple[str, str], list[ReviewedIncident]], window: Window) -> list[ReportRow]:
    """With the later versions that raised no incident, which show that an edit worked."""
    edits = t.rule_versions.find(db, version=Between(2), created_at=Between(None, window.until))
    found = {(edit.dataset, edit.check, edit.version): list[ReviewedIncident]() for edit in edits}
    found = {key: own for key, own in found.items() if key[:2] in by_check and key[2] > by_check[key[:2]][0].version}
    found |= grouped(chain.from_iterable(by_check.values()), attrgetter("dataset", "check", "version"))
    return [
        {"dataset": name, "check": check, "version": version} | _precision(own)
        for (name, check, version), own in sorted(found.items())
    ]


def _weeks(cases: list[ReviewedIncident], now: datetime) -> list[ReportRow]:
    """The last weeks from Monday, newest first, the quiet ones too. `cases` are in the order of their opening."""
    if not cases:
        return []
    oldest, newest = (Grain.WEEK.number(case.opened_at) for case in (cases[0], cases[-1]))
    last, rows = min(max(Grain.WEEK.number(now), newest), newest + QUIET_WEEKS), []
    for week in range(last, max(last - SHOWN_WEEKS, oldest - 1), -1):
        start, end = (
            bisect_left(cases, Grain.WEEK.instant(n, UTC), key=attrgetter("opened_at")) for n in (week, week + 1)
        )
        critical = sum(case.severity == "critical" for case in cases[start:end])
        rows.append({"week": Grain.WEEK.label(week), "critical": critical} | _precision(cases[start:end]))
    return rows


def _events(own: Sequence[ReviewedIncident]) -> int:
    """One failure opens an incident for each consumer, and their verdicts are no more evidence than one."""
    if len(own) < 2:
        return len(own)
    repeats = Counter(map(attrgetter("dataset", "check", "since", "consumer"), own))
    return len({(key[:3], repeat) for key, count in repeats.items() for repeat in range(count)})


def _precision(own: Sequence[ReviewedIncident]) -> ReportRow:
    given = [case.verdict for case in own]
    judged, real = len(given) - given.count(None), given.count("real")
    others = {verdict.replace("-", "_"): given.count(verdict) for verdict in ("false-alarm", "expected", "new-normal")}
    shares = {"precision": real / judged if judged else None, "reviewed": judged / len(own) if own else None}
    return {
        "incidents": len(own),
        "verdicts": judged,
        "events": _events([case for case in own if case.verdict]) if judged else 0,
        "real": real,
        **others,
        **shares,
        "precision_low": None,
        "precision_high": None,
    }


def _add_intervals(rows: list[ReportRow]) -> None:
    if judged := [row for row in rows if row["verdicts"]]:
        from statsmodels.stats.proportion import proportion_confint

        events = [row["events"] for row in judged]
        low, high = proportion_confint([row["precision"] * row["events"] for row in judged], events, method="wilson")
        for row, lowest, highest in zip(judged, low.tolist(), high.tolist(), strict=True):
            row |= {"precision_low": round(lowest, 4), "precision_high": round(highest, 4)}


def _precision_text(row: ReportRow) -> str:
    if row["precision"] is None:
        return "no verdicts"
    return f"{row['precision']:.0%} ({100 * row['precision_low']:.0f}-{row['precision_high']:.0%})"


def _others(row: ReportRow) -> str:
    counts = {"false": row["false_alarm"], "expected": row["expected"], "new normal": row["new_normal"]}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "-"


def _handling(own: Sequence[ReviewedIncident], period: timedelta) -> ReportRow:
    flaps, ended, to_acknowledge, to_recover = 0, dict[str, datetime](), [], []
    for case in own:
        flaps += case.consumer in ended and case.opened_at - ended[case.consumer] <= FLAP_WITHIN * period
        if case.acknowledged_at:
            to_acknowledge.append((case.acknowledged_at - case.opened_at).total_seconds())
        if case.resolved_at:
            ended[case.consumer] = case.resolved_at
            if case.closed_as == "recovered":
                to_recover.append((case.resolved_at - case.opened_at).total_seconds())
    times = {"seconds_to_acknowledge": to_acknowledge, "seconds_to_recover": to_recover}
    return {"flaps": flaps} | {name: median(seconds) if seconds else None for name, seconds in times.items()}
