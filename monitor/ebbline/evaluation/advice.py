"""Finds the smallest change to a noisy rule that drops most of its false alarms and keeps every real one."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import pairwise

from pydantic import ValidationError

from ebbline.checks.base import Check, Definition
from ebbline.common import words
from ebbline.common.readings import Details
from ebbline.evaluation.evidence import judge_again
from ebbline.evaluation.replay import Replay, ReplayCase, load_cases, replay
from ebbline.evaluation.versions import check_of, current_versions
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import StoredResult

MIN_FALSE_ALARMS = 2  # A rule with fewer gets no advice.


def refresh_advice(db: Db, dataset: str, check: str) -> None:
    """Store new advice with the rule. Call this when a verdict or the rule changes, so that reports only read it."""
    version = current_versions(db, dataset).get(check)
    if version and version.metric_id:
        advice = _advise(version.definition, load_cases(db, dataset, check, version.metric_id))
        rule = t.rules.one(db, dataset=dataset, check=check)
        t.rules.change(db, rule, rule._replace(advice=advice))


def edit_to_accept(db: Db, dataset: str, check: str, result_ids: list[int]) -> str:
    """Say how a fixed limit must change for these results to pass."""
    definition = current_versions(db, dataset)[check].definition
    failing = t.results.find(db, id=result_ids, state="fail")
    main = {key: value for key, value in definition.items() if key != "warn"}
    tiers = {"": main} | ({"warn.": main | definition["warn"]} if "warn" in definition else {})
    edits: list[str] = []
    with suppress(ValidationError):
        edits = [f"`{prefix}{edit}`" for prefix, tier in tiers.items() for edit in _loosened(tier, failing)]
    how = f"Set {' and '.join(edits)} on {dataset}.{check}" if edits else f"Edit {dataset}.{check}"
    failures = words.listing((row.message for row in failing), 2)
    return f"Its limit is fixed, so it keeps failing until the config is edited. {how}, to allow this: {failures}"


def _loosened(definition: Definition, failing: Sequence[StoredResult]) -> Iterator[str]:
    """Yield, for each limit whose loosening helps, the tightest value that lets most of these results pass."""

    def still_failing(key: str, value: object) -> int:
        check = check_of(definition | {key: value})
        return sum(judge_again(check, result).state == "fail" for result in failing)

    for key, ladder in check_of(definition).looser_limits(widest=True):
        if ladder and (fewest := still_failing(key, ladder[-1])) < still_failing(key, definition.get(key, 0)):
            rung = bisect_left(ladder, True, key=lambda value: still_failing(key, value) == fewest)
            yield f"{key}: {ladder[rung]}"


def _advise(definition: Definition, cases: list[ReplayCase]) -> Details | None:
    try:
        check = check_of(definition)
    except ValidationError:  # A value in it was a secret, and is stored by its variable's name.
        return None
    current = replay(check, cases)
    if current.false_alarms - current.dropped < MIN_FALSE_ALARMS:
        return None
    options = filter(None, (_best_edit(definition, edits, cases, current) for edits in _edits(check, definition)))
    if not (option := max(options, key=lambda option: option[1].gain, default=None)):
        summary = "No limit parts its false alarms from its real ones. Narrow it with `where`, or lower its severity."
        if all(row.state == "unknown" for case in cases if case.verdict == "false-alarm" for row in case.results):
            summary = "Its false alarms were a lack of evidence, which no limit changes. Consider `on_unknown: info`."
        return {"summary": summary, "change": None, **asdict(current), "pages_dropped": 0, "pages_shared": 0}
    edit, best = option
    if "warn" in edit:
        edit["warn"] = {key: value for key, value in edit["warn"].items() if value != definition["warn"].get(key)}
    change = json.dumps(edit)[1:-1].replace('"', "")
    summary = f"{change if 'warn' in edit else change.replace(':', '', 1)} would have {best}."
    saved = {
        "pages_dropped": best.pages_dropped - current.pages_dropped,
        "pages_shared": best.pages_shared - current.pages_shared,
    }
    return {"summary": summary, "change": change, **asdict(best), **saved}


def _edits(check: Check, definition: Definition) -> Iterator[list[Definition]]:
    """Yield a list of edits for each way to loosen a check, each edit looser than the one before."""
    ladders = dict(check.looser_limits(widest=False))
    yield from ([{key: value} for value in ladder] for key, ladder in ladders.items())
    for key, ladder in check.warn_tier.looser_limits(widest=False) if check.warn_tier else ():
        if key in definition["warn"]:
            # Once the warning reaches the limit, the limit moves too, and stays one step ahead.
            past_limit = set(map(str, ladders.get(key, ())))
            yield [
                ({key: following} if str(following) in past_limit else {}) | {"warn": definition["warn"] | {key: value}}
                for value, following in pairwise(ladder)
            ]


def _best_edit(
    definition: Definition, edits: list[Definition], cases: list[ReplayCase], current: Replay
) -> tuple[Definition, Replay] | None:
    """Find by bisection the tightest edit that gains as much as any that loses no real alarm or page."""

    @cache
    def replay_at(rung: int) -> Replay:
        return replay(check_of(definition | edits[rung]), cases)

    def loses_real(rung: int) -> bool:
        return replay_at(rung).kept < current.kept or replay_at(rung).demoted > current.demoted

    safe_rungs = range(bisect_left(range(len(edits)), True, key=loses_real))
    if not safe_rungs or (best_gain := replay_at(safe_rungs[-1]).gain) <= current.gain:
        return None
    rung = bisect_left(safe_rungs, best_gain, key=lambda rung: replay_at(rung).gain)
    return edits[rung], replay_at(rung)
