"""The `restatement` check: the past stands still, and the present goes on filling."""

from collections.abc import Iterator
from typing import Literal, cast

from ebbline.checks.base import Check
from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric
from ebbline.checks.metrics.past.findings import Reach, Rewrite, RewrittenSpan, Stall
from ebbline.checks.metrics.past.metric import PastMetric
from ebbline.checks.rules.base import Evidence, Judgement, describe_allowance
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Reading
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Names, parse_amount

SHOWN_REWRITES = 3
IN_DOUBT = "That may be how this table always changes, which the next periods' runs will show."


class Restatement(Check, Allow):
    """Rows that have settled keep their values, and late rows and updates keep coming."""

    type: Literal["restatement"]
    allow_added: Allowance = parse_amount(0)
    ignore: Names = ()
    key: Names = ()
    warn: Allow | None = None

    family = "completeness"
    may_lack_value = True
    names_its_fault = True
    refused_keys = {"by": "`restatement` takes no `by`; use `where`"}

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return (
            "`key` is for a table with no `time`; this one is followed by period" if self.key and dataset.time else None
        )

    def build_metric(self) -> Metric:
        return PastMetric(self, (self.warn_tier or self).allow, self.allow_added, self.ignore, self.key)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return True

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if "covered" not in reading.details and "stalls" not in reading.details:
            message = f"Recorded {words.count(reading.denominator or 0, 'row')} to compare with from now on."
            return Judgement("pass", "within_limits", message)
        reach = cast(Reach | None, reading.details.get("covered"))
        rewrites, doubts = (cast(list[Rewrite], reading.details.get(name, [])) for name in ("rewrites", "doubts"))
        stalls = cast(list[Stall], reading.details.get("stalls", []))
        gained, lost = reading.count("gained"), reading.count("lost")
        is_allowed = not reach or gained + lost <= self.allow.of(reach["rows"])
        if lost and not is_allowed:  # Gains are counted net, so a loss of rows can look like a stall.
            stalls = [stall for stall in stalls if stall["what"] != "rows"]
        sentences = [*_describe_stalls(stalls), *self._describe_rewrites(rewrites, reach, gained + lost)]

        if not is_allowed or any(rewrite["what"] not in ("added", "removed") for rewrite in rewrites):
            effect = {} if is_allowed else {"effect": gained + lost if gained > lost else -gained - lost}
            return Judgement("fail", "restated", " ".join([*sentences, *_describe_reach(reach)]), details=effect)
        if stalls:
            return Judgement("fail", "stopped_filling", " ".join(sentences))
        if doubts:
            return Judgement("unknown", "learning", " ".join([*self._describe_rewrites(doubts, reach, 0), IN_DOUBT]))
        assert reach
        if self.where and not (reading.denominator or reach["rows"]):
            return Judgement("unknown", "learning", "No row has met `where` so far, so there is nothing to compare.")
        unchanged = f"No change beyond the usual in {words.count(reach['rows'], 'earlier row')}."
        return Judgement("pass", "within_limits", " ".join([*(sentences or [unchanged]), *_describe_reach(reach)]))

    def _describe_rewrites(self, rewrites: list[Rewrite], reach: Reach | None, moved: int) -> Iterator[str]:
        # A total says more than a hash does, so it comes first among the columns.
        ranked = sorted(rewrites, key=lambda rewrite: ["rows", "total", "filled", None].index(rewrite["figure"]))
        for rewrite in ranked[:SHOWN_REWRITES]:
            sentence = _by_key(rewrite, reach) if reach and reach["key"] is not None else _by_period(rewrite)
            limit = describe_allowance(self.allow, False) if moved and rewrite["figure"] == "rows" else ""
            yield f"{sentence}{limit}."
        if others := [f"`{rewrite['column']}`" for rewrite in ranked[SHOWN_REWRITES:] if rewrite["column"]]:
            yield f"Also changed: {words.listing(others, 10)}."


def _by_period(rewrite: Rewrite) -> str:
    column, figure, spans = f"`{rewrite['column']}`", rewrite["figure"], rewrite["spans"]
    more = f"; and {words.count(rewrite['more_spans'], 'more span')}" if rewrite["more_spans"] else ""
    if figure == "rows":
        listed = (f"{s['when']} had {words.count(int(s['before']), 'row')}, and has {int(s['after']):,}" for s in spans)
        return f"Rows were {rewrite['what']}: {'; '.join(listed)}{more}"
    if figure == "total":
        return f"The total of {column} {'; '.join(f'on {_was_and_is(span)}' for span in spans)}{more}"
    if figure == "filled":
        return f"The number of values in {column} {'; '.join(f'on {_was_and_is(span)}' for span in spans)}{more}"
    what = f"{column} has other values" if rewrite["column"] else "Values have moved between rows"
    return f"{what} on {'; '.join(span['when'] for span in spans)}{more}"


def _was_and_is(span: RewrittenSpan) -> str:
    before, after = words.numbers_apart(span["before"], span["after"])
    return f"{span['when']} was {before}, and is now {after}".strip()


def _by_key(rewrite: Rewrite, reach: Reach) -> str:
    (span,) = rewrite["spans"]
    about = "about " if reach["compared"] < reach["of"] else ""
    keys = f"{about}{rewrite['count']:,} of {words.count(reach['rows'], 'key')}"
    if rewrite["what"] == "changed":
        total = f": its total {_was_and_is(span)}" if rewrite["figure"] else ""
        return f"`{rewrite['column']}` changed for {keys}{total}"
    rows = f"the table had {words.count(int(span['before']), 'row')}, and has {int(span['after']):,}"
    if not reach["key"]:
        return f"Rows were removed: {rows}"
    return f"Rows were removed, for {keys} (`{'`, `'.join(reach['key'])}`): {rows}"


def _describe_reach(reach: Reach | None) -> Iterator[str]:
    """Say how far it looked, unless that was all the way."""
    if reach and reach["key"] is None and reach["compared"] < reach["of"]:
        yield f"All rows were counted, and the values of {reach['compared']:,} of {reach['of']:,} periods were read."
    elif reach and reach["key"] == []:
        yield "The table has no key, so only its rows are counted."
    elif reach and reach["key"] and reach["compared"] < reach["of"]:
        yield f"A sample of {reach['compared']:,} of its {reach['of']:,} keys is followed."


def _describe_stalls(stalls: list[Stall]) -> Iterator[str]:
    """Describe the most telling, and name the other columns."""
    if not stalls:
        return
    first, *others = sorted(stalls, key=lambda stall: ["rows", "filled", "loads", "updated"].index(stall["what"]))
    column, since = f"`{first['column']}`", f"since {first['since']}"
    usually = f"where about {first['expected']:,} were due"
    rows = words.count(first["found"], "row")
    yield {
        "rows": f"Late rows have stopped coming: {since} earlier periods have gained {rows}, {usually}.",
        "filled": f"Updates have stopped coming: {since} {column} was filled in for {rows}, {usually}.",
        "loads": f"Late rows or updates have stopped coming: {since} {column} shows {rows}, {usually}.",
        "updated": f"Updates have stopped coming: {since} {column} has not changed as usual in earlier periods.",
    }[first["what"]]
    names = dict.fromkeys(stall["column"] for stall in others if stall["column"] != first["column"])
    if columns := [f"`{name}`" for name in names if name]:
        yield f"It shows in {words.listing(columns)} too."
