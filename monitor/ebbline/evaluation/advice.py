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
from ebbline.store.records import StoredResult
from ebbline.store.table import Db

NOISY_FROM = 2  # false alarms


def refresh_advice(db: Db, dataset: str, check: str) -> None:
    """Kept with the rule, and worked out when a verdict or the rule changes, so that reports only read it."""
    version = current_versions(db, dataset).get(check)
    if version and version.metric_id:
        advice = _advise(version.definition, load_cases(db, dataset, check, version.metric_id))
        t.rules.change(db, rule := t.rules.one(db, dataset=dataset, check=check), rule._replace(advice=advice))


def edit_to_accept(db: Db, dataset: str, check: str, result_ids: list[int]) -> str:
    """Say how a fixed limit must change for these results to pass."""
    definition = current_versions(db, dataset)[check].definition
    failing = t.results.find(db, id=result_ids, state="fail")
    own = {key: value for key, value in definition.items() if key != "warn"}
    tiers = {"": own} | ({"warn.": own | definition["warn"]} if "warn" in definition else {})
    edits: list[str] = []
    with suppress(ValidationError):
        edits = [f"`{prefix}{edit}`" for prefix, tier in tiers.items() for edit in _loosened(tier, failing)]
    how = f"Set {' and '.join(edits)} on {dataset}.{check}" if edits else f"Edit {dataset}.{check}"
    found = words.listing((row.message for row in failing), 2)
    return f"Its limit is fixed, so it keeps failing until the config is edited. {how}, to allow this: {found}"


def _loosened(definition: Definition, failing: Sequence[StoredResult]) -> Iterator[str]:
    for key, ladder in check_of(definition).ladders(widest=True):

        def still_failing(value: object, key: str = key) -> int:
            check = check_of(definition | {key: value})
            return sum(judge_again(check, row).state == "fail" for row in failing)

        if ladder and (least := still_failing(ladder[-1])) < still_failing(definition.get(key, 0)):
            yield f"{key}: {ladder[bisect_left(ladder, True, key=lambda value: still_failing(value) == least)]}"


def _advise(definition: Definition, cases: list[ReplayCase]) -> Details | None:
    try:
        check = check_of(definition)
    except ValidationError:  # a value in it was a secret, and is stored by its variable's name
        return None
    now = replay(check, cases)
    if now.false_alarms - now.dropped < NOISY_FROM:
        return None
    options = [found for edits in _edits(check, definition) if (found := _climb(definition, edits, cases, now))]
    if not options:
        summary = "No limit parts its false alarms from its real ones. Narrow it with `where`, or lower its severity."
        if all(row.state == "unknown" for case in cases if case.verdict == "false-alarm" for row in case.results):
            summary = "Its false alarms were a lack of evidence, which no limit changes. Consider `on_unknown: info`."
        return {"summary": summary, "change": None, **asdict(now), "pages_dropped": 0}
    edit, best = max(options, key=lambda option: option[1].gain)
    shown = {key: _changed(value, definition[key]) if key == "warn" else value for key, value in edit.items()}
    change = json.dumps(shown)[1:-1].replace('"', "")
    said = change if "warn" in edit else change.replace(":", "", 1)
    saved = {"pages_dropped": best.pages_dropped - now.pages_dropped}
    return {"summary": f"{said} would have {best}.", "change": change, **asdict(best), **saved}


def _changed(after: Definition, before: Definition) -> Definition:
    return {key: value for key, value in after.items() if value != before.get(key)}


def _edits(check: Check, definition: Definition) -> Iterator[list[Definition]]:
    """For each way to loosen a check, its edits, each looser than the last."""
    own = dict(check.ladders(widest=False))
    yield from ([{key: value} for value in ladder] for key, ladder in own.items())
    for key, ladder in check.tighter.ladders(widest=False) if check.tighter else ():
        if key in definition["warn"]:
            # Once the warning reaches the limit, the limit moves too, and stays one step ahead.
            beyond = set(map(str, own.get(key, ())))
            yield [
                ({key: following} if str(following) in beyond else {}) | {"warn": definition["warn"] | {key: value}}
                for value, following in pairwise(ladder)
            ]


def _climb(
    definition: Definition, edits: list[Definition], cases: list[ReplayCase], now: Replay
) -> tuple[Definition, Replay] | None:
    """Each edit is looser than the last, so the best one can be found by halving."""

    @cache
    def at(rung: int) -> Replay:
        return replay(check_of(definition | edits[rung]), cases)

    safe = bisect_left(
        range(len(edits)), True, key=lambda rung: at(rung).kept < now.kept or at(rung).demoted > now.demoted
    )
    if not safe or at(safe - 1).gain <= now.gain:
        return None
    rung = bisect_left(range(safe), at(safe - 1).gain, key=lambda rung: at(rung).gain)
    return edits[rung], at(rung)
