"""Finds the smallest change to a noisy rule that drops most of its false alarms and keeps every real one."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from pydantic import ValidationError

from monitor import words
from monitor.checks.base import Check
from monitor.checks.levels import Level
from monitor.config.values import Amount
from monitor.evaluation.evidence import judge_again
from monitor.evaluation.replay import Case, Replay, load_cases, replay
from monitor.evaluation.versions import check_of, current_versions
from monitor.store.connection import Db, Record, among
from monitor.store.tables import results, rules

NOISY_FROM = 2  # false alarms
LARGEST_DROP = 90  # percent: a rule that sees only a larger drop is hardly a rule
TWO_DIGITS = [Decimal(digits).scaleb(power).normalize() + 0 for power in range(-7, 11) for digits in range(10, 100)]


def refresh_advice(db: Db, dataset: str, check: str) -> None:
    """Kept with the rule, and worked out when a verdict or the rule changes, so that reports only read it."""
    version = current_versions(db, dataset).get(check)
    if version and version.metric_id:
        advice = _advise(version.definition, load_cases(db, dataset, check, version.metric_id))
        db.execute(rules.update().filter_by(dataset=dataset, check=check).values(advice=advice))


def edit_to_accept(db: Db, dataset: str, check: str, result_ids: list[int]) -> str:
    """Say how a fixed limit must change for these results to pass."""
    definition = current_versions(db, dataset)[check].definition
    failing = db.execute(results.select().where(among(results.c.id, result_ids), results.c.state == "fail")).all()
    own = {key: value for key, value in definition.items() if key != "warn"}
    tiers = {"": own} | ({"warn.": own | definition["warn"]} if "warn" in definition else {})
    edits: list[str] = []
    with suppress(ValidationError):
        edits = [f"`{prefix}{edit}`" for prefix, tier in tiers.items() for edit in _loosened(tier, failing)]
    how = f"Set {' and '.join(edits)} on {dataset}.{check}" if edits else f"Edit {dataset}.{check}"
    found = words.listing((row.message for row in failing), 2)
    return f"Its limit is fixed, so it keeps failing until the config is edited. {how}, to allow this: {found}"


def _loosened(definition: dict[str, Any], failing: Sequence[Record]) -> Iterator[str]:
    for key, ladder in _ladders(check_of(definition), widest=True):

        def still_failing(value: object, key: str = key) -> int:
            check = check_of(definition | {key: value})
            return sum(judge_again(check, row).state == "fail" for row in failing)

        if ladder and (least := still_failing(ladder[-1])) < still_failing(definition.get(key, 0)):
            yield f"{key}: {ladder[bisect_left(ladder, True, key=lambda value: still_failing(value) == least)]}"


def _advise(definition: dict[str, Any], cases: list[Case]) -> dict[str, Any] | None:
    try:
        check = check_of(definition)
    except ValidationError:  # a value in it was a secret, and is stored by its variable's name
        return None
    now = replay(check, cases)
    if now.false_alarms - now.dropped < NOISY_FROM:
        return None
    options = [found for key, ladder in _ladders(check) if (found := _climb(definition, key, ladder, cases, now))]
    if not options:
        summary = "No limit parts its false alarms from its real ones. Narrow it with `where`, or lower its severity."
        if all(row.state == "unknown" for case in cases if case.verdict == "false-alarm" for row in case.results):
            summary = "Its false alarms were a lack of evidence, which no limit changes. Consider `on_unknown: info`."
        return {"summary": summary, "change": None, **asdict(now), "pages_dropped": 0}
    key, value, best = max(options, key=lambda option: option[2].gain)
    written = json.dumps(value).replace('"', "") if isinstance(value, dict) else value
    saved = {"pages_dropped": best.pages_dropped - now.pages_dropped}
    return {"summary": f"{key} {written} would have {best}.", "change": f"{key}: {written}", **asdict(best), **saved}


def _climb(
    definition: dict[str, Any], key: str, ladder: Sequence[Any], cases: list[Case], now: Replay
) -> tuple[str, Any, Replay] | None:
    """Each rung is looser than the last, so the best one can be found by halving."""

    @cache
    def at(rung: int) -> Replay:
        return replay(check_of(definition | {key: ladder[rung]}), cases)

    safe = bisect_left(
        range(len(ladder)), True, key=lambda rung: at(rung).kept < now.kept or at(rung).demoted > now.demoted
    )
    if not safe or at(safe - 1).gain <= now.gain:
        return None
    rung = bisect_left(range(safe), at(safe - 1).gain, key=lambda rung: at(rung).gain)
    return key, ladder[rung], at(rung)


def _above(limit: Amount, as_share: bool = False, widest: bool = False) -> list[str]:
    most = Decimal(LARGEST_DROP) / 100 if (limit.is_share or as_share) and not widest else TWO_DIGITS[-1]
    return [str(Amount(step, limit.is_share or as_share)) for step in TWO_DIGITS if limit.value < step <= most]


def _ladders(check: Check, widest: bool = False) -> Iterator[tuple[str, Sequence[Any]]]:
    """Unless `widest`, a ladder ends where the rule would hardly be one."""
    if isinstance(check, Level):
        yield from _level_ladders(check, widest)
        return
    for key in ("allow", "tolerance", "min_effect"):
        if isinstance(limit := getattr(check, key, None), Amount):
            yield key, _above(limit, not limit.value, widest)
    for key in ("max_age", "max_lag"):
        if isinstance(span := getattr(check, key, None), timedelta):
            units = [
                (unit, seconds, n)
                for unit, seconds, most in (("s", 1, 120), ("m", 60, 180), ("h", 3600, 24 * 14))
                for n in range(1, most)
            ]
            by_length = {seconds * n: f"{n}{unit}" for unit, seconds, n in units if seconds * n > span.total_seconds()}
            yield key, [by_length[length] for length in sorted(by_length)]


def _level_ladders(check: Level, widest: bool) -> Iterator[tuple[str, Sequence[Any]]]:
    if check.learns and not widest:
        most = 1000 if check.direction == "up" else LARGEST_DROP
        steps = [f"{percent}%" for percent in range(int(check.effect.relative * 100) + 1, most + 1)]
        floor = check.min_effect and check.min_effect.absolute
        yield "min_effect", [{"relative": step, "absolute": str(floor)} for step in steps] if floor else steps
    if check.tolerance or (widest and check.expected):
        yield "tolerance", _above(check.tolerance or Amount(Decimal(0)), widest=widest)
    limits = [*(-step for step in reversed(TWO_DIGITS)), Decimal(0), *TWO_DIGITS] if widest else TWO_DIGITS
    if check.max:
        yield "max", [f"{step:f}" for step in limits if step > check.max.value]
    if check.min:
        yield "min", [f"{step:f}" for step in reversed(limits) if step < check.min.value]
